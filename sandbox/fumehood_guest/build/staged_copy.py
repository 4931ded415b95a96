"""Keeps a build's copy equal to the permitted regular files of its inputs.

The build has not started while this runs, so no path in the copy can be a link.
"""

import hashlib
import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from typing import Final

from fumehood_common.messages.stager import mount_point
from fumehood_common.paths import is_within, nfc
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Entry, Tree, Withheld, has_gone

_PAGE_BYTES: Final = 4096
_CACHES: Final = (".cache", ".vite", ".astro", ".deps")


class BuilderUser:
    """The builder's user, who must own the copy and may be the only one to read the output."""

    def __init__(self, uid: int, gid: int) -> None:
        self._uid = uid
        self._own_uid = os.geteuid()
        if uid != self._own_uid:
            self._own_gid = os.getegid()
            os.setgroups([self._own_gid])
            os.setegid(gid)

    @contextmanager
    def acting(self) -> Generator[None]:
        os.seteuid(self._uid)
        try:
            yield
        finally:
            os.seteuid(self._own_uid)


class Copy:
    def __init__(self, tree: Tree, root: str, builder: BuilderUser, watched: list[str]) -> None:
        """The files at or below the `watched` paths are hashed as they are copied."""
        self._tree = tree
        self._root = root
        self._builder = builder
        self._watched = [nfc(path) for path in watched]
        self._digests: dict[str, bytes] = {}
        self.is_incomplete = False
        """Whether the last survey met a file that is withheld without the owner's ruling."""
        self.entries: dict[str, Entry] = {}

    def survey(self) -> dict[str, Entry]:
        withheld: Withheld = {}
        entries = {entry.path: entry for entry in self._tree.walk("", withheld)}
        self.is_incomplete = any(denial.cause.leaves_a_gap for denial in withheld.values())
        return entries

    def is_current(self) -> bool:
        was_incomplete, now = self.is_incomplete, self.survey()
        if (self.is_incomplete, now.keys()) != (was_incomplete, self.entries.keys()):
            return False
        return not any(map(self._differs, now.values()))

    def update(self, now: dict[str, Entry]) -> None:
        for path, old in reversed(self.entries.items()):  # Children first.
            if path not in now or now[path].is_directory != old.is_directory:
                self._remove(old)
        for entry in [entry for entry in now.values() if self._differs(entry)]:
            if entry.is_directory:
                with self._builder.acting():
                    os.makedirs(f"{self._root}/{entry.path}", exist_ok=True)
            elif not self._copy(entry):
                self._remove(now.pop(entry.path))
        self.entries = now

    def write(self, path: str, content: bytes) -> str:
        """Lays a file on top, and returns its path as the site stores it."""
        if not path.isascii():
            path = next((stored for stored in self.entries if nfc(stored) == nfc(path)), path)
        with self._builder.acting():
            os.makedirs(os.path.dirname(f"{self._root}/{path}"), exist_ok=True)
            with open(f"{self._root}/{path}", "wb") as file:
                file.write(content)
        return path

    def watched_digests(self) -> dict[str, bytes]:
        """Of the site's own files, whatever was laid on top since. A directory's is empty."""
        return {
            path: b"" if entry.is_directory else self._digests[path]
            for path, entry in (self.entries.items() if self._watched else ())
            if self._is_watched(path)
        }

    def _is_watched(self, path: str) -> bool:
        return any(is_within(nfc(path), watched) for watched in self._watched)

    def _differs(self, entry: Entry) -> bool:
        old = self.entries.get(entry.path)
        if old is None or old.stamp != entry.stamp:
            return True
        if old.settled:
            return False
        with suppress(Refusal), self._tree.open(entry.path) as source:
            return _digest(source) != self._digests.get(entry.path)
        return True

    def _copy(self, entry: Entry) -> bool:
        try:
            source = self._tree.open(entry.path)
        except Refusal as refusal:
            if has_gone(refusal):
                return False
            raise
        with source, self._builder.acting(), open(f"{self._root}/{entry.path}", "w+b") as target:
            status = os.fstat(source.fileno())
            shutil.copyfileobj(source, target)
            target.flush()
            os.chmod(target.fileno(), 0o755 if status.st_mode & 0o100 else 0o644)
            # Generators take a post's date from it when the header has none.
            os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            if not entry.settled or self._is_watched(entry.path):
                target.seek(0)
                self._digests[entry.path] = _digest(target)
        return True

    def _remove(self, entry: Entry) -> None:
        with self._builder.acting(), suppress(FileNotFoundError):
            (shutil.rmtree if entry.is_directory else os.unlink)(f"{self._root}/{entry.path}")


def link_dependencies(prepared: str, kept: str) -> None:
    """Lets a build use prepared dependencies without a copy of them."""
    os.makedirs(mount_point(kept))
    if mount_point(kept) != kept:
        _link_packages(prepared, kept, os.path.relpath(mount_point(kept), kept))


def _link_packages(prepared: str, directory: str, way_there: str) -> None:
    for entry in os.scandir(prepared):
        here = f"{directory}/{entry.name}"
        if entry.is_symlink():  # A workspace's link leads into the site, not into the volume.
            os.symlink(os.readlink(entry.path), here)
        elif entry.name.startswith("@") and entry.is_dir():
            os.mkdir(here)
            _link_packages(entry.path, here, f"../{way_there}/{entry.name}")
        elif entry.name not in _CACHES:
            os.symlink(f"{way_there}/{entry.name}", here)


def room_for(entries: dict[str, Entry]) -> int:
    return sum(-(-entry.size // _PAGE_BYTES) or 1 for entry in entries.values()) * _PAGE_BYTES


def _digest(file: BufferedIOBase) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()
