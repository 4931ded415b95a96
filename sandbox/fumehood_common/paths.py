"""Which site paths a set of rules permits. Pure: nothing here touches a file."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple

DEFAULT_DENY: Final = "default-deny"
_FLAGS: Final = re.IGNORECASE | re.DOTALL
_UP_TO_A_DOT: Final = r"^[^/]*\."


def normalize(path: str) -> str | None:
    """The path relative to the root, which is "", or None if it climbs out of the root."""
    normal = posixpath.normpath(path.lstrip("/"))
    if normal == ".." or normal.startswith("../"):
        return None
    return "" if normal == "." else normal


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory and name else directory or name


def is_within(path: str, directory: str) -> bool:
    return not directory or path == directory or path.startswith(directory + "/")


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    """One spelling for all letter cases and Unicode forms, the four Turkish i's included."""
    folded = unicodedata.normalize("NFD", text).casefold()
    return nfc(folded.replace("i\u0307", "i").replace("ı", "i"))


class Deny(NamedTuple):
    rule: str
    regex: str
    any_depth: bool
    """Whether the regex is for one name, wherever it is, or for a path from the root."""


class Verdict(NamedTuple):
    allowed: bool
    rule: str


class PathRules:
    """Deny rules win, and what no rule allows is denied. Takes normalized paths."""

    def __init__(
        self,
        allow: Mapping[str, str],
        deny: Iterable[Deny],
        links: Mapping[str, str] | None = None,
        remember: int = 1024,
    ) -> None:
        """`allow` maps paths to rule names; `links` maps those that are links to their targets."""
        self.allow = {nfc(path): rule for path, rule in allow.items()}
        self.deny = [Deny(*rule) for rule in deny]
        self.links = {nfc(path): target for path, target in (links or {}).items()}
        self._any_name = _either(rule.regex for rule in self.deny if rule.any_depth)
        self._any_path = _either(rule.regex for rule in self.deny if not rule.any_depth)
        self._denied_as_spelled = lru_cache(remember)(self._find_denial)
        self._denied_directory = lru_cache(1024)(self._match_each)

    def to_json(self) -> dict[str, Any]:
        return {"allow": self.allow, "deny": self.deny, "links": self.links}

    def judge(self, path: str) -> Verdict:
        path = nfc(path)
        if rule := self.denial(path):
            return Verdict(False, rule)
        for allowed, rule in self.allow.items():
            if is_within(path, allowed):
                return Verdict(True, rule)
        return Verdict(False, DEFAULT_DENY)

    def judge_directory(self, path: str) -> Verdict:
        """Like `judge`, but also allows the directories on the way to an allowed path."""
        verdict = self.judge(path)
        if verdict.rule == DEFAULT_DENY:
            for allowed, rule in self.allow.items():
                if is_within(allowed, nfc(path)) and not self.denial(allowed):
                    return Verdict(True, rule)
        return verdict

    def denial(self, path: str) -> str | None:
        """The deny rule that covers the path or a directory above it."""
        if rule := self._denied_as_spelled(path):
            return rule
        for link, target in self.links.items():
            if is_within(nfc(path), link):
                real = join(target, nfc(path).removeprefix(link).lstrip("/"))
                if rule := self._denied_as_spelled(real):
                    return rule
        return None

    def _find_denial(self, path: str) -> str | None:
        for spelling in (path,) if path.isascii() else (nfc(path), fold(path)):
            directory, _, name = spelling.rpartition("/")
            if rule := self._denied_directory(directory) or self._match(name, spelling):
                return rule
        return None

    def _match_each(self, directory: str) -> str | None:
        above = ""
        for name in directory.split("/"):
            above = join(above, name)
            if rule := self._match(name, above):
                return rule
        return None

    def _match(self, name: str, path: str) -> str | None:
        # Whether a path is a directory is itself a secret, so each is tried as one.
        name, path = name + "/", path + "/"
        if path == "/" or not (self._any_name.match(name) or self._any_path.match(path)):
            return None
        return next(
            deny.rule
            for deny in self.deny
            if re.match(deny.regex, name if deny.any_depth else path, _FLAGS)
        )


def _either(regexes: Iterable[str]) -> re.Pattern[str]:
    # Patterns such as *.pem share one search for the dot, which halves the time for a name.
    extensions, others = ["(?!)"], []
    for regex in regexes:
        if regex.startswith(_UP_TO_A_DOT) and "|^" not in regex:
            extensions.append(regex.removeprefix(_UP_TO_A_DOT))
        else:
            others.append(f"(?:{regex})")
    return re.compile("|".join([*others, f"{_UP_TO_A_DOT}(?:{'|'.join(extensions)})"]), _FLAGS)
