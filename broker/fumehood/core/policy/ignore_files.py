"""Finds and reads the files in which git is told what to ignore. Git itself is never run."""

import errno
import json
import os
import re
import stat
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from fumehood.core.policy.parse import InvalidPolicy, Mistake
from fumehood_common.gitignore import EXCLUDE, GITIGNORE, GitIgnore, IgnoreFile, Pattern, Snapshot
from fumehood_common.paths import is_within, join, nfc
from fumehood_common.rules import PathRules
from fumehood_common.tree import OPEN_FILE

MAX_BYTES: Final = 256 * 1024
MAX_LINE: Final = 1024


class Scope(NamedTuple):
    """Where a policy's ignore files can be."""

    places: Mapping[str, str]
    """The allowed paths, and where they really are."""
    named: Collection[str]
    """The real paths of all that the policy spells out."""
    top: str
    """Outside a repository, no ignore file above this directory counts."""
    rules: PathRules
    """No ignore file is looked for in a directory that these deny."""


class IgnoreFiles:
    """The ignore files on the disk now, with the earlier ones that are still in force."""

    def __init__(self, earlier: Iterable[Snapshot] = (), search: bool = True) -> None:
        """Without `search`, only the directories above the named paths are looked at, and those
        that had a file before. A container that meets any other says so.
        """
        self._earlier = list(earlier)
        self._search = search
        self._found: dict[str, list[IgnoreFile]] = {}
        self._seen: set[str] = set()
        self._stamps: dict[str, object] = {}

    def snapshots(self, scope: Scope) -> list[Snapshot]:
        """The present one comes last. An earlier one is dropped once the present one covers it."""
        for real in scope.named:
            for directory in _up_to_the_top(real, scope.top):
                self._look_in(directory, is_watched=True)
        for file in self._earlier[-1] if self._earlier else ():
            if any(is_within(file.directory, nfc(real)) for real in scope.places.values()):
                self._look_in(file.directory, is_watched=False)
                self._look_in(unicodedata.normalize("NFD", file.directory), is_watched=False)
        if self._search:
            self._search_below(scope)
        present = tuple(sorted({file for files in self._found.values() for file in files}))
        return [*(old for old in self._earlier if any(loosened(old, present))), present]

    def are_current(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())

    def directories_in(self, real: str) -> Iterable[str]:
        with suppress(OSError), os.scandir(real) as listing:  # A container cannot list it either.
            return [entry.name for entry in listing if entry.is_dir(follow_symlinks=False)]
        return []

    def content_of(self, path: str, name: str) -> bytes | None:
        # Git follows a link to its own exclude file, and none to a .gitignore.
        return _read(os.path.realpath(path) if name == EXCLUDE and os.path.islink(path) else path)

    def _search_below(self, scope: Scope) -> None:
        git = GitIgnore(lambda real: self._found.get(real, ()), set(map(nfc, scope.named)))
        on_the_way = {above for real in scope.named for above in _up_to_the_top(real, scope.top)}
        pending = list(scope.places.items())
        while pending:
            path, real = pending.pop()
            self._look_in(real, is_watched=False)
            below = ((join(path, name), f"{real}/{name}") for name in self.directories_in(real))
            pending += [
                (path, real)
                for path, real in below
                if not scope.rules.denial(path, True)
                and (real in on_the_way or not git.pattern_for(nfc(real), True))
            ]

    def _look_in(self, directory: str, is_watched: bool) -> None:
        """In a watched directory, the coming of a file is noticed as well as its change."""
        if directory in self._seen:
            return
        self._seen.add(directory)
        is_watched = is_watched and not os.path.isfile(directory)
        for name in (EXCLUDE, GITIGNORE):
            path = (name == EXCLUDE and _exclude_file(directory)) or f"{directory}/{name}"
            if (stamp := _stamp(path)) or is_watched:
                self._stamps[path] = stamp
            data = self.content_of(path, name)
            # A repository is noted even without the file, so that containers know it was seen.
            if data is not None or (name == EXCLUDE and os.path.lexists(f"{directory}/.git")):
                self._stamps[path] = stamp
                file = parse(directory, name, data or b"", _folds_case(path))
                self._found.setdefault(file.directory, []).append(file)


def parse(directory: str, name: str, data: bytes, folds_case: bool = False) -> IgnoreFile:
    # A byte that is not text stands for any byte, so that the line still hides its file.
    text = data.decode(json.detect_encoding(data), "replace").replace("\ufffd", "?")
    lines = [_without_final_spaces(line) for line in re.split(r"\r\n?|\n", nfc(text))]
    lines = [line for line in lines if line.strip("!/") and not line.startswith("#")]
    if len(data) > MAX_BYTES or any(len(line) > MAX_LINE for line in lines):
        raise _unusable(name, f"is over {MAX_BYTES} bytes, or has a pattern over {MAX_LINE}")
    return IgnoreFile(nfc(directory), name, tuple(lines), folds_case)


def loosened(old: Snapshot, new: Snapshot) -> Iterator[tuple[Pattern, bool]]:
    """The lines by which `new` may ignore less than `old`, and whether each was added.

    It surely ignores no less if only `!` lines have gone, and only other lines have come.
    """
    before, after = ({(f.directory, f.name): f for f in files} for files in (old, new))
    for key in before | after:
        was, now = (files.get(key) or IgnoreFile(*key, lines=()) for files in (before, after))
        if was.lines != now.lines:
            may_undo = any(file.lines and is_within(now.directory, file.directory) for file in old)
            yield from _changed_lines(was, now, may_undo)


def _changed_lines(was: IgnoreFile, now: IgnoreFile, may_undo: bool) -> list[tuple[Pattern, bool]]:
    """Among lines of one kind the order is of no account, so each is known by the `!` lines
    that follow it and could undo it.
    """
    had, has = _with_later_exceptions(was), _with_later_exceptions(now)
    exceptions = {line for line in was.lines if line.startswith("!")}
    added = [line for line in now.lines if line.startswith("!") and line not in exceptions]
    gone = [
        line for line, later in had.items() if line not in has or (has[line] & exceptions) - later
    ]
    return [
        *((Pattern.of(was, line), False) for line in gone),
        *((Pattern.of(now, line), True) for line in added if may_undo),
    ]


def _with_later_exceptions(file: IgnoreFile) -> dict[str, frozenset[str]]:
    later: frozenset[str] = frozenset()
    found: dict[str, frozenset[str]] = {}
    for line in reversed(file.lines):
        if line.startswith("!"):
            later |= {line}
        else:
            found.setdefault(line, later)
    return found


def _without_final_spaces(line: str) -> str:
    bare = line.rstrip(" ")
    is_escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return line[: len(bare) + is_escaped]


def _up_to_the_top(real: str, top: str) -> list[str]:
    """The path and the directories above it, to the top of its repository."""
    directories = [real, *map(str, Path(real).parents[:-1])]
    # The outermost, since a theme that is a submodule lies in the site's repository too.
    last = max(
        (n for n, path in enumerate(directories) if path == top or _is_repository(path, top)),
        default=0,
    )
    return directories[: last + 1]


def _is_repository(directory: str, top: str) -> bool:
    """A repository above the site's own, such as one for the home directory, does not count."""
    if not os.path.lexists(f"{directory}/.git"):
        return False
    between = (path for path in (Path(top), *Path(top).parents) if is_within(str(path), directory))
    return not any(str(path) != directory and (path / ".git").exists() for path in between)


def _exclude_file(directory: str) -> str | None:
    """In a linked work tree or a submodule, `.git` is a file that names the real directory."""
    if not os.path.isfile(f"{directory}/.git") or not (pointer := _read(f"{directory}/.git")):
        return None
    git = os.path.join(directory, os.fsdecode(pointer).removeprefix("gitdir:").strip())
    if "\0" not in git and (shared := _read(f"{git}/commondir")):
        git = os.path.join(git, os.fsdecode(shared).strip())
    return None if "\0" in git else f"{git}/info/exclude"


def _read(path: str) -> bytes | None:
    """None unless it is a regular file."""
    try:
        with open(os.open(path, OPEN_FILE), "rb") as file:
            is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return file.read(MAX_BYTES + 1) if is_regular else None
    except OSError as error:
        # In a directory that cannot be entered, a container can read nothing either.
        if error.errno in (errno.ELOOP, errno.EISDIR, errno.ENXIO) or not _stamp(path):
            return None
        raise _unusable(os.path.basename(path), f"cannot be read ({error.strerror})") from error


def _folds_case(path: str) -> bool:
    """Git asks the file system in the same way when it makes a repository."""
    directory, name = os.path.split(path)
    return bool(stamp := _stamp(path)) and stamp == _stamp(f"{directory}/{name.upper()}")


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _unusable(name: str, fault: str) -> InvalidPolicy:
    message = f"one of git's ignore files, {name}, {fault}; mend it, as it decides what is in reach"
    return InvalidPolicy(Mistake(None, None, message))
