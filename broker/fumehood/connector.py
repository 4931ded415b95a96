"""Starts the server, and stays beside it as its only way to a broker.

The connector never sees what the agent sends. The server can ask it one thing, for a connected
socket, and has no say in where that leads.
"""

import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from fumehood import launcher
from fumehood.project import OwnerError, Project


def become_server(project: Project, *arguments: str) -> NoReturn:
    server_end, connector_end = socket.socketpair()
    if os.fork() == 0:
        server_end.close()
        _run_connector(project, connector_end)
    connector_end.close()
    server_end.set_inheritable(True)
    # Only a new program image takes the host's secrets out of this process's memory.
    module = ["-P", "-X", "utf8", "-m", "fumehood.server", str(server_end.fileno()), *arguments]
    os.execve(sys.executable, [sys.executable, *module], {})


def _run_connector(project: Project, server: socket.socket) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):  # The host waits for these to close.
            os.dup2(nothing, descriptor)
        os.chdir("/")
        # The broker starts while the server is still importing.
        with suppress(OwnerError, OSError):
            launcher.connect(project).close()
        while server.recv(1):
            try:
                with launcher.connect(project, same_build=False) as broker:
                    socket.send_fds(server, [b"+"], [broker.fileno()])
            except (OwnerError, OSError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                server.sendall(f"-{why}".encode()[:1000])
    finally:
        os._exit(0)
