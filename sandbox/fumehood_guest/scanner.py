"""Looks for secrets in the files that the host names. It answers in numbers, never in text.

The host has applied the policy. No link is followed, so a swap cannot lead to another file.
"""

import codecs
import hashlib
import os
import re
import stat
import string
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice, repeat
from multiprocessing import Pipe
from typing import Final

from fumehood_common.messages import Handling
from fumehood_common.messages.scanner import FoundLine, Scan, Scanned, StartScanner
from fumehood_common.tree import OPEN_FILE, open_directory
from fumehood_guest.serve import SITE, serve

_PIECE_BYTES: Final = 4 << 20
_OVERLAP_BYTES: Final = 64 << 10
_MAX_HITS: Final = 200
_TOKEN_BYTES: Final = (string.ascii_letters + string.digits + "_/+-").encode()
_SHAPE: Final = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_RUN: Final = b"x" * 20
_LEAD_BYTES: Final = 40


class Scanner:
    def __init__(self, settings: StartScanner) -> None:
        kinds = settings.kinds
        self._patterns = [re.compile(pattern.encode()) for _, _, pattern in kinds]
        self._needles = [(n.encode(), kind) for kind, row in enumerate(kinds) for n in row[1]]
        self._signs = [sign.encode() for sign in settings.signs]
        self._exemption = settings.exemption.encode()

    def scan(self, request: Scan) -> Scanned:
        """A child process takes every other file, so that two cores are used."""
        receiver, sender = Pipe(duplex=False)
        if not (child := os.fork()):
            try:
                sender.send(self._scan_half(request.directories, 1))
            finally:
                os._exit(0)
        sender.close()
        even, odd = self._scan_half(request.directories, 0), receiver.recv()
        os.waitpid(child, 0)
        return Scanned(
            hits=even.hits + odd.hits,
            unreadable=even.unreadable + odd.unreadable,
            has_more=even.has_more or odd.has_more,
        )

    def _scan_half(self, directories: dict[str, list[str]], parity: int) -> Scanned:
        """Exempt lines have a limit of their own, so that they cannot crowd out the others."""
        hits: dict[bool, list[FoundLine]] = {False: [], True: []}
        unreadable, has_more = [], False
        for number, (directory, name) in islice(enumerate(_files(directories)), parity, None, 2):
            try:
                for hit in self._search_file(number, directory, name):
                    if len(hits[hit.is_exempt]) < _MAX_HITS:
                        hits[hit.is_exempt].append(hit)
                    else:
                        has_more = True
            except OSError:
                unreadable.append(number)
        every = [*hits[False], *hits[True]]
        return Scanned(hits=every, unreadable=unreadable[:_MAX_HITS], has_more=has_more)

    def _search_file(self, number: int, directory: int | None, name: str) -> Iterator[FoundLine]:
        for first_line, piece in _pieces(directory, name):
            for line, (kind, text, secret) in self._search(piece).items():
                yield FoundLine(
                    file=number,
                    line=first_line + line,
                    kind=kind,
                    is_exempt=self._exemption in text,
                    digest=int.from_bytes(hashlib.sha256(text.strip() + secret).digest()[:6]),
                )

    def _search(self, data: bytes) -> dict[int, tuple[int, bytes, bytes]]:
        """By each line's number from 0: its first kind of secret, its text, and that secret."""
        if not (lowered := self._excerpt(data).lower()):
            return {}
        found: dict[int, tuple[int, bytes, bytes]] = {}
        for kind in sorted({kind for needle, kind in self._needles if lowered.find(needle) >= 0}):
            line = counted = end = 0
            while match := self._patterns[kind].search(data, end):
                line, counted = line + data.count(b"\n", counted, match.start()), match.start()
                end = data.find(b"\n", match.start()) + 1 or len(data)
                text = data[data.rfind(b"\n", 0, match.start()) + 1 : end]
                found.setdefault(line, (kind, text, b"".join(match[0].split())))
        return found

    def _excerpt(self, data: bytes) -> bytes:
        """The parts where a secret could be. Prose has few, which makes the scan quick."""
        if max(map(data.find, self._signs)) >= 0:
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


def start(settings: StartScanner) -> list[Handling]:
    return [Scan.handled_by(Scanner(settings).scan)]


if __name__ == "__main__":
    serve(StartScanner, start)
