"""Two things that replacing a file safely needs from the system, and `os` does not offer."""

import ctypes
import errno
import fcntl
import os
import signal
import sys
from contextlib import suppress
from typing import Final

import psutil

_EXCHANGE: Final = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_UNSUPPORTED: Final = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_NETWORK_FILE_SYSTEMS: Final = ("nfs", "cifs", "smb")


def exchange(directory: int, spare: str, name: str) -> None:
    """Gives each of two files the other's name. `name` never ceases to exist."""
    if _exchange_atomically(directory, spare, name):
        return
    here = {"src_dir_fd": directory, "dst_dir_fd": directory}
    third = spare.removesuffix("~") if spare.endswith("~") else f"{spare}~"
    os.link(name, third, follow_symlinks=False, **here)
    os.rename(spare, name, **here)
    os.rename(third, spare, **here)


def is_open_for_writing(descriptor: int) -> bool:
    """Whether any process has this file open to write. False where the system does not tell."""
    if sys.platform != "linux":
        return False
    try:
        # An open during the lease sends a signal. The default one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        # Linux grants a read lease only on a file that has no writer.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN and not _is_on_network(descriptor)
    return False


def _exchange_atomically(directory: int, one: str, other: str) -> bool:
    """False if the C library or the file system cannot."""
    library = ctypes.CDLL(None, use_errno=True)
    rename = getattr(library, "renameatx_np" if sys.platform == "darwin" else "renameat2", None)
    if rename is None:
        return False
    if rename(directory, os.fsencode(one), directory, os.fsencode(other), _EXCHANGE) == 0:
        return True
    if (number := ctypes.get_errno()) in _UNSUPPORTED:
        return False
    raise OSError(number, os.strerror(number), other)


def _is_on_network(descriptor: int) -> bool:
    """On a network file system, a lease may be refused although nobody is writing."""
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype.startswith(_NETWORK_FILE_SYSTEMS):
            with suppress(OSError):
                if os.stat(mount.mountpoint).st_dev == os.fstat(descriptor).st_dev:
                    return True
    return False
