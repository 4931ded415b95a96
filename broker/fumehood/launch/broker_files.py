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

    from fumehood_sandbox.process_identity import IdentityFormat

_RECORD_SECONDS: Final = 10


def take_broker_lock(directory: int) -> bool:
    """The lock is on the state directory itself, since a lock file could be removed."""
    while not _try_lock(directory, fcntl.LOCK_EX):
        if not _try_lock(directory, fcntl.LOCK_SH):
            return False
        # A shared lock was granted, so no broker holds it: `_is_locked` was probing. Try again.
        fcntl.flock(directory, fcntl.LOCK_UN)
        time.sleep(0.005)
    return True


def record_broker(project: Project) -> None:
    # Overwritten in place, because a replacement would fail on a full disk.
    with open(os.open(project.broker_record, os.O_WRONLY | os.O_CREAT, 0o600), "w") as record:
        record.write(_record_format().own().ljust(64))


def running_broker(project: Project) -> "psutil.Process | None":
    return _record_format().find(_read_record(project).decode(errors="replace").strip())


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
    """If a broker holds the lock but has not written its record yet, this waits for it."""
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


def _record_format() -> "IdentityFormat":
    # Imported late: psutil is slow to load, and a call to a running broker does not need it.
    from fumehood_sandbox.process_identity import IdentityFormat

    return IdentityFormat(" ", decimals=2)
