"""Finds the metrics files, unpacks them, and remembers what was worked out from them."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, Final, Generic, TypeVar

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.tree import Entry, Tree

MAX_FILES: Final = 2000
CHUNK_BYTES: Final = 128 << 10
# Real logs shrink 10 to 50 times. A small file is harmless at any ratio.
MAX_EXPANSION: Final = 200
HARMLESS_BYTES: Final = 32 << 20

T = TypeVar("T")


def find(tree: Tree) -> tuple[list[Entry], dict[str, str]]:
    """The files at or below the allowed paths, and a problem for each that cannot be read."""
    found: dict[str, Entry] = {}
    problems = {}
    for path in tree.rules.allow:
        try:
            top = tree.entry(path)
            for entry in tree.walk(path) if top.is_directory else [top]:
                hidden = entry is not top and entry.path.rpartition("/")[2].startswith(".")
                if not (entry.is_directory or hidden):
                    found[entry.path] = entry
        except Refusal as refusal:
            if not isinstance(refusal.__cause__, FileNotFoundError):
                problems[path] = refusal.message
    if len(found) > MAX_FILES:
        message = f"There are {len(found)} metrics files; the limit is {MAX_FILES}."
        raise Refusal(ErrorCode.TOO_LARGE, message, "Ask the owner to move old files away.")
    return sorted(found.values()), problems


def is_gzip(file: BinaryIO) -> bool:
    return os.pread(file.fileno(), 2, 0) == b"\x1f\x8b"


def chunks(file: BinaryIO, end: int) -> Iterator[bytes]:
    """The content from the file's position up to `end`, or all of it if it is gzipped."""
    try:
        if not is_gzip(file):
            while chunk := file.read(min(CHUNK_BYTES, end - file.tell())):
                yield chunk
            return
        with gzip.GzipFile(fileobj=file) as packed:
            # read1 hands over all that comes before a damaged spot.
            while chunk := packed.read1(CHUNK_BYTES):
                if packed.tell() > max(HARMLESS_BYTES, MAX_EXPANSION * file.tell()):
                    message = f"It unpacks to over {MAX_EXPANSION} times its size, the limit."
                    raise Refusal(ErrorCode.TOO_LARGE, message)
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        message = "Its gzip data is damaged or cut short."
        raise Refusal(ErrorCode.FILE_READ_FAILED, message) from error
    except OSError as error:
        message = f"It cannot be read: {error.strerror}."
        raise Refusal(ErrorCode.FILE_READ_FAILED, message) from error


class Memo(Generic[T]):
    """A function of files, worked out again only when one of them may have changed."""

    def __init__(self, compute: Callable[..., T]) -> None:
        self._compute = compute
        self._known: dict[tuple[Entry, ...], T] = {}

    def __call__(self, *entries: Entry) -> T:
        if entries not in self._known or not all(entry.settled for entry in entries):
            self._known[entries] = self._compute(*entries)
        return self._known[entries]

    def keep_only(self, entries: list[Entry]) -> None:
        current = set(entries)
        self._known = {key: value for key, value in self._known.items() if current >= set(key)}
