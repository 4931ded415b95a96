"""Tells which logs are copies, by content: names say little once logs have been rotated."""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import Final

from fumehood_common.refusal import Refusal
from fumehood_common.tree import Entry, Tree
from fumehood_guest.metrics.files import Memo, chunks

HEAD_BYTES: Final = 4096


class Copies:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._head = Memo(self._read_head)
        self._redundant = Memo(self._compare)

    def originals(self, entries: list[Entry]) -> list[Entry]:
        """Leaves out each file that is the whole or the beginning of another."""
        self._head.keep_only(entries)
        self._redundant.keep_only(entries)
        heads = {entry: self._head(entry) for entry in entries}
        kept: list[Entry] = []
        # Sorted by their first bytes, a file comes right after those that it may be a copy of.
        for entry in sorted(entries, key=heads.__getitem__, reverse=True):
            redundant = None
            for other in kept[::-1] if heads[entry] else ():
                if redundant == entry or not heads[other].startswith(heads[entry]):
                    break
                if (redundant := self._redundant(entry, other)) == other:
                    kept.remove(other)
            if redundant != entry:
                kept.append(entry)
        return sorted(kept)

    def _content(self, entry: Entry) -> Generator[bytes, None, None]:
        # What cannot be read is reported when the file is counted.
        with suppress(Refusal), self._tree.open(entry.path) as file:
            yield from chunks(file, entry.size)

    def _read_head(self, entry: Entry) -> bytes:
        with closing(self._content(entry)) as content:
            return next(content, b"")[:HEAD_BYTES]

    def _compare(self, one: Entry, other: Entry) -> Entry | None:
        """The file that ends before the two differ, if there is one."""
        left = right = b""
        with closing(self._content(one)) as ones, closing(self._content(other)) as others:
            while (left := left or next(ones, b"")) and (right := right or next(others, b"")):
                shared = min(len(left), len(right))
                if left[:shared] != right[:shared]:
                    return None
                left, right = left[shared:], right[shared:]
        return other if left else one
