"""Looks for secrets in the files that the host names. It answers in numbers, never in text.

The host has applied the policy. No link is followed, so a swap cannot lead to another file.
"""

import codecs
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Final

from fumehood_guest.serve import SITE, Handler, serve
from fumehood_guest.tree import OPEN_DIRECTORY, OPEN_FILE

_MAX_BYTES: Final = 4 << 20
_MAX_HITS: Final = 200


class Scanner:
    def __init__(self, kinds: list[tuple[str, list[str], str]], exemption: str) -> None:
        self._patterns = [re.compile(pattern.encode()) for _, _, pattern in kinds]
        self._needles = [(n.encode(), kind) for kind, row in enumerate(kinds) for n in row[1]]
        self._exemption = exemption.encode()

    def scan(self, directories: dict[str, list[str]]) -> dict[str, Any]:
        """A hit is the file's number in the request, the line, and the kind's number."""
        hits: list[tuple[int, int, int]] = []
        incomplete = 0
        for number, data in enumerate(_contents(directories)):
            incomplete += data is None or len(data) >= _MAX_BYTES or len(hits) >= _MAX_HITS
            if data and len(hits) < _MAX_HITS:
                hits += [(number, line, kind) for line, kind in self._search(data).items()]
        return {"hits": hits[:_MAX_HITS], "incomplete": incomplete}

    def _search(self, data: bytes) -> dict[int, int]:
        """The first line with each kind; a line counts for the most specific kind."""
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16", "replace").encode()
        lowered = data.lower()
        found: dict[int, int] = {}
        for kind in sorted({kind for needle, kind in self._needles if lowered.find(needle) >= 0}):
            start = 0
            while match := self._patterns[kind].search(data, start):
                start = data.find(b"\n", match.end()) + 1 or len(data)
                if self._exemption not in data[data.rfind(b"\n", 0, match.start()) + 1 : start]:
                    found.setdefault(data.count(b"\n", 0, match.start()) + 1, kind)
                    break
        return found


def _contents(directories: dict[str, list[str]]) -> Iterator[bytes | None]:
    for path, names in directories.items():
        with ExitStack() as descriptors:
            directory = None
            try:
                for name in (SITE, *filter(None, path.split("/"))):
                    directory = os.open(name, OPEN_DIRECTORY, dir_fd=directory)
                    descriptors.callback(os.close, directory)
            except OSError:
                yield from (None for _ in names)
            else:
                yield from (_read(directory, name) for name in names)


def _read(directory: int | None, name: str) -> bytes | None:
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
