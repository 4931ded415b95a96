"""What git ignores, worked out from the text of its ignore files. Nothing here touches a file.

Unlike a deny pattern, a line here has exactly git's meaning: letter case counts, `build/` spares a
file named `build`, and `!` undoes an earlier line. Anything stricter would keep tracked files out
of builds. Patterns are matched name by name, without backtracking, so that none can stall a call.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, lru_cache
from typing import Final, NamedTuple

GITIGNORE: Final = ".gitignore"
EXCLUDE: Final = ".git/info/exclude"
_ANY_DIRECTORIES: Final = "**"
_TOKEN: Final = re.compile(r"\\.|\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)\]|.", re.DOTALL)
_MEMBER: Final = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_NAMED_CLASSES: Final = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "xdigit": "0-9a-fA-F",
    "lower": "a-z",
    "upper": "A-Z",
    "blank": r" \t",
    "space": r" \t\n\r",
    "cntrl": r"\0-\x1f\x7f",
    "graph": "!-~",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
}
_NOTHING: Final = "(?!)"


class IgnoreFile(NamedTuple):
    directory: str
    """The real path of the directory that it speaks for, without a final slash."""
    name: str
    """`.gitignore`, or `.git/info/exclude`."""
    lines: tuple[str, ...]
    """Without comments and blank lines."""
    folds_case: bool = False
    """Whether its file system ignores letter case, as git then does."""


Snapshot = tuple[IgnoreFile, ...]
"""A site's ignore files at one moment. Of two in one directory, the later has the last word."""


def snapshot_from_json(files: Iterable[Sequence[object]]) -> Snapshot:
    loaded = (IgnoreFile._make(file) for file in files)
    return tuple(file._replace(lines=tuple(file.lines)) for file in loaded)


class Pattern(NamedTuple):
    file: IgnoreFile
    line: str
    globs: tuple[str, ...]
    """One for each name of a path below the file's directory."""

    @classmethod
    def of(cls, file: IgnoreFile, line: str) -> "Pattern":
        text = _as_bytes(line.removeprefix("!").removesuffix("/"))
        globs = [""] if "/" in text else [_ANY_DIRECTORIES, ""]
        for token in _TOKEN.findall(text.removeprefix("/")):
            if token in ("/", "\\/"):
                globs.append("")
            else:
                globs[-1] += token
        globs = [re.sub(r"^\*\*+$", _ANY_DIRECTORIES, glob) for glob in globs]
        if globs[-1] == _ANY_DIRECTORIES:
            globs.append("*")
        return cls(file, line, tuple(globs))

    @property
    def is_negated(self) -> bool:
        return self.line.startswith("!")

    def matches(self, real: str, is_directory: bool) -> bool:
        if self.line.endswith("/") and not is_directory:
            return False
        return len(self.globs) in self._globs_used(real)

    def may_match_around(self, real: str) -> bool:
        """Whether it could match this directory, one above it, or anything below it."""
        if not real.startswith(self.file.directory + "/"):
            return (self.file.directory + "/").startswith(real + "/")
        if self._globs_used(real):
            return True
        while real != self.file.directory and not self.matches(real, True):
            real = real.rpartition("/")[0]
        return real != self.file.directory

    def _globs_used(self, real: str) -> set[int]:
        """Every number of leading globs that can match the whole path."""
        used = self._past_wildcards({0})
        for name in _as_bytes(real[len(self.file.directory) + 1 :]).split("/"):
            used = self._past_wildcards(
                count + (self.globs[count] != _ANY_DIRECTORIES)
                for count in used - {len(self.globs)}
                if _matcher((self.globs[count],), self.file.folds_case).match(name)
            )
        return used

    def _past_wildcards(self, counts: Iterable[int]) -> set[int]:
        """`**` also stands for no directory at all."""
        found = set(counts)
        for count, text in enumerate(self.globs):
            if text == _ANY_DIRECTORIES and count in found:
                found.add(count + 1)
        return found


class _Rules(NamedTuple):
    """Those of one ignore file."""

    patterns: tuple[Pattern, ...]
    """The last line first."""
    last_names: re.Pattern[str]
    """Matches every name that one of them could match. Most names fail here, and cost no more."""

    @classmethod
    def of(cls, file: IgnoreFile) -> "_Rules":
        patterns = tuple(Pattern.of(file, line) for line in reversed(file.lines))
        return cls(patterns, _matcher(tuple(p.globs[-1] for p in patterns), file.folds_case))


class _Directory(NamedTuple):
    ignored_by: Pattern | None = None
    rules: tuple[_Rules, ...] = ()
    """All that apply to its entries, the strongest first."""


class GitIgnore:
    def __init__(
        self, files_of: Callable[[str], Iterable[IgnoreFile]], named: Collection[str]
    ) -> None:
        """`files_of` gives a directory's ignore files. The `named` paths are never ignored."""
        self._files_of = files_of
        self._named = named
        self._directory = lru_cache(4096)(self._enter)

    @classmethod
    def of(cls, snapshot: Snapshot, named: Collection[str]) -> "GitIgnore":
        files: dict[str, list[IgnoreFile]] = {}
        for file in snapshot:
            files.setdefault(file.directory, []).append(file)
        return cls(lambda directory: files.get(directory, ()), named)

    def pattern_for(self, real: str, is_directory: bool) -> Pattern | None:
        """The line that ignores the path or a directory above it."""
        if real in self._named or not real:
            return None
        above = self._directory(real.rpartition("/")[0])
        return above.ignored_by or _last_word(above, real, is_directory)

    def _enter(self, real: str) -> _Directory:
        above = self._directory(real.rpartition("/")[0]) if real else _Directory()
        own = _last_word(above, real, True)
        rules, ignored_by = above.rules, above.ignored_by or own
        if real in self._named:
            ignored_by = None
            # With `out/**`, naming `out/images` would be of no use if its files stayed ignored.
            if own and own.matches(f"{real}/\0", False):
                rules = tuple(
                    each._replace(patterns=tuple(p for p in each.patterns if p != own))
                    for each in rules
                )
        added = [_Rules.of(file) for file in self._files_of(real)]
        return _Directory(ignored_by, (*reversed(added), *rules))


def _last_word(directory: _Directory, real: str, is_directory: bool) -> Pattern | None:
    name = _as_bytes(real.rpartition("/")[2])
    for patterns, last_names in directory.rules:
        for pattern in patterns if last_names.match(name) else ():
            may_match = _matcher(pattern.globs[-1:], pattern.file.folds_case).match(name)
            if may_match and pattern.matches(real, is_directory):
                return None if pattern.is_negated else pattern
    return None


@cache
def _matcher(globs: tuple[str, ...], folds_case: bool) -> re.Pattern[str]:
    flags = re.ASCII | re.DOTALL | (re.IGNORECASE if folds_case else 0)
    return re.compile("|".join(map(_regex, globs)) or _NOTHING, flags)


def _regex(glob: str) -> str:
    """For one name. Between two stars the first match is as good as any, so no other is tried."""
    parts = [""]
    for token in _TOKEN.findall(glob):
        if token == "*":
            parts.append("")
        elif token in (
            "[",
            "\\",
        ):  # To git, a class or an escape that is left open matches nothing.
            return _NOTHING
        else:
            parts[-1] += _class(token) if token[0] == "[" else _single(token)
    middle = "".join(f"(?>.*?{part})" for part in parts[1:-1])
    return parts[0] + middle + (f".*{parts[-1]}" if len(parts) > 1 else "") + r"\Z"


def _single(token: str) -> str:
    return "." if token == "?" else re.escape(token[-1])


def _class(token: str) -> str:
    is_negated, members = token[1] in "!^", ""
    for name, first, last in _MEMBER.findall(token[1 + is_negated : -1]):
        if name and name not in _NAMED_CLASSES:
            return _NOTHING
        members += _NAMED_CLASSES[name] if name else rf"\x{ord(first):02x}"
        members += rf"-\x{ord(last):02x}" if last > first else ""
    return f"[{'^' * is_negated}{members}]"


def _as_bytes(text: str) -> str:
    """Git matches bytes, so its `?` stands for half of a `ç`."""
    return text if text.isascii() else os.fsencode(text).decode("latin-1")
