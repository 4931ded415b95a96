"""The only code that changes the site: it writes or removes one draft's file."""

import errno
import hashlib
import os
import stat
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from typing import Final

from fumehood.policy.grants import Grants
from fumehood_common.paths import is_within, nfc

_READ: Final = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class NotAsExpected(Exception):
    """Something lies at the draft's place that the draft may not replace."""


class SiteFile:
    """No link is followed on the way from the approved directory to the file."""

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
        self.partial = f".{hashlib.sha256(path.encode()).hexdigest()[:16]}.fumehood-partial"
        self._path = path

    def write(self, content: bytes, replaces_sha256: str | None) -> None:
        with self._directory(make=True) as directory:
            if self._sha256(directory) == hashlib.sha256(content).hexdigest():
                return  # It was written just before a crash.
            try:
                self._write_partial(directory, content)
                self._require(directory, replaces_sha256)
                # Unlike a rename, a link fails if the owner has just made a file of that name.
                put = os.rename if replaces_sha256 else os.link
                put(self.partial, self._name, src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                self._unlink_partial(directory)
            os.fsync(directory)

    def read(self) -> bytes:
        with self._directory() as directory, self._open(directory) as file:
            return file.read()

    def remove(self, sha256: str) -> None:
        with self._directory() as directory:
            self._require(directory, sha256)
            os.unlink(self._name, dir_fd=directory)

    def remove_partial(self) -> None:
        with self._directory() as directory:
            self._unlink_partial(directory)

    def _write_partial(self, directory: int, content: bytes) -> None:
        self._unlink_partial(directory)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(self.partial, flags, 0o644, dir_fd=directory), "wb") as file:
            with suppress(FileNotFoundError):
                os.chmod(
                    file.fileno(), stat.S_IMODE(os.lstat(self._name, dir_fd=directory).st_mode)
                )
            _give_to_owner_of(directory, self.partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def _unlink_partial(self, directory: int) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.partial, dir_fd=directory)

    def _require(self, directory: int, sha256: str | None) -> None:
        if self._sha256(directory) != sha256:
            change = "has changed since the draft was saved" if sha256 else "already exists"
            raise NotAsExpected(f"{self._path} {change}")

    def _sha256(self, directory: int) -> str | None:
        try:
            with self._open(directory) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return None

    def _open(self, directory: int) -> BufferedReader:
        if not stat.S_ISREG(os.lstat(self._name, dir_fd=directory).st_mode):
            raise NotAsExpected(f"{self._path} is not a regular file")
        return open(os.open(self._name, _READ, dir_fd=directory), "rb")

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


def _make_directory(parent: int, name: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=parent)
        _give_to_owner_of(parent, name)
        os.fsync(parent)


def _give_to_owner_of(directory: int, name: str) -> None:
    if os.geteuid() == 0:
        owner = os.fstat(directory)
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=directory, follow_symlinks=False)
