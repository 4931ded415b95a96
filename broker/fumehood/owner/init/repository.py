"""All of `init`'s reads of a repository, and which of its paths a policy may name."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from fumehood.core.policy.ignore_files import IgnoreFiles, Scope
from fumehood.core.policy.patterns import built_in_deny, compile_deny
from fumehood.core.policy.values import POST_EXTENSIONS
from fumehood.owner.init.generator import Probe, Setting
from fumehood_common.gitignore import GitIgnore
from fumehood_common.paths import join, nfc
from fumehood_common.rules import PathRules

_MAX_FILE_BYTES: Final = 256 * 1024
_MAX_PROBED_FILES: Final = 2000
# Such a name is not `..`, and cannot be read as a command's option, a glob or a post pattern.
_PLAIN_NAME: Final = re.compile(r"\.?[\w@][\w .@+,()-]{0,200}(?<! )")
_NEVER: Final = PathRules({}, [*built_in_deny(), compile_deny("", "node_modules")])


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.links: set[str] = set()
        """Paths that were wanted, and passed over because they lead elsewhere."""

    def may_name(self, path: str) -> bool:
        if len(path) > 500 or not all(map(_PLAIN_NAME.fullmatch, path.split("/"))):
            return False
        if _NEVER.denial(path):
            return False
        # A link could lead out of the root, or to the root itself, under a harmless name.
        if os.path.realpath(self.root / path) != str(self.root / path):
            if os.path.lexists(self.root / path):
                self.links.add(path)
            return False
        return True

    def find(self, globs: Iterable[str]) -> list[str]:
        found = (file for glob in globs for file in sorted(self.root.glob(glob)))
        return self.existing(file.relative_to(self.root).as_posix() for file in found)

    def find_unignored(self, globs: list[str]) -> list[str]:
        """Like `find`, but a path that git ignores is left out unless a glob names it exactly."""
        return [path for path in self.find(globs) if path in globs or not self.is_ignored(path)]

    def is_ignored(self, path: str) -> bool:
        real = str(self.root / path)
        (present,) = IgnoreFiles(search=False).snapshots(Scope({}, [real], str(self.root), _NEVER))
        return bool(GitIgnore.of(present, ()).pattern_for(nfc(real), os.path.isdir(real)))

    def existing(self, paths: Iterable[str]) -> list[str]:
        return [p for p in dict.fromkeys(paths) if self.may_name(p) and (self.root / p).exists()]

    def directories_in(self, directory: str) -> list[str]:
        _, names, _ = next(os.walk(self.root / directory), ("", list[str](), ""))
        return [name for name in sorted(names) if name[0] != "." and name != "node_modules"]

    def posts_in(self, directory: str) -> list[str]:
        if not self.may_name(directory):
            return []
        return [
            join(os.path.relpath(above, self.root), name)
            for above, _, names in os.walk(self.root / directory)
            for name in names
            if name.lower().endswith(POST_EXTENSIONS)
            and name.lower().partition(".")[0] not in ("", "_index", "readme")
        ]

    def matches(self, *probes: Probe) -> Iterator[tuple[str, re.Match[str]]]:
        for probe in probes:
            for path in self.find(probe.files)[:_MAX_PROBED_FILES]:
                for match in re.finditer(probe.text, self._text(path), re.MULTILINE):
                    yield path, match

    def first_file(self, *probes: Probe) -> str | None:
        return next((path for path, _ in self.matches(*probes)), None)

    def paths_named(self, *probes: Probe) -> list[str]:
        named = (self.configured(match["value"]) for _, match in self.matches(*probes))
        return [path for path in named if path]

    def setting(self, setting: Setting) -> str:
        return next(iter(self.paths_named(*setting.named_by)), setting.default)

    def configured(self, untrusted_path: str) -> str | None:
        """A path from the site's configuration, or None if it is hidden or may not be named."""
        path = posixpath.normpath(untrusted_path.strip())
        return path if "/." not in f"/{path}" and self.may_name(path) else None

    def _text(self, path: str) -> str:
        if not (self.root / path).is_file():
            return ""
        with open(self.root / path, "rb") as file:
            text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
        return re.sub(r"(?m)^[ \t]*+(?:#|//).*", "", text.replace("\r\n", "\n"))
