"""Tries, under the server's own confinement, what a server that was taken over would try.

Its arguments are a file, a Unix socket and a loopback port, all the caller's own, and optionally
"unconfined" for a control. It prints what worked.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable

from fumehood.server.confine import confine


def attempts(file: str, unix_socket: str, port: int) -> dict[str, Callable[[], object]]:
    def connect(family: int, address: str | tuple[str, int]) -> None:
        with socket.socket(family) as connection:
            connection.connect(address)

    return {
        "read a file": lambda: os.close(os.open(file, os.O_RDONLY)),
        "learn that a file exists": lambda: os.stat(file),
        "list a directory": lambda: os.listdir(os.path.dirname(file)),
        "write a file": lambda: os.close(os.open(file + ".new", os.O_WRONLY | os.O_CREAT)),
        "change a file's mode": lambda: os.chmod(file, 0o600),
        "reach the engine": lambda: connect(socket.AF_UNIX, unix_socket),
        "reach the network": lambda: connect(socket.AF_INET, ("127.0.0.1", port)),
        "start a program": lambda: subprocess.run([sys.executable, "-S", "-c", ""], check=True),
        "start a thread": lambda: threading.Thread().start(),
        "send a signal": lambda: os.kill(os.getpid(), 0),
    }


def works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except (OSError, RuntimeError):
        return False
    return True


if __name__ == "__main__":
    tries = attempts(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    mechanisms = [] if sys.argv[4:] == ["unconfined"] else confine()
    worked = {name: works(attempt) for name, attempt in tries.items()}
    print(json.dumps({"mechanisms": mechanisms, "worked": worked}))
