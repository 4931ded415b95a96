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
from typing import Any, Final, NamedTuple

from fumehood_common.tree import OPEN_FILE, open_directory
from fumehood_guest.serve import SITE, Handler, serve

_PIECE_BYTES: Final = 4 << 20
_OVERLAP_BYTES: Final = 64 << 10
_MAX_HITS: Final = 200
_TOKEN_BYTES: Final = (string.ascii_letters + string.digits + "_/+-").encode()
_SHAPE: Final = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_RUN: Final = b"x" * 20
_LEAD_BYTES: Final = 40


class Hit(NamedTuple):
    file: int
    """The file's number in the request."""
    line: int
    kind: int
    is_marked: bool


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
        shares = (self._share(directories, 0), ours.recv())
        os.waitpid(child, 0)
        return {key: shares[0][key] + shares[1][key] for key in ("hits", "unreadable")} | {
            "hasMore": any(share["hasMore"] for share in shares)
        }

    def _share(self, directories: dict[str, list[str]], parity: int) -> dict[str, Any]:
        """Marked lines have a limit of their own, so that they cannot crowd out the others."""
        hits: dict[bool, list[Hit]] = {False: [], True: []}
        unreadable, has_more = [], False
        for number, (directory, name) in enumerate(_files(directories)):
            try:
                for hit in (
                    self._search_file(number, directory, name) if number % 2 == parity else ()
                ):
                    if len(hits[hit.is_marked]) < _MAX_HITS:
                        hits[hit.is_marked].append(hit)
                    else:
                        has_more = True
            except OSError:
                unreadable.append(number)
        every = [*hits[False], *hits[True]]
        return {"hits": every, "unreadable": unreadable[:_MAX_HITS], "hasMore": has_more}

    def _search_file(self, number: int, directory: int | None, name: str) -> Iterator[Hit]:
        for first_line, piece in _pieces(directory, name):
            for line, (kind, is_marked) in self._search(piece).items():
                yield Hit(number, first_line + line, kind, is_marked)

    def _search(self, data: bytes) -> dict[int, tuple[int, bool]]:
        """By line, counted from 0. A line counts for the most specific kind."""
        if not (lowered := self._excerpt(data).lower()):
            return {}
        found: dict[int, tuple[int, bool]] = {}
        for kind in sorted({kind for needle, kind in self._needles if lowered.find(needle) >= 0}):
            line = counted = end = 0
            while match := self._patterns[kind].search(data, end):
                line, counted = line + data.count(b"\n", counted, match.start()), match.start()
                end = data.find(b"\n", match.start()) + 1 or len(data)
                text = data[data.rfind(b"\n", 0, match.start()) + 1 : end]
                found.setdefault(line, (kind, self._exemption in text))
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


def _pieces(directory: int | None, name: str) -> Iterator[tuple[int, bytes]]:
    """The whole file, each piece with the number of its first line."""
    if directory is None:
        raise FileNotFoundError
    file = os.open(name, OPEN_FILE, dir_fd=directory)
    try:
        if not stat.S_ISREG((status := os.fstat(file)).st_mode):
            raise FileNotFoundError
        line, piece, wide = 1, b"", None
        for offset in range(0, status.st_size, _PIECE_BYTES):
            data = os.pread(file, min(_PIECE_BYTES, status.st_size - offset), offset)
            if not offset and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                wide = codecs.getincrementaldecoder("utf-16")("replace")
            # The last line is searched again with its end, since a secret may lie across the cut.
            again = piece[-_OVERLAP_BYTES:].rpartition(b"\n")[2]
            line += piece.count(b"\n")
            piece = again + (wide.decode(data).encode() if wide else data)
            yield line, piece
    finally:
        os.close(file)


def start(view: object, **settings: Any) -> Mapping[str, Handler]:
    return {"scan": Scanner(**settings).scan}


if __name__ == "__main__":
    serve(start)
