"""The only way in which guest code opens the site's files.

The mounts hold denied files too. So the kernel is never left to follow a link: each name is
judged, then opened relative to its directory with O_NOFOLLOW, and no swap in between can
lead anywhere else.
"""

import errno
import os
import stat
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from typing import Any, Final, NamedTuple

from fumehood_common.paths import PathRules, is_within, join, nfc
from fumehood_common.refusal import Refusal

MAX_FILES: Final = 200_000
MAX_DEPTH: Final = 64
MAX_LINKS: Final = 16
# O_NONBLOCK, or opening a FIFO would wait for a writer.
OPEN_FILE: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_GONE: Final = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def open_directory(name: str, parent: int | None = None) -> int:
    # Not O_DIRECTORY: with it, some versions of gVisor follow a link despite O_NOFOLLOW.
    descriptor = os.open(name, OPEN_FILE, dir_fd=parent)
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    return descriptor


def has_gone(refusal: Refusal) -> bool:
    """Whether a path was removed or swapped since it was listed, rather than unreadable."""
    cause = refusal.__cause__
    return cause.errno in _GONE if isinstance(cause, OSError) else refusal.code != "TOO_LARGE"


class Entry(NamedTuple):
    path: str
    is_directory: bool
    size: int
    stamp: tuple[object, ...]
    """Differs after any change to the file, provided that the entry was settled."""
    settled: bool
    """False if the file is so fresh that another write could get the same time stamp."""


class _Found(NamedTuple):
    directory: int
    name: str
    real_path: str
    status: os.stat_result


class Tree:
    def __init__(self, mount: str, rules: PathRules, host_paths: Mapping[str, str]) -> None:
        """`host_paths` maps the host's directories to the site's, to follow absolute links."""
        self.rules = rules
        self._root = open_directory(mount)
        self._host_paths = host_paths

    @classmethod
    def from_json(cls, mount: str, view: Mapping[str, Any]) -> "Tree":
        return cls(mount, PathRules(**view["rules"], remember=MAX_FILES), view["hostPaths"])

    def close(self) -> None:
        os.close(self._root)

    def entry(self, path: str) -> Entry:
        with self._find(path) as found:
            return _entry(path, found.status, time.time_ns())

    def open(self, path: str) -> BufferedReader:
        with self._find(path) as found:
            if stat.S_ISREG(found.status.st_mode):
                descriptor = os.open(found.name, OPEN_FILE, dir_fd=found.directory)
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    return os.fdopen(descriptor, "rb")
                os.close(descriptor)
            kind = "a directory" if stat.S_ISDIR(found.status.st_mode) else "not a regular file"
            raise Refusal("FILE_READ_FAILED", f"{path} is {kind}.")

    def read(self, path: str, limit: int) -> bytes:
        with self.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise Refusal("TOO_LARGE", f"{path} has {size} bytes; the limit is {limit}.")
            return file.read(size)

    def children(self, path: str) -> list[Entry]:
        """The permitted files and directories in a directory. Links count as their targets."""
        with self._find(path) as found:
            if not stat.S_ISDIR(found.status.st_mode):
                raise Refusal("FILE_READ_FAILED", f"{path} is not a directory.")
            directory = open_directory(found.name, found.directory)
            try:
                with os.scandir(directory) as listing:
                    return list(self._permitted(listing, path, found.real_path))
            finally:
                os.close(directory)

    def walk(self, path: str) -> Iterator[Entry]:
        """All that is permitted below a directory, parents first; nothing if it is missing."""
        pending: list[tuple[str, tuple[object, ...]]] = [(path, ())]
        count = 0
        while pending:
            directory, ancestors = pending.pop()
            if len(ancestors) > MAX_DEPTH:
                raise Refusal("TOO_LARGE", f"{directory} is nested over {MAX_DEPTH} levels deep.")
            try:
                children = self.children(directory)
            except Refusal as refusal:
                if has_gone(refusal):
                    continue
                raise
            if (count := count + len(children)) > MAX_FILES:
                raise _too_many(path)
            for child in children:
                if child.is_directory:
                    if child.stamp in ancestors:  # A link back up.
                        continue
                    pending.append((child.path, (*ancestors, child.stamp)))
                yield child

    def _permitted(
        self, listing: Iterator[os.DirEntry[str]], path: str, real_path: str
    ) -> Iterator[Entry]:
        now = time.time_ns()
        denial = self.rules.denial
        inside = self.rules.judge(real_path).allowed
        prefix = path + "/" if path else ""
        for count, item in enumerate(listing):
            if count >= MAX_FILES:
                raise _too_many(path)
            child = prefix + item.name
            if denial(child) or (real_path != path and denial(join(real_path, item.name))):
                continue
            try:
                if not inside or item.is_symlink():
                    with self._find(child) as found:
                        status = found.status
                elif item.is_file(follow_symlinks=False) or item.is_dir(follow_symlinks=False):
                    status = item.stat(follow_symlinks=False)
                else:
                    continue
            except (FileNotFoundError, Refusal):
                continue
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                yield _entry(child, status, now)

    @contextmanager
    def _find(self, path: str) -> Generator[_Found]:
        try:
            with ExitStack() as descriptors:
                yield self._resolve(path, descriptors)
        except OSError as error:
            message = f"{path or 'The root'} cannot be read: {error.strerror}."
            raise Refusal("FILE_READ_FAILED", message) from error

    def _resolve(self, path: str, descriptors: ExitStack) -> _Found:
        if not self.rules.judge_directory(path).allowed:
            raise _denied(path)
        trail = [(self._root, "")]
        names = path.split("/")[::-1]
        links = 0
        while names:
            directory, above = trail[-1]
            name = names.pop()
            if name in ("", "."):
                continue
            if name == "..":
                trail.pop()
                if not trail:
                    raise _denied(path)
                continue
            # Judged before it is looked up, so that a refusal tells nothing of what exists.
            if not self.rules.judge_directory(join(above, name)).allowed:
                raise _denied(path)
            name, status = _look_up(directory, name)
            if stat.S_ISLNK(status.st_mode):
                target = os.readlink(name, dir_fd=directory)
                if target.startswith("/"):
                    del trail[1:]
                    target = self._site_path(target)
                if (links := links + 1) > MAX_LINKS:
                    raise _denied(path)
                names += target.split("/")[::-1]
            elif names:
                below = open_directory(name, directory)
                descriptors.callback(os.close, below)
                trail.append((below, join(above, name)))
            else:
                return _Found(directory, name, join(above, name), status)
        directory, real_path = trail[-1]
        return _Found(directory, ".", real_path, os.fstat(directory))

    def _site_path(self, absolute: str) -> str:
        for host_path, site_path in self._host_paths.items():
            if is_within(absolute, host_path):
                return site_path + absolute.removeprefix(host_path)
        return ".."


def _look_up(directory: int, name: str) -> tuple[str, os.stat_result]:
    """Finds a name in whichever Unicode form it is stored."""
    try:
        return name, os.lstat(name, dir_fd=directory)
    except FileNotFoundError:
        wanted = nfc(name)
        for stored in () if name.isascii() else os.listdir(directory):
            if nfc(stored) == wanted:
                return stored, os.lstat(stored, dir_fd=directory)
        raise


def _entry(path: str, status: os.stat_result, now_ns: int) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, True, 0, (status.st_dev, status.st_ino), True)
    changed = status.st_ctime_ns
    # Time stamps move by the kernel's tick, or on some file systems by up to two seconds.
    tick_ns = 20_000_000 if changed % 1_000_000_000 else 2_000_000_000
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, changed)
    return Entry(path, False, status.st_size, stamp, abs(now_ns - changed) > tick_ns)


def _denied(path: str) -> Refusal:
    return Refusal("ACCESS_DENIED", f"{path} is not readable under this policy.")


def _too_many(path: str) -> Refusal:
    return Refusal("TOO_LARGE", f"{path or 'The site'} holds over {MAX_FILES} files.")
