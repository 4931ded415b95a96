"""The command line. Each command has a module of its name, which is loaded only when it is called.

To add one, write a module that defines `command`, and give it a row in `SUMMARIES`.
"""

import sqlite3
from importlib import import_module
from typing import Final

import click

from fumehood import __version__
from fumehood.core.project import OwnerError
from fumehood.owner.terminal import safe

# The first sentence of each command's help, so that `fumehood --help` need load none of them.
SUMMARIES: Final = {
    "audit": "Read and verify the record of all calls.",
    "broker": "Run, inspect or stop the broker.",
    "call": "Call one tool, as an agent would.",
    "connect": "Print the configuration that gives an agent's host this site.",
    "demo": "Watch an agent work on the example site, through real MCP.",
    "doctor": "Check the set-up, then try the promises on this machine.",
    "drafts": "Review, accept or discard what agents have written.",
    "init": "Write and approve a policy for the site in DIRECTORY, by default this one.",
    "policy": "Review and approve the policy.",
    "preview": "Show a build in the browser, cut off from other origins.",
    "purge": "Remove all that Fumehood has stored for this policy.",
    "serve": "Run the MCP server, on standard input and output or over HTTP.",
    "setup": "Get the images and dependencies that the approved policy needs.",
    "token": "Manage the bearer tokens that `serve --http` requires.",
}


class _LazyGroup(click.Group):
    """Holds a stand-in for each command, and loads the real one once it has been chosen."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, stand_in, rest = super().resolve_command(ctx, args)
        return name, stand_in and import_module(f"{__name__}.{name}").command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if not (message := _explain(error)):
                raise
            raise click.ClickException(safe(message, lines=True)) from error


def _explain(error: Exception) -> str | None:
    from fumehood_sandbox.engine import EngineUnreachable, SandboxError  # Slow to import.

    if isinstance(error, EngineUnreachable):
        return f"The container engine does not answer. Start Docker, then try again.\n{error}"
    if isinstance(error, sqlite3.Error):
        return f"The state file cannot be used: {error}."
    is_expected = isinstance(error, OwnerError | SandboxError | OSError)
    return str(error) if is_expected and not isinstance(error, BrokenPipeError) else None


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, help=summary) for name, summary in SUMMARIES.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fumehood")
def fumehood() -> None:
    """Let an AI agent read, draft and preview a site, inside restricted containers.

    \b
    See it work:   fumehood demo
    On your site:  fumehood init && fumehood setup && fumehood connect claude-code --write
    """


def main() -> None:
    fumehood(prog_name="fumehood")
