import asyncio
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fumehood.core.engine_record import choose_engine
from fumehood.core.project import Project
from fumehood.launch.broker_files import running_broker
from fumehood.launch.launcher import broker_command, stop_broker
from fumehood.owner.cli._shared import with_json, with_project
from fumehood.owner.terminal import print_json, print_result, say
from fumehood_sandbox.spec import Cluster


def _cluster_option(
    name: str, metavar: str, help: str, default: str | int | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    field = name.replace("-", "_")
    return click.option(
        f"--kubernetes-{name}",
        field,
        envvar=f"FUMEHOOD_KUBERNETES_{field.upper()}",
        show_envvar=True,
        metavar=metavar,
        type=click.IntRange(min=1) if isinstance(default, int) else str,
        default=default,
        show_default=True,
        help=help,
    )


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
@_cluster_option("pod", "NAMESPACE/NAME", "Run sandboxes as pods beside this one, the broker's.")
@_cluster_option("site-claim", "NAME", "The site's volume claim.", "fumehood-site")
@_cluster_option("site-mount", "DIRECTORY", "Where this pod has that volume.", "/site")
@_cluster_option("registry", "PREFIX", "Where nodes pull `fumehood-` images; else they have them.")
@_cluster_option("cpus", "N", "The processors that running builds may have together.", 16)
@_cluster_option("memory-gib", "N", "Running builds get three quarters of this.", 16)
@_cluster_option("schedule-seconds", "N", "How long a pod may wait for a node.", 60)
@_cluster_option("pod-seconds", "N", "A pod's deadline; twice the longest build or more.", 3600)
def run(project: Project, http_socket: Path | None, **cluster: Any) -> None:
    """Run the broker in the foreground, until it is stopped. It logs JSON lines."""
    if cluster["pod"] and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", cluster["pod"]):
        raise click.BadParameter("write it as NAMESPACE/NAME", param_hint="--kubernetes-pod")
    choose_engine(project, Cluster(**cluster) if cluster["pod"] else None)
    if cluster["pod"]:
        _warn_of_prepare_steps(project)
    options = ["foreground", *([str(http_socket)] if http_socket else [])]
    os.execv(sys.executable, [*broker_command(project), *options])


def _warn_of_prepare_steps(project: Project) -> None:
    from fumehood.core.approval import PolicyInForce  # Slow to import; `status` must be quick.

    grants = PolicyInForce(project).get_or_none()
    if names := ", ".join(grants.prepare_inputs if grants else ()):
        message = (
            f"A cluster runs no `prepare` step, so these builds are refused: {names}. "
            "Put their dependencies into their images."
        )
        click.echo(json.dumps({"level": "warning", "message": message}), err=True)


@command.command()
@with_project
@with_json
def status(project: Project, as_json: bool) -> None:
    """Say whether the broker runs. Exits 1 if it does not."""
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
    if stop_broker(project):
        say("The broker has stopped.")
        return
    say("No broker was running.")
    if project.broker_record.exists():  # One that was killed may have left containers.
        from fumehood.core.containers.guests import sweep_project  # Slow to import, as above.

        asyncio.run(sweep_project(project))
