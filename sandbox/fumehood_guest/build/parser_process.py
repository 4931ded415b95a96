"""Runs the parsers of a build's log and pages in a process that can open no file.

The stager can see denied files, and a build chooses every byte of its log and output. So the stager
only passes those bytes on. If a parser were taken over, it could ask for nothing but the build's
own inputs and output.
"""

import errno
import os
from collections.abc import Callable
from typing import BinaryIO, Final, NoReturn

from fumehood_common.frames import Frame, read_frame

_MAX_FRAME_BYTES: Final = 8 << 30
# Enough to compute, and to use the two pipes that are open already.
_SYSTEM_CALLS: Final = """
    read write brk mmap mremap munmap madvise futex clock_gettime gettimeofday
    rt_sigreturn exit exit_group
""".split()  # noqa: SIM905

Fetch = Callable[[str, str], bytes]
"""Gives a file's content, by its kind ("source" or "output") and its path."""
Work = Callable[[Frame, Fetch], Frame]


class ParserProcess:
    def __init__(self, load: Callable[[], Work]) -> None:
        """Make it before anything else is opened or read. `load` imports the parsers."""
        requests, replies = os.pipe(), os.pipe()
        if not os.fork():
            _serve(load, requests[0], replies[1])
        os.close(requests[0])
        os.close(replies[1])
        self._replies, self._requests = os.fdopen(replies[0], "rb"), os.fdopen(requests[1], "wb")

    def ask(self, request: Frame, fetch: Fetch = lambda kind, path: b"") -> Frame:
        _send(self._requests, request)
        while "fetch" in (untrusted := _receive(self._replies)).head:
            kind, path = untrusted.head["fetch"]
            _send(self._requests, Frame({}, fetch(kind, path)))
        return untrusted


def _serve(load: Callable[[], Work], reading: int, writing: int) -> NoReturn:
    try:
        # The pipes take the place of the broker's streams. Errors still go to standard error.
        os.dup2(reading, 0)
        os.dup2(writing, 1)
        os.closerange(3, 64)
        requests, replies = os.fdopen(0, "rb"), os.fdopen(1, "wb")
        work = load()
        _confine()

        def fetch(kind: str, path: str) -> bytes:
            _send(replies, Frame({"fetch": [kind, path]}))
            return _receive(requests).body

        while True:
            _send(replies, work(_receive(requests), fetch))
    except EOFError:
        pass  # The stager has ended.
    except Exception as error:
        os.write(2, f"The parser process ended: {error!r}\n".encode(errors="replace"))
    finally:
        os._exit(1)


def _confine() -> None:
    import seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in _SYSTEM_CALLS:
        rules.add_rule(seccomp.ALLOW, name)
    rules.load()


def _send(pipe: BinaryIO, frame: Frame) -> None:
    pipe.write(frame.encode())
    pipe.flush()


def _receive(pipe: BinaryIO) -> Frame:
    return read_frame(pipe.read, _MAX_FRAME_BYTES)
