"""The server's process. `fumehood serve` executes it with an empty environment."""

import gc
import os
import signal
import socket
import sys
from functools import partial
from typing import Any, cast

import anyio
from mcp.server.lowlevel import NotificationOptions
from mcp.server.stdio import stdio_server

from fumehood.server.app import App
from fumehood.server.confine import CannotConfine, confine
from fumehood.server.link import Link, ask_connector
from fumehood.server.stdio import Stdio


async def serve_stdio(connector: socket.socket) -> None:
    link = Link(partial(ask_connector, connector))
    server = App(link).server
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    wire = cast(Any, Stdio(link))
    gc.freeze()
    confine()
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await server.run(incoming, outgoing, options)


def main() -> None:
    connector = socket.socket(fileno=int(sys.argv[1]))
    # Whatever else the host left open would stay usable inside the confinement.
    os.closerange(3, connector.fileno())
    os.closerange(connector.fileno() + 1, 2**20)
    os.chdir("/")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(serve_stdio, connector)
    except CannotConfine as error:
        sys.exit(f"fumehood: the server does not run unconfined, and {error}.")


if __name__ == "__main__":
    main()
