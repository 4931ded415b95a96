"""Looks for secrets in the files that the host names. It answers in numbers, never in text.

The host has applied the policy. No link is followed, so a swap cannot lead to another file.
"""

import codecs
import os
import re
import stat
import string
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import repeat
from multiprocessing import Pipe
from typing import Any, Final

from fumehood_guest.serve import SITE, Handler, serve
from fumehood_guest.tree import OPEN_FILE, open_directory

_MAX_BYTES: Final = 4 << 20
_MAX_HITS: Final = 100
_TOKEN_BYTES: Final = (string.ascii_letters + string.digits + "_/+-").encode()
_SHAPE: Final = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_RUN: Final = b"x" * 20
_LEAD_BYTES: Final = 40
Hits = list[tuple[int, int, int]]
"""The file's number in the request, the line, and the kind's number."""


class Scanner:
    def __init__(
        self, kinds: list[tuple[str, list[str], str]], marks: list[str], exemption: str
    ) -> None:
        self._patterns = [re.compile(pattern.encode()) for _, _, pattern in kinds]
        self._needles = [(n.encode(), kind) for kind, row in enumerate(kinds) for n in row[1]]
        self._marks = [mark.encode() for mark in marks]
        self._exemption = exemption.encode()

    def scan(self, directories: dict[str, list[str]]) -> dict[str, Any]:
        """Two processes take every other file."""
        ours, theirs = Pipe(duplex=False)
        if not (child := os.fork()):
            try:
                theirs.send(self._share(directories, 1))
            finally:
                os._exit(0)
        theirs.close()
        (hits, incomplete), (more_hits, more) = self._share(directories, 0), ours.recv()
        os.waitpid(child, 0)
        return {"hits": hits + more_hits, "incomplete": incomplete + more}

    def _share(self, directories: dict[str, list[str]], parity: int) -> tuple[Hits, int]:
        hits: Hits = []
        incomplete = 0
        for number, (directory, name) in enumerate(_files(directories)):
            if number % 2 == parity:
                data = _read(directory, name) if len(hits) < _MAX_HITS else None
                incomplete += data is None or len(data) >= _MAX_BYTES
                if data and (found := self._search(data)):
                    hits += [(number, line, kind) for line, kind in found.items()]
        return hits[:_MAX_HITS], incomplete

    def _search(self, data: bytes) -> dict[int, int]:
        """The first line with each kind; a line counts for the most specific kind."""
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16", "replace").encode()
        if not (lowered := self._excerpt(data).lower()):
            return {}
        found: dict[int, int] = {}
        for kind in sorted({kind for needle, kind in self._needles if lowered.find(needle) >= 0}):
            start = 0
            while match := self._patterns[kind].search(data, start):
                start = data.find(b"\n", match.end()) + 1 or len(data)
                if self._exemption not in data[data.rfind(b"\n", 0, match.start()) + 1 : start]:
                    found.setdefault(data.count(b"\n", 0, match.start()) + 1, kind)
                    break
        return found

    def _excerpt(self, data: bytes) -> bytes:
        """The parts where a secret could be. Prose has few, which makes the scan quick."""
        if max(map(data.find, self._marks)) >= 0:
            return data
        shape, parts, end = data.translate(_SHAPE) + b" ", [], 0
        while (start := shape.find(_RUN, end)) >= 0:
            end = shape.find(b" ", start)
            parts.append(data[max(0, start - _LEAD_BYTES) : end])
        return b" ".join(parts)


def _files(directories: dict[str, list[str]]) -> Iterator[tuple[int | None, str]]:
    for path, names in directories.items():
        with ExitStack() as descriptors:
            directory = None
            try:
                for name in (SITE, *filter(None, path.split("/"))):
                    directory = open_directory(name, directory)
                    descriptors.callback(os.close, directory)
            except OSError:
                directory = None
            yield from zip(repeat(directory), names)


def _read(directory: int | None, name: str) -> bytes | None:
    if directory is None:
        return None
    try:
        file = os.open(name, OPEN_FILE, dir_fd=directory)
        try:
            status = os.fstat(file)
            size = min(status.st_size, _MAX_BYTES)
            return os.read(file, size) if stat.S_ISREG(status.st_mode) else None
        finally:
            os.close(file)
    except OSError:
        return None


def start(view: object, **settings: Any) -> Mapping[str, Handler]:
    return {"scan": Scanner(**settings).scan}


if __name__ == "__main__":
    serve(start)
