"""Where one policy file's state lies. Imports little, since every command starts here."""

import hashlib
import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple

_POLICY_LINK: Final = "policy"
FileIdentity = tuple[int, int]


class OwnerError(Exception):
    """Something that the owner can mend, said in words for the owner."""


def state_root() -> Path:
    # XDG_STATE_HOME is ignored. Desktop hosts do not pass it on, so the server that they start
    # would use another directory than the owner's commands.
    chosen = os.environ.get("FUMEHOOD_STATE_DIR") or "~/.local/state/fumehood"
    return Path(chosen).expanduser().resolve()


class _Location(NamedTuple):
    policy_file: Path
    state_root: Path


class _InDirectory:
    """An attribute that gives the path of this name in a project's directory."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, project: "Project", _: type) -> Path:
        return project.directory / self._name


class Project(_Location):
    database = _InDirectory("state.sqlite")
    archives = _InDirectory("runs")
    approval = _InDirectory("approval.json")
    engine_record = _InDirectory("engine.json")
    prepared = _InDirectory("prepared.json")
    webhook = _InDirectory("webhook")
    broker_record = _InDirectory("broker.json")
    broker_log = _InDirectory("broker.log")
    socket = _InDirectory("agent.sock")
    http_socket = _InDirectory("http.sock")

    @classmethod
    def of(cls, policy_file: str | Path) -> "Project":
        try:
            return cls(Path(policy_file).expanduser().resolve(), state_root())
        except FileNotFoundError:
            raise OwnerError(
                "The working directory has been deleted. Change to another, "
                "or give --policy a full path."
            ) from None

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(self.policy_file)).hexdigest()[:16]

    @property
    def directory(self) -> Path:
        return self.state_root / self.id

    def no_policy_error(self) -> OwnerError:
        return OwnerError(
            f"There is no {self.policy_file}. Name the policy with --policy, "
            "or write one with `fumehood init`."
        )

    def make_directory(self) -> None:
        self.state_root.mkdir(0o700, parents=True, exist_ok=True)
        self.directory.mkdir(0o700, exist_ok=True)
        self.directory.chmod(0o700)
        # The link lets `siblings` find the policy that a directory belongs to.
        with suppress(OSError):  # It is there already, or the disk is full.
            (self.directory / _POLICY_LINK).symlink_to(self.policy_file)

    def siblings(self) -> list["Project"]:
        """Every project that has state in the same place."""
        links = (directory / _POLICY_LINK for directory in self.state_root.glob("*"))
        found = {Project(link.readlink(), self.state_root) for link in links if link.is_symlink()}
        return sorted(project for project in found if project.directory.is_dir())


def read_if_present(path: Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None


def version_of(path: Path) -> tuple[int, int, int] | None:
    """A value that changes with each `replace_file`. Cheaper to get than the content."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def identity_of(file: Path | str | int) -> FileIdentity | None:
    """Device and inode, which no other file can have for as long as this one is kept open."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def opened_directory(path: Path) -> Generator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader, or a crash, finds either the old content or the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
