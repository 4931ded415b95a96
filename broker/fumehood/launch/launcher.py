"""Connects to a project's broker, after starting or replacing it if need be."""

import fcntl
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from typing import Final

from fumehood.contract.clock import TICK_SECONDS, deadline_in
from fumehood.contract.wire import PROTOCOL
from fumehood.core.bundle import code_hash
from fumehood.core.project import OwnerError, Project
from fumehood.launch.broker_files import running_broker, short_name
from fumehood_common.frames import BadFrame, read_frame

_GREETING_SECONDS: Final = 10
_START_SECONDS: Final = 40
_STOP_SECONDS: Final = 60
_MAX_STARTS: Final = 3


def connect(project: Project, same_build: bool = True, needs_token: bool = False) -> socket.socket:
    """Without `same_build`, any broker of this protocol is accepted and none is replaced.

    That keeps two installed versions from stopping each other's broker in turn.
    """
    version = code_hash() if same_build else None
    address = project.http_socket if needs_token else project.socket
    with suppress(OSError):
        if connection := _try_connect(address, version):
            return connection
    project.make_directory()
    with open(project.directory / "start.lock", "wb") as start_lock:
        fcntl.flock(start_lock, fcntl.LOCK_EX)
        return _start_and_connect(project, address, version)


def broker_command(project: Project) -> list[str]:
    return [sys.executable, "-P", "-m", "fumehood.broker", *map(str, project)]


def connect_to(address: Path) -> socket.socket:
    """Connects to a broker that is run by something else, and waits if it is restarting."""
    is_late = deadline_in(_GREETING_SECONDS)
    while not is_late():
        with suppress(OSError):
            if connection := _try_connect(address, None):
                return connection
        time.sleep(0.1)
    raise OwnerError("The broker does not answer.")


def stop_broker(project: Project, patience: float = _STOP_SECONDS) -> bool:
    """Waits until the broker has exited. Returns False if none was running."""
    import psutil

    if not (process := running_broker(project)):
        return False
    with suppress(psutil.NoSuchProcess):
        process.send_signal(signal.SIGHUP)  # Unlike SIGTERM, it never waits for calls to end.
        process.resume()
        is_late = deadline_in(patience)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if is_late():
                process.kill()
            time.sleep(0.01)
    return True


def _start_and_connect(project: Project, address: Path, version: str | None) -> socket.socket:
    is_late = deadline_in(_START_SECONDS)
    with ExitStack() as pipes:
        output, starts = None, 0
        while not is_late():
            try:
                if connection := _try_connect(address, version):
                    return connection
                stop_broker(project, patience=_GREETING_SECONDS)
                output = None
            except OSError:
                # No socket answers: a broker is absent, starting, stopping or rebinding it.
                why = output.read() if output else b""
                if why:
                    raise OwnerError(f"The broker did not start. {why.decode().strip()}") from None
                if why is not None and not running_broker(project):
                    if (starts := starts + 1) > _MAX_STARTS:
                        message = "The broker exits at once; try `fumehood broker run`."
                        raise OwnerError(message) from None
                    output = pipes.enter_context(_start(project))
                    version = None  # The code on disk may have changed since we hashed it.
            time.sleep(0.005)
    stop_broker(project, patience=0)
    raise OwnerError("The broker does not answer.")


def _try_connect(address: Path, version: str | None) -> socket.socket | None:
    """None if what listens is another version, or hangs. Raises OSError if nothing does."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_GREETING_SECONDS)
    try:
        with short_name(address) as name:
            connection.connect(name)
        _wait_for_greeting(connection)
        greeting = read_frame(connection.recv, 1024).head
    except (TimeoutError, BadFrame):
        greeting = {}
    except (OSError, EOFError) as error:
        connection.close()
        raise ConnectionError from error
    if greeting.get("protocol") == PROTOCOL and version in (None, greeting.get("build")):
        connection.settimeout(None)
        return connection
    connection.close()
    return None


def _wait_for_greeting(connection: socket.socket) -> None:
    """The socket's own timeout would count the time that the machine was suspended."""
    incoming = select.poll()
    incoming.register(connection, select.POLLIN)
    is_late = deadline_in(_GREETING_SECONDS)
    while not incoming.poll(TICK_SECONDS * 1000):
        if is_late():
            raise TimeoutError


def _start(project: Project) -> FileIO:
    """Returns the broker's output, whose `read` gives None until it has failed or exited."""
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    try:
        # The shell exits and orphans it, so it survives a host that kills its own descendants.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *broker_command(project)],
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=subprocess.DEVNULL,
            cwd="/",
            # A fixed environment, so that it behaves the same whoever starts it.
            env={"HOME": os.path.expanduser("~"), "PYTHONUTF8": "1"},
            start_new_session=True,
            check=True,
        )
    finally:
        os.close(theirs)
    return FileIO(ours)
