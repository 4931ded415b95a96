import re
import socket
from pathlib import Path

import click

from fumehood.core.project import Project
from fumehood.launch import launcher
from fumehood.launch.connector import become_server
from fumehood.owner.cli._shared import with_project


@click.command("serve")
@with_project
@click.option("--http", metavar="ADDRESS:PORT", help="Serve Streamable HTTP at /mcp instead.")
@click.option(
    "--allow-host",
    "hosts",
    metavar="NAME",
    multiple=True,
    envvar="FUMEHOOD_ALLOWED_HOSTS",
    show_envvar=True,
    help="A name by which clients reach it over HTTP, besides loopback and ADDRESS.",
)
@click.option(
    "--broker-socket",
    type=click.Path(path_type=Path, resolve_path=True),
    help="With --http: the --http-socket of a broker in another container. None is started.",
)
def command(
    project: Project, http: str | None, hosts: tuple[str, ...], broker_socket: Path | None
) -> None:
    """Run the MCP server, on standard input and output or over HTTP.

    An agent's host starts it; `fumehood connect` writes the configuration. Over HTTP, every
    request needs a token from `fumehood token add`.

    \b
    fumehood serve --http 127.0.0.1:8765
    """
    if not http:
        if broker_socket:
            raise click.UsageError("--broker-socket needs --http.")
        become_server(lambda first: launcher.connect(project, same_build=first))
    found = re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]+):(\d{1,5})", http)
    if not found or int(found[2]) > 65535:
        raise click.BadParameter("write it like 127.0.0.1:8765", param_hint="--http")
    if wrong := [host for host in hosts if not re.fullmatch(r"\[[0-9a-fA-F:]+\]|[\w.-]+", host)]:
        raise click.BadParameter(f"{wrong[0]} is not a bare host name", param_hint="--allow-host")
    address = found[1].strip("[]")
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, int(found[2])), family=family, backlog=1024)
    names = [*hosts, *([] if address in ("0.0.0.0", "::") else [found[1]])]
    if broker_socket:
        become_server(lambda _: launcher.connect_to(broker_socket), listener, names)
    become_server(lambda first: launcher.connect(project, first, needs_token=True), listener, names)
