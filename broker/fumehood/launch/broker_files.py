"""The lock, the record and the sockets by which a project's one broker is found."""

import fcntl
import os
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Final

from fumehood.contract.clock import deadline_in
from fumehood.core.project import Project, opened_directory, read_if_present

if TYPE_CHECKING:
    import psutil

_RECORD_SECONDS: Final = 10


def take_broker_lock(directory: int) -> bool:
    """The lock is on the state directory itself, since a lock file could be removed."""
    while not _try_lock(directory, fcntl.LOCK_EX):
        if not _try_lock(directory, fcntl.LOCK_SH):
            return False
        # No broker has it: another process was only looking whether one does.
        fcntl.flock(directory, fcntl.LOCK_UN)
        time.sleep(0.005)
    return True


def record_broker(project: Project) -> None:
    import psutil

    # Not replaced but overwritten, which works on a full disk too.
    with open(os.open(project.broker_record, os.O_WRONLY | os.O_CREAT, 0o600), "w") as record:
        record.write(f"{os.getpid()} {_age_at_start(psutil.Process())}".ljust(64))


def running_broker(project: Project) -> "psutil.Process | None":
    import psutil

    with suppress(psutil.Error, ValueError):
        pid, started = _read_record(project).decode().split()
        process = psutil.Process(int(pid))
        if _age_at_start(process) == started and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


@contextmanager
def short_name(address: Path) -> Generator[str]:
    """A socket's path may only have about 100 bytes, so it is named from its own directory."""
    former = "/"
    with suppress(OSError):  # The working directory may have been deleted.
        former = os.getcwd()
    os.chdir(address.parent)
    try:
        yield address.name
    finally:
        try:
            os.chdir(former)
        except OSError:
            os.chdir("/")


def _read_record(project: Project) -> bytes:
    """A broker that holds the lock writes a missing record in a moment, which is waited for."""
    is_late = deadline_in(_RECORD_SECONDS)
    while not (record := read_if_present(project.broker_record)):
        if not _is_locked(project) or is_late():
            return b""
        time.sleep(0.01)
    return record


def _is_locked(project: Project) -> bool:
    with suppress(FileNotFoundError), opened_directory(project.directory) as directory:
        return not _try_lock(directory, fcntl.LOCK_SH)
    return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _age_at_start(process: "psutil.Process") -> str:
    import psutil

    return f"{process.create_time() - psutil.boot_time():.2f}"
