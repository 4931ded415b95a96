import os
import shutil
from contextlib import closing, suppress

import click

from fumehood.core.engine_record import recorded_socket
from fumehood.core.project import OwnerError, Project
from fumehood.launch.launcher import stop_broker
from fumehood.owner.cli._shared import with_project
from fumehood.owner.setup.images import LOCAL_BASE
from fumehood.owner.terminal import say
from fumehood_sandbox.docker.client import connect, find_socket
from fumehood_sandbox.docker.leftovers import purge_images, purge_project
from fumehood_sandbox.engine import SandboxError


@click.command("purge")
@with_project
@click.option("--all", "everything", is_flag=True, help="Every project's, and the images too.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def command(project: Project, everything: bool, yes: bool) -> None:
    """Remove all that Fumehood has stored for this policy. The site is not touched.

    \b
    fumehood audit export --all > audit.jsonl   # if you want to keep it
    fumehood purge
    """
    projects = project.siblings() if everything else [project] * project.directory.exists()
    if not projects and not everything:
        say("Nothing is stored for this policy.")
        return
    say("This removes the waiting drafts, audit log, previews, tokens and approval of:")
    for each in projects:
        say(f"  {each.policy_file}")
    say("and Fumehood's images." if everything else "and its prepared dependencies.")
    if not yes:
        click.confirm("It cannot be undone. Go on?", abort=True)
    sockets = {each.id: recorded_socket(each) for each in projects}
    for each in projects:
        stop_broker(each)
        shutil.rmtree(each.directory)
    with suppress(OSError):
        project.state_root.rmdir()
    try:
        for project_id, socket in sockets.items():
            with closing(connect(socket or find_socket(os.environ))) as client:
                purge_project(client, project_id)
        if everything:
            with closing(connect(find_socket(os.environ))) as client:
                purge_images(client, LOCAL_BASE)
    except SandboxError as error:
        left = "what has the label `fumehood` may still be on the engine"
        raise OwnerError(f"The state is removed, but {left}: {error}") from error
    say("Removed.")
