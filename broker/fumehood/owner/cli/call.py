import json
import sys
from contextlib import nullcontext

import click

from fumehood.core.project import Project
from fumehood.launch.client import call_tool
from fumehood.owner.cli._shared import with_json, with_project
from fumehood.owner.terminal import print_json, print_result, working


@click.command("call")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@with_project
@with_json
def command(project: Project, tool: str, arguments: str, as_json: bool) -> None:
    """Call one tool, as an agent would. JSON holds its arguments; - reads them from standard input.

    \b
    fumehood call get_post_list
    fumehood call read_file '{"path": "content/posts/en/hello.md"}'
    fumehood call trigger_build_preview
    """
    try:
        parsed = json.loads(sys.stdin.buffer.read() if arguments == "-" else arguments)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="JSON") from error
    shows_progress = sys.stderr.isatty() and not as_json
    with working(tool) if shows_progress else nullcontext() as progress:
        result, is_error = call_tool(project, tool, parsed, progress)
    (print_json if as_json else print_result)(result)
    sys.exit(int(is_error))
