import sys
from pathlib import Path

import click

from fumehood.cli.options import with_json, with_project
from fumehood.cli.output import print_json, print_result, say
from fumehood.project import Project


@click.group("broker")
def command() -> None:
    """Run, inspect or stop the broker. It starts by itself when needed."""


@command.command()
@with_project
@click.option(
    "--http-socket",
    type=click.Path(path_type=Path, resolve_path=True),
    help="Also listen here, for a `serve --http` in another container. It requires tokens.",
)
def run(project: Project, http_socket: Path | None) -> None:
    """Run the broker in the foreground, until it is stopped. It logs JSON lines."""
    from fumehood.daemon import run_broker
    from fumehood.engine_record import record_engine

    record_engine(project)
    run_broker(project, in_foreground=True, shared_socket=http_socket)


@command.command()
@with_project
@with_json
def status(project: Project, as_json: bool) -> None:
    """Say whether the broker runs. Exits 1 if it does not."""
    from fumehood.launcher import running_broker

    process = running_broker(project)
    found: dict[str, object] = {"running": bool(process), "pid": process and process.pid}
    if process:
        found["memoryMiB"] = round(process.memory_info().rss / 2**20, 1)
        found["descriptors"] = process.num_fds()
    found |= {"stateDirectory": str(project.directory), "log": str(project.broker_log)}
    (print_json if as_json else print_result)(found)
    sys.exit(0 if process else 1)


@command.command()
@with_project
def stop(project: Project) -> None:
    """Stop the broker, and return once its containers are gone."""
    from fumehood.launcher import stop_broker

    if stop_broker(project):
        say("The broker has stopped.")
        return
    say("No broker was running.")
    if project.broker_record.exists():  # One that was killed may have left containers.
        import asyncio

        from fumehood.sandboxes import Sandboxes

        asyncio.run(Sandboxes(project).sweep())
