"""Starts the server, and stays beside it as its only way to a broker.

The connector never sees what the agent sends. The server can ask it one thing, for a connected
socket, and has no say in where that leads.
"""

import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from fumehood.core.project import OwnerError

Connect = Callable[[bool], socket.socket]
"""Its argument is True the first time, when a broker of another version is to be replaced."""


def become_server(
    connect: Connect, listener: socket.socket | None = None, hosts: Sequence[str] = ()
) -> NoReturn:
    server_end, connector_end = socket.socketpair()
    inherited = [server_end, listener] if listener else [server_end]
    if os.fork() == 0:
        for descriptor in inherited:
            descriptor.close()
        _run_connector(connect, connector_end)
    for descriptor in inherited:
        descriptor.set_inheritable(True)
    descriptors = ",".join(str(descriptor.fileno()) for descriptor in inherited)
    # Clearing the environment would leave the host's secrets in memory; `execve` does not.
    server = [sys.executable, "-P", "-X", "utf8", "-m", "fumehood.server", descriptors, *hosts]
    os.execve(sys.executable, server, {})


def _run_connector(connect: Connect, server: socket.socket) -> NoReturn:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):  # It exits when the server does.
            signal.signal(number, signal.SIG_IGN)
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):  # The host waits for these to close.
            os.dup2(nothing, descriptor)
        os.chdir("/")
        # The broker starts while the server is still importing.
        with suppress(OwnerError, OSError):
            connect(True).close()
        while server.recv(1):
            try:
                with connect(False) as broker:
                    socket.send_fds(server, [b"+"], [broker.fileno()])
            except (OwnerError, OSError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                server.sendall(f"-{why or 'The broker does not answer.'}".encode()[:1000])
    finally:
        os._exit(0)
