"""Which of a site's paths the rules permit. Nothing here touches a file."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final, NamedTuple

from fumehood_common.gitignore import GitIgnore, Pattern, Snapshot, snapshot_from_json
from fumehood_common.paths import fold, is_within, join, moved, nfc

DEFAULT_DENY: Final = "default-deny"
FORMER: Final = ", as it was"
"""Marks a rule that an ignore file no longer has."""
# Where a tool's or a person's suffix may begin: a.py-e, a.yml.1, a_BACKUP_7.md, a copy.md.
_SUFFIX: Final = re.compile(r"(?<=\w)[-.,_~#](?=.)")
_INFIX: Final = re.compile(
    r"(?:_(?:BACKUP|BASE|LOCAL|REMOTE)_\d+| (?:- )?[Cc]opy(?: \d+)?| ?\(\d+\))"
)
# These endings mean source code or a sample: api.key.ts is no backup of api.key.
_NOT_A_BACKUP: Final = re.compile(
    r"\.(?:[cm]?[jt]sx?|py|go|rs|rb|mdx?|html|example|sample|template)$"
)
_USUAL_NAME: Final = re.compile(r"\.?[a-z0-9_-]++(?:\.[a-z0-9]++)?")
"""Most names have this form, which is neither a backup's nor a copy's."""
_FLAGS: Final = re.IGNORECASE | re.DOTALL
_UP_TO_A_DOT: Final = r"^[^/]*\."


class Cause(IntEnum):
    """Why a path is out of reach. Where several apply, the first is the one that counts."""

    DENIED = 0
    """By the policy's `deny`, or as `.git`, the policy or metrics. Nothing lifts it."""
    ENV_FILE = 1
    """Named `.env*`. `not_secret` lifts it."""
    BY_PRODUCT = 2
    """Left by an editor or a compiler. Naming the path anywhere in the policy lifts it."""
    IGNORED = 3
    """Git ignores it. Naming the path lifts this too."""
    SECRET_NAME = 4
    """Named like a secret. `not_secret` lifts it."""
    LINK = 5
    """A symbolic link that leads out of the allowed paths."""
    HARD_LINK = 6
    """The same file has another name, which is out of reach."""

    @property
    def leaves_a_gap(self) -> bool:
        """Whether the owner may be unaware that a build lacks the file."""
        return self >= Cause.SECRET_NAME


class Deny(NamedTuple):
    rule: str
    regex: str
    any_depth: bool
    """Whether the regex is for one name, wherever it is, or for a path from the root."""
    cause: Cause = Cause.DENIED


class Denial(NamedTuple):
    cause: Cause
    rule: str


class Verdict(NamedTuple):
    allowed: bool
    rule: str


class _Hit(NamedTuple):
    deny: Deny
    depth: int
    """How many of the path's leading names it took to match."""


class PathRules:
    """Deny rules win, and what no rule allows is denied. Takes normalized paths."""

    def __init__(
        self,
        allow: Mapping[str, str],
        deny: Iterable[Deny],
        *,
        places: Mapping[str, str] | None = None,
        root: str = "/",
        named: Iterable[str] = (),
        not_secret: Iterable[str] = (),
        ignored: Iterable[Snapshot] = (),
        remember: int = 1024,
    ) -> None:
        """`allow` maps paths to rule names, and `places` the outermost of them to real paths.

        `named` is every path that the policy spells out. A path is ignored if any of the
        `ignored` snapshots says so; the last of them is the present one.
        """
        self.allow = {nfc(path): rule for path, rule in allow.items()}
        self.deny = list(deny)
        self.places = {nfc(path): nfc(real) for path, real in (places or {}).items()}
        self.root = nfc(root)
        self.named = sorted(set(map(nfc, named)))
        self.not_secret = sorted(set(map(nfc, not_secret)))
        self.ignored = list(ignored)
        targets = {path: posixpath.relpath(to, self.root) for path, to in self.places.items()}
        self.links = {p: "" if to == "." else to for p, to in targets.items() if p not in ("", to)}
        """The allowed paths that are links, and where they lead."""
        self._named_on_host = set(filter(None, map(self.host_path, self.named)))
        self._git = [GitIgnore.of(files, self._named_on_host) for files in reversed(self.ignored)]
        self._ignore_files = {(f.directory, f.name) for files in self.ignored[-1:] for f in files}
        not_secret = [name for path in self.not_secret for name in self._names_of(path)]
        self._exceptions = {
            Cause.DENIED: [],
            Cause.ENV_FILE: not_secret,
            Cause.SECRET_NAME: not_secret,
            Cause.BY_PRODUCT: [name for path in self.named for name in self._names_of(path)],
        }
        self._any_name = _either(rule.regex for rule in self.deny if rule.any_depth)
        self._any_path = _either(rule.regex for rule in self.deny if not rule.any_depth)
        self._hits_at_or_above = lru_cache(1024)(self._find_hits_at_or_above)
        self._denies_of = lru_cache(1024)(self._find_denies_of)
        self.denial = lru_cache(remember)(self._denial)
        self.judge = lru_cache(1024)(self._judge)

    def to_json(self) -> dict[str, Any]:
        names = ("allow", "deny", "places", "root", "named", "not_secret", "ignored")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_json(cls, settings: Mapping[str, Any], remember: int = 1024) -> "PathRules":
        typed = {
            "deny": [Deny._make((*fields, Cause(cause))) for *fields, cause in settings["deny"]],
            "ignored": map(snapshot_from_json, settings["ignored"]),
        }
        return cls(**{**settings, **typed}, remember=remember)

    def _judge(self, path: str, is_directory: bool = False) -> Verdict:
        """A directory on the way to an allowed path is allowed too."""
        if denial := self.denial(path, is_directory):
            return Verdict(False, denial.rule)
        path = nfc(path)
        for allowed, rule in self.allow.items():
            if is_within(path, allowed):
                return Verdict(True, rule)
        for allowed, rule in self.allow.items() if is_directory else ():
            if is_within(allowed, path) and not self.denial(allowed, True):
                return Verdict(True, rule)
        return Verdict(False, DEFAULT_DENY)

    def host_path(self, path: str) -> str | None:
        """None unless the path is within one of the places."""
        for allowed, real in self.places.items():
            if is_within(path, allowed):
                return moved(path, allowed, real)
        return None

    def knows_ignore_file(self, directory: str, name: str) -> bool:
        """Also true for rules that pay no heed to ignore files."""
        return not self.ignored or (self.host_path(nfc(directory)), name) in self._ignore_files

    def _denial(self, path: str, is_directory: bool = False) -> Denial | None:
        """The rule that covers the path or a directory above it."""
        path = nfc(path)
        found = [
            Denial(hit.deny.cause, hit.deny.rule)
            for name in self._names_of(path)
            for spelling in ((name,) if name.isascii() else (name, fold(name)))
            for hit in self._hits(spelling)
            if not self._is_lifted(hit, name, is_directory)
        ]
        if self._git and (ignored := self._ignoring(path, is_directory)):
            found.append(ignored)
        return min(found, key=lambda denial: denial.cause) if found else None

    def _names_of(self, path: str) -> list[str]:
        """A pattern also applies to the path that an allowed link leads to."""
        if not self.links:
            return [path]
        return [path, *(moved(path, p, to) for p, to in self.links.items() if is_within(path, p))]

    def _is_lifted(self, hit: _Hit, path: str, is_directory: bool) -> bool:
        """Naming a path cancels denies that match it or its parents. Deeper ones still apply."""
        return any(
            exception
            and hit.depth <= exception.count("/") + 1
            and (is_within(path, exception) or (is_directory and is_within(exception, path)))
            for exception in self._exceptions[hit.deny.cause]
        )

    def _ignoring(self, path: str, is_directory: bool) -> Denial | None:
        if not (real := self.host_path(path)):
            return None
        for age, git in enumerate(self._git):
            if pattern := git.pattern_for(real, is_directory):
                if is_directory and any(is_within(named, real) for named in self._named_on_host):
                    return None
                return Denial(Cause.IGNORED, self._rule_of(pattern, is_former=age > 0))
        return None

    def _rule_of(self, pattern: Pattern, is_former: bool) -> str:
        file = posixpath.relpath(f"{pattern.file.directory}/{pattern.file.name}", self.root)
        return f"{file}{FORMER * is_former}: {pattern.line}"

    def _hits(self, path: str) -> tuple[_Hit, ...]:
        directory, _, name = path.rpartition("/")
        above = self._hits_at_or_above(directory)
        return (*above, *self._hits_at(directory, name)) if path else above

    def _find_hits_at_or_above(self, directory: str) -> tuple[_Hit, ...]:
        names = directory.split("/") if directory else []
        steps = (("/".join(names[:depth]), name) for depth, name in enumerate(names))
        return tuple(hit for above, name in steps for hit in self._hits_at(above, name))

    def _hits_at(self, directory: str, name: str) -> list[_Hit]:
        """What matches this name, or a name that it was made from."""
        hits = self._matching(directory, name)
        for original in _originals(name):
            for deny, depth in self._matching(directory, original):
                if deny.cause == Cause.DENIED:
                    deny = deny._replace(rule=f"made from `{deny.rule}`", cause=Cause.BY_PRODUCT)
                hits.append(_Hit(deny, depth))
        return hits

    def _matching(self, directory: str, name: str) -> list[_Hit]:
        # Every path is matched as a directory, so that a refusal does not reveal its type.
        path = join(directory, name) + "/"
        denies = self._denies_of(name + "/", True) if self._any_name.match(name + "/") else ()
        denies += self._denies_of(path, False) if self._any_path.match(path) else ()
        return [_Hit(deny, path.count("/")) for deny in denies]

    def _find_denies_of(self, text: str, any_depth: bool) -> tuple[Deny, ...]:
        of_that_kind = (deny for deny in self.deny if deny.any_depth == any_depth)
        return tuple(deny for deny in of_that_kind if re.match(deny.regex, text, _FLAGS))


def _originals(name: str) -> list[str]:
    """The names of which this could be a backup or a copy."""
    if _USUAL_NAME.fullmatch(name):
        return []
    plain = _INFIX.sub("", name)
    found = [plain] if plain and plain != name else []
    extension = plain.find(".", 1)
    if extension > 0 and _SUFFIX.search(plain, extension + 1) and not _NOT_A_BACKUP.search(plain):
        found += [plain[: cut.start()] for cut in _SUFFIX.finditer(plain, extension + 1)][:8]
    return found


def _either(regexes: Iterable[str]) -> re.Pattern[str]:
    # Patterns such as *.pem share one search for the dot, which halves the time for a name.
    extensions, others = ["(?!)"], []
    for regex in regexes:
        if regex.startswith(_UP_TO_A_DOT) and "|^" not in regex:
            extensions.append(regex.removeprefix(_UP_TO_A_DOT))
        else:
            others.append(f"(?:{regex})")
    return re.compile("|".join([*others, f"{_UP_TO_A_DOT}(?:{'|'.join(extensions)})"]), _FLAGS)
