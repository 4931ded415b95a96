"""The only way in which the site's files are opened for an agent. The review walks it too.

The mounts hold denied files. So the kernel is never left to follow a link: each name is judged,
then opened relative to its directory with O_NOFOLLOW, and no swap in between can lead anywhere
else.
"""

import errno
import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from typing import Any, Final, NamedTuple

from fumehood_common.gitignore import EXCLUDE, GITIGNORE
from fumehood_common.paths import is_within, join, moved, nfc, normalize, outermost
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.rules import DEFAULT_DENY, Cause, Denial, PathRules

MAX_FILES: Final = 200_000
MAX_DEPTH: Final = 64
MAX_LINKS: Final = 16
# O_NONBLOCK, or opening a FIFO would wait for a writer.
OPEN_FILE: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
SHORT_NAME: Final = re.compile(r"[^.]{0,6}~\d{1,7}(?:\.[^.]{0,3})?")
"""The form of the second name that NTFS and FAT give a file, such as ENV~1 for .env."""
_GONE: Final = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_LEAVES: Final = Denial(Cause.LINK, "a link that leads out of the allowed paths")
_HARD_LINK: Final = Denial(Cause.HARD_LINK, "a hard link to a file that is out of reach")

Withheld = dict[str, Denial]
"""The entries that a walk met and left out, by path."""


class RulesOutdated(Exception):
    """There is an ignore file that the rules were made without."""


class Denied(Refusal):
    def __init__(self, path: str, denial: Denial) -> None:
        super().__init__(ErrorCode.ACCESS_DENIED, f"{path} is not readable under this policy.")
        self.denial = denial
        """Not for the agent."""


def open_directory(name: str, parent: int | None = None) -> int:
    # Not O_DIRECTORY: with it, some versions of gVisor follow a link despite O_NOFOLLOW.
    descriptor = os.open(name, OPEN_FILE, dir_fd=parent)
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _os_error(errno.ENOTDIR)
    return descriptor


def has_gone(refusal: Refusal) -> bool:
    """Whether a path was removed or swapped since it was listed, rather than unreadable."""
    cause = refusal.__cause__
    return (
        cause.errno in _GONE if isinstance(cause, OSError) else refusal.code != ErrorCode.TOO_LARGE
    )


class Entry(NamedTuple):
    path: str
    is_directory: bool
    size: int
    stamp: tuple[object, ...]
    """Differs after any change to the file, provided that the entry was settled."""
    settled: bool
    """False if the file is so fresh that another write could get the same time stamp."""


class _Found(NamedTuple):
    directory: int | None
    """None if `name` is the absolute path of a mount."""
    name: str
    real_path: str
    """In the site, with links followed."""
    status: os.stat_result | None
    """None for a directory above the mounts, which is never opened."""

    @property
    def is_directory(self) -> bool:
        return not self.status or stat.S_ISDIR(self.status.st_mode)

    def entry(self, path: str) -> Entry:
        if not self.status:
            return Entry(path, True, 0, (self.real_path,), True)
        return _entry(path, self.status, time.time_ns())


class Tree:
    def __init__(
        self,
        mounts: Mapping[str, str],
        rules: PathRules,
        host_paths: Mapping[str, str],
        reads_hard_links: bool = False,
    ) -> None:
        """`mounts` says where the outermost allowed paths can be opened.

        `host_paths` maps the host's directories to the site's, to follow absolute links.
        """
        self.rules = rules
        self._mounts = dict(mounts)
        self._mount_at = {nfc(path): mount for path, mount in mounts.items()}
        self._host_paths = host_paths
        self._reads_hard_links = reads_hard_links
        self._stored_names: dict[str, set[str]] = {}
        self._names_by_file: dict[tuple[int, ...], set[str]] = {}
        self._is_counting = False

    @classmethod
    def below(cls, directory: str, rules: PathRules) -> "Tree":
        return cls({path: join(directory, path) for path in outermost(rules.allow)}, rules, {})

    @classmethod
    def from_json(cls, directory: str, view: Mapping[str, Any], **options: bool) -> "Tree":
        mounts = {path: join(directory, path) for path in view["mounts"]}
        rules = PathRules.from_json(view["rules"], remember=2 * MAX_FILES)
        return cls(mounts, rules, view["hostPaths"], **options)

    def entry(self, path: str) -> Entry:
        with self._find(path) as found:
            return found.entry(path)

    def open(self, path: str) -> BufferedReader:
        with self._find(path) as found, ExitStack() as unless_returned:
            if found.status and stat.S_ISREG(found.status.st_mode):
                descriptor = os.open(found.name, OPEN_FILE, dir_fd=found.directory)
                unless_returned.callback(os.close, descriptor)
                # The descriptor is checked too, since the file may have been swapped after lstat.
                if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                    self._refuse_hard_link(path, found.real_path, status)
                    unless_returned.pop_all()
                    return os.fdopen(descriptor, "rb")
            kind = "a directory" if found.is_directory else "not a regular file"
            raise Refusal(ErrorCode.FILE_READ_FAILED, f"{path} is {kind}.")

    def read(self, path: str, limit: int) -> bytes:
        with self.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise Refusal(
                    ErrorCode.TOO_LARGE, f"{path} has {size} bytes; the limit is {limit}."
                )
            return file.read(size)

    def children(
        self, path: str, withheld: Withheld | None = None, with_links: bool = True
    ) -> list[Entry]:
        """The permitted files and directories in a directory. Links count as their targets."""
        with self._find(path) as found:
            if not found.is_directory:
                raise Refusal(ErrorCode.FILE_READ_FAILED, f"{path} is not a directory.")
            if not found.status:
                return self._toward_mounts(path, found.real_path, withheld)
            directory = self._enter(found)
            try:
                with os.scandir(directory) as listing:
                    return self._permitted(listing, path, found.real_path, withheld, with_links)
            finally:
                os.close(directory)

    def walk(
        self,
        path: str,
        withheld: Withheld | None = None,
        with_links: bool = True,
        unreadable: dict[str, str] | None = None,
    ) -> Iterator[Entry]:
        """All that is permitted below a directory, parents first; nothing if it is missing.

        Given `unreadable`, it goes on past a directory that cannot be read, and says there why.
        """
        pending: list[tuple[str, tuple[object, ...]]] = [(path, ())]
        count = 0
        while pending:
            directory, ancestors = pending.pop()
            try:
                if len(ancestors) > MAX_DEPTH:
                    message = f"{directory} is nested over {MAX_DEPTH} levels deep."
                    raise Refusal(ErrorCode.TOO_LARGE, message)
                ancestors = ancestors or (self.entry(directory).stamp,)
                children = self.children(directory, withheld, with_links)
            except Refusal as refusal:
                if unreadable is not None and not isinstance(refusal.__cause__, FileNotFoundError):
                    unreadable[directory] = refusal.message
                elif not has_gone(refusal):
                    raise
                continue
            if (count := count + len(children)) > MAX_FILES:
                raise _too_many(path)
            for child in children:
                if child.is_directory:
                    if child.stamp in ancestors:  # A link back up.
                        continue
                    pending.append((child.path, (*ancestors, child.stamp)))
                yield child

    def _toward_mounts(self, path: str, real_path: str, withheld: Withheld | None) -> list[Entry]:
        entries: dict[str, Entry] = {}
        for mount in self._mounts:
            if is_within(nfc(mount), nfc(real_path)):
                below = mount.split("/")[len(real_path.split("/")) if real_path else 0 :]
                child = join(path, below[0])
                try:
                    entry = self.entry(join(path, "/".join(below)))
                    entries[child] = entry if len(below) == 1 else self.entry(child)
                except Denied as denied:
                    if withheld is not None:
                        withheld[mount] = denied.denial
                except Refusal as refusal:
                    if not has_gone(refusal):
                        raise
        return list(entries.values())

    def _permitted(
        self,
        listing: Iterator[os.DirEntry[str]],
        path: str,
        real_path: str,
        withheld: Withheld | None,
        with_links: bool,
    ) -> list[Entry]:
        now, entries, names = time.time_ns(), [], set()
        prefix, real_prefix = (path and path + "/"), (real_path and real_path + "/")
        withheld = {} if withheld is None else withheld
        for count, item in enumerate(listing):
            if count >= MAX_FILES:
                raise _too_many(path)
            names.add(item.name)
            child, is_directory = prefix + item.name, item.is_dir(follow_symlinks=False)
            denial = self.rules.denial(child, is_directory)
            if not denial and real_path != path:
                denial = self.rules.denial(real_prefix + item.name, is_directory)
            try:
                if denial:
                    withheld[child] = denial
                elif is_directory or item.is_file(follow_symlinks=False):
                    status = item.stat(follow_symlinks=False)
                    if status.st_nlink > 1:
                        self._refuse_hard_link(child, real_prefix + item.name, status)
                    entries.append(_entry(child, status, now))
                elif item.is_symlink() and not self._is_counting:
                    linked = self._linked(child, withheld)  # Even if unwanted, to note a denial.
                    entries += linked if with_links else []
            except Denied as denied:
                withheld[child] = denied.denial
            except FileNotFoundError:
                continue
        self._stored_names[real_path] = names
        return entries

    def _linked(self, path: str, withheld: Withheld) -> list[Entry]:
        try:
            with self._find(path) as found:
                if not found.status:  # Only a part of that directory is within reach.
                    withheld[path] = _LEAVES
                elif not (found.is_directory or stat.S_ISREG(found.status.st_mode)):
                    return []
                return [found.entry(path)]
        except Denied:
            raise
        except Refusal:
            return []

    @contextmanager
    def _find(self, path: str) -> Generator[_Found]:
        try:
            with ExitStack() as descriptors:
                self._require_allowed(path, path, None)
                found = self._resolve(path, descriptors)
                self._require_allowed(path, path, found.is_directory)
                if found.status:
                    self._refuse_hard_link(path, found.real_path, found.status)
                yield found
        except OSError as error:
            message = f"{path or 'The root'} cannot be read: {error.strerror}."
            raise Refusal(ErrorCode.FILE_READ_FAILED, message) from error

    def _resolve(self, path: str, descriptors: ExitStack) -> _Found:
        trail = [self._mount_or_above("")]
        names, links = path.split("/")[::-1], 0
        while names:
            above, name = trail[-1], names.pop()
            if not above.is_directory:
                raise _os_error(errno.ENOTDIR)
            if name == "..":
                trail.pop()
                if not trail:
                    raise Denied(path, _LEAVES)
            elif name not in ("", "."):
                found = self._step(path, above, name, names, descriptors)
                if not (found.status and stat.S_ISLNK(found.status.st_mode)):
                    trail.append(found)
                    continue
                if (links := links + 1) > MAX_LINKS:
                    raise Denied(path, _LEAVES)
                target = os.readlink(found.name, dir_fd=found.directory)
                if target.startswith("/"):
                    del trail[1:]
                    target = self._site_path(target)
                names += target.split("/")[::-1]
        return trail[-1]

    def _step(
        self, path: str, above: _Found, name: str, rest: list[str], descriptors: ExitStack
    ) -> _Found:
        here = join(above.real_path, name)
        # Judged before it is looked up, so that a refusal tells nothing of what exists.
        self._require_allowed(path, here, True if rest else None, rest)
        if not above.status:
            found = self._mount_or_above(here)
        else:
            descriptors.callback(os.close, directory := self._enter(above))
            try:
                name, status = self._look_up(directory, above.real_path, name)
            except FileNotFoundError:
                # The answer must be the same as if something that is denied stood here.
                if SHORT_NAME.fullmatch(name):
                    raise Denied(path, _LEAVES) from None
                for is_directory in () if rest else (False, True):
                    self._require_allowed(path, here, is_directory)
                raise
            found = _Found(directory, name, join(above.real_path, name), status)
        if rest and not found.is_directory and not self.rules.judge(here).allowed:
            raise _os_error(errno.ENOENT)
        self._require_allowed(path, here, found.is_directory)
        return found

    def _mount_or_above(self, path: str) -> _Found:
        mount = self._mount_at.get(nfc(path))
        return _Found(None, mount or "", path, os.lstat(mount) if mount else None)

    def _require_allowed(
        self, path: str, here: str, is_directory: bool | None, rest: list[str] | None = None
    ) -> None:
        """With `is_directory` None, it is enough that a file or a directory would be allowed."""
        verdict = self.rules.judge(here, bool(is_directory))
        if verdict.allowed or (is_directory is None and self.rules.judge(here, True).allowed):
            return
        if not here:  # With nothing allowed, the root is still there, and empty.
            return
        if verdict.rule == DEFAULT_DENY:  # The owner may have denied the link's very target.
            here = normalize("/".join([here, *reversed(rest or ())])) or here
        denial = self.rules.denial(here, bool(is_directory))
        raise Denied(path, denial or _LEAVES)

    def _enter(self, found: _Found) -> int:
        directory = open_directory(found.name, found.directory)
        for name, ignore_file in ((GITIGNORE, GITIGNORE), (".git", EXCLUDE)):
            counts = _is_there(directory, name, any_kind=ignore_file == EXCLUDE)
            if counts and not self.rules.knows_ignore_file(found.real_path, ignore_file):
                os.close(directory)
                raise RulesOutdated
        return directory

    def _look_up(self, directory: int, real_path: str, name: str) -> tuple[str, os.stat_result]:
        """Finds a name in whichever Unicode form it is stored, but by no other alias.

        A file system may also answer to a short name or another letter case, unseen by any rule.
        """
        if name not in self._stored_names.get(real_path, ()):
            if name.isascii():
                os.lstat(name, dir_fd=directory)  # A missing file needs no listing.
            stored = self._stored_names[real_path] = set(os.listdir(directory))
            if name not in stored:
                name = next((other for other in stored if nfc(other) == nfc(name)), "")
                if not name:
                    raise _os_error(errno.ENOENT)
        return name, os.lstat(name, dir_fd=directory)

    def _refuse_hard_link(self, path: str, real_path: str, status: os.stat_result) -> None:
        """A file with several names is permitted only if every one of them is."""
        if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode) or self._reads_hard_links:
            return
        file = (status.st_dev, status.st_ino, status.st_nlink, status.st_ctime_ns)
        if self._is_counting:
            self._names_by_file[file].add(self.rules.host_path(nfc(real_path)) or real_path)
        else:
            if file not in self._names_by_file:
                self._count_names()
            if len(self._names_by_file[file]) < status.st_nlink:
                raise Denied(path, _HARD_LINK)

    def _count_names(self) -> None:
        self._names_by_file, self._is_counting = defaultdict(set), True
        try:
            for _ in self.walk("", unreadable={}):
                pass
        finally:
            self._is_counting = False

    def _site_path(self, absolute: str) -> str:
        for host_path, site_path in self._host_paths.items():
            if is_within(absolute, host_path):
                return moved(absolute, host_path, site_path)
        return ".."


def _entry(path: str, status: os.stat_result, now_ns: int) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, True, 0, (status.st_dev, status.st_ino), True)
    changed = status.st_ctime_ns
    # Time stamps move by the kernel's tick, or on some file systems by up to two seconds.
    tick_ns = 20_000_000 if changed % 1_000_000_000 else 2_000_000_000
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, changed)
    return Entry(path, False, status.st_size, stamp, abs(now_ns - changed) > tick_ns)


def _is_there(directory: int, name: str, any_kind: bool) -> bool:
    # `access` comes first, being several times as quick as an `lstat` that fails.
    if os.access(name, os.F_OK, dir_fd=directory):
        with suppress(OSError):
            return any_kind or stat.S_ISREG(os.lstat(name, dir_fd=directory).st_mode)
    return False


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _too_many(path: str) -> Refusal:
    return Refusal(ErrorCode.TOO_LARGE, f"{path or 'The site'} holds over {MAX_FILES} files.")
