"""Writes or removes one draft's file in the site."""

import errno
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from typing import Final

from fumehood.core.policy.grants import Grants
from fumehood.core.state.drafts import Draft
from fumehood.core.work_tree.file_system import exchange, is_open_for_writing
from fumehood_common.paths import is_within, nfc

_READ: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# A program may have looked the file up just before it was moved aside. This gives it time to open
# the file or write to it, so that the check which follows notices.
_LATE_WRITER_SECONDS: Final = 0.05
_ASIDE: Final = ".fumehood-aside"


class NotAsExpected(Exception):
    """Something lies at the draft's place that the draft may not replace."""


class SiteFile:
    """No link is followed on the way from the approved directory to the file.

    The owner may write to the file at any moment, so no check made beforehand is enough. A file
    that is replaced or removed is first moved aside, and is put back if it has changed by then.
    """

    def __init__(self, grants: Grants, path: str) -> None:
        if not grants.reads.rules.judge(path).allowed:
            raise NotAsExpected(f"the policy does not allow {path}")
        place = min(
            (known for known in grants.reads.places if is_within(nfc(path), nfc(known))), key=len
        )
        below = path.split("/")[len(place.split("/")) if place else 0 :]
        if not below:  # The file itself is what the policy allows.
            self._start, self._name = os.path.split(grants.reads.places[place])
        else:
            self._start, self._name = grants.reads.places[place], below[-1]
        self._between = below[:-1]
        self._prefix = f".{hashlib.sha256(path.encode()).hexdigest()[:16]}."
        self.partial = f"{self._prefix}fumehood-partial"
        self._path = path

    def write(self, content: bytes, replaces_sha256: str | None) -> None:
        sha256 = hashlib.sha256(content).hexdigest()
        with self._directory(make=True) as directory:
            self._recover(directory)
            if self._sha256(directory) == sha256:
                return  # It was written just before a crash.
            try:
                self._write_partial(directory, content)
                self._require(directory, replaces_sha256)
                if replaces_sha256:
                    self._replace(directory, replaces_sha256, sha256)
                else:
                    # Unlike a rename, a link fails if the owner has just made a file of that name.
                    os.link(self.partial, self._name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                self._unlink_partial(directory)
            os.fsync(directory)

    def read(self) -> bytes:
        with self._directory() as directory, self._open(directory, self._name) as file:
            return file.read()

    def remove(self, sha256: str) -> None:
        with self._directory() as directory:
            self._recover(directory)
            self._require(directory, sha256)
            aside = self._aside(sha256)
            os.rename(self._name, aside, src_dir_fd=directory, dst_dir_fd=directory)
            if not self._drop_if_untouched(directory, aside, sha256):
                raise self._changed(kept_as=self._put_back(directory, aside))

    def recover_after_crash(self) -> None:
        with self._directory() as directory:
            self._recover(directory)

    def _replace(self, directory: int, old_sha256: str, new_sha256: str) -> None:
        aside = self._aside(old_sha256, new_sha256)
        os.rename(self.partial, aside, src_dir_fd=directory, dst_dir_fd=directory)
        try:
            exchange(directory, aside, self._name)
        except OSError:
            self._recover(directory)
            raise
        if not self._drop_if_untouched(directory, aside, old_sha256):
            raise self._changed(kept_as=self._swap_back(directory, aside, new_sha256))

    def _aside(self, *sha256s: str) -> str:
        """The name lists the contents that may be deleted, for whoever finds it after a crash."""
        return self._prefix + "-".join(sha256s) + _ASIDE

    def _recover(self, directory: int) -> None:
        """Removes what a crash left behind, except a file that holds the owner's changes."""
        self._unlink_partial(directory)
        # A name with ~ is from an exchange that broke off, and must go before another can start.
        for name in sorted(os.listdir(directory), reverse=True):
            if name.startswith(self._prefix) and name.removesuffix("~").endswith(_ASIDE):
                sha256s = name.split(".")[2].split("-")
                if self._drop_if_untouched(directory, name, *sha256s):
                    continue
                if self._is_untouched(directory, self._name, sha256s[-1]):
                    self._swap_back(directory, name, sha256s[-1])
                else:
                    self._put_back(directory, name)

    def _drop_if_untouched(self, directory: int, aside: str, *sha256s: str) -> bool:
        time.sleep(_LATE_WRITER_SECONDS)
        if is_untouched := self._is_untouched(directory, aside, *sha256s):
            os.unlink(aside, dir_fd=directory)
        return is_untouched

    def _is_untouched(self, directory: int, name: str, *sha256s: str) -> bool:
        # Writers are looked for first: one that has closed the file since shows in the hash.
        with suppress(NotAsExpected, FileNotFoundError), self._open(directory, name) as file:
            return not is_open_for_writing(file.fileno()) and _digest(file) in sha256s
        return False

    def _swap_back(self, directory: int, aside: str, new_sha256: str) -> str | None:
        """Returns the name of a second version, if the owner has written to the new file too."""
        try:
            exchange(directory, aside, self._name)
        except FileNotFoundError:
            return self._put_back(directory, aside)
        if self._drop_if_untouched(directory, aside, new_sha256):
            return None
        return self._keep(directory, aside)

    def _put_back(self, directory: int, aside: str) -> str | None:
        """If another file has taken its name, it is kept under a new one, which is returned."""
        here = {"src_dir_fd": directory, "dst_dir_fd": directory}
        try:
            os.link(aside, self._name, follow_symlinks=False, **here)
        except OSError:
            return self._keep(directory, aside)
        os.unlink(aside, dir_fd=directory)
        return None

    def _keep(self, directory: int, aside: str) -> str:
        # Generators pass over a name that begins with a dot, so this copy is not published.
        kept = f".{self._name[:50]}.fumehood-kept-{secrets.token_hex(4)}"
        os.rename(aside, kept, src_dir_fd=directory, dst_dir_fd=directory)
        return kept

    def _changed(self, kept_as: str | None = None) -> NotAsExpected:
        second = f", and a second changed version is kept beside it as {kept_as}" if kept_as else ""
        return NotAsExpected(f"{self._path} has changed since the draft was saved{second}")

    def _write_partial(self, directory: int, content: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(self.partial, flags, 0o644, dir_fd=directory), "wb") as file:
            with suppress(FileNotFoundError):
                old_mode = os.lstat(self._name, dir_fd=directory).st_mode
                os.chmod(file.fileno(), stat.S_IMODE(old_mode))
            _give_to_owner_of(directory, self.partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def _unlink_partial(self, directory: int) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.partial, dir_fd=directory)

    def _require(self, directory: int, sha256: str | None) -> None:
        if (found := self._sha256(directory)) != sha256:
            if found and sha256:
                raise self._changed()
            raise NotAsExpected(f"{self._path} {'already' if found else 'no longer'} exists")
        if found:
            with self._open(directory, self._name) as file:
                if is_open_for_writing(file.fileno()):
                    raise NotAsExpected(f"{self._path} is open for writing in another program")

    def _sha256(self, directory: int) -> str | None:
        try:
            with self._open(directory, self._name) as file:
                return _digest(file)
        except FileNotFoundError:
            return None

    def _open(self, directory: int, name: str) -> BufferedReader:
        if not stat.S_ISREG(os.lstat(name, dir_fd=directory).st_mode):
            raise NotAsExpected(f"{self._path} is not a regular file")
        return open(os.open(name, _READ, dir_fd=directory), "rb")

    @contextmanager
    def _directory(self, make: bool = False) -> Generator[int]:
        with ExitStack() as descriptors:
            try:
                # The approved directory itself is never made.
                if os.path.realpath(self._start) != self._start:
                    raise NotAsExpected(f"a directory above {self._path} has become a link")
                directory = os.open(self._start, _READ | os.O_DIRECTORY)
                descriptors.callback(os.close, directory)
                for name in self._between:
                    if make:
                        _make_directory(directory, name)
                    directory = os.open(name, _READ | os.O_DIRECTORY, dir_fd=directory)
                    descriptors.callback(os.close, directory)
                yield directory
            except OSError as error:
                if error.errno in (errno.ENOTDIR, errno.ELOOP):
                    fix = "make the locale's pattern name a real directory"
                    why = f"{error.filename}, on the way to {self._path}, is a link or a file"
                    raise NotAsExpected(f"{why}; {fix}") from error
                raise NotAsExpected(f"{self._path} cannot be reached: {error.strerror}") from error


def remove_file_of(draft: Draft, grants: Grants | None) -> str | None:
    """Removes what automatic acceptance wrote for a draft. Returns why it did not, if so."""
    if not draft.own_file_sha256:
        return None
    if not grants:
        return f"no approved policy allows a change to {draft.path}"
    try:
        SiteFile(grants, draft.path).remove(draft.own_file_sha256)
    except NotAsExpected as error:
        return str(error)
    return None


def _digest(file: BufferedReader) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def _make_directory(parent: int, name: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=parent)
        _give_to_owner_of(parent, name)
        os.fsync(parent)


def _give_to_owner_of(directory: int, name: str) -> None:
    if os.geteuid() == 0:
        owner = os.fstat(directory)
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=directory, follow_symlinks=False)
