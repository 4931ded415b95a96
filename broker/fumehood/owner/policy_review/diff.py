"""A change of policy in words, and in the files that it opens and closes."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, Final, Literal, NamedTuple

from fumehood.core.policy.compare import Change, Effect, Key, changes
from fumehood.core.policy.grants import READS, Grants
from fumehood.core.policy.ignore_files import loosened
from fumehood.core.policy.model import Section
from fumehood.core.policy.values import Rate, format_size
from fumehood.owner.policy_review import secrets
from fumehood.owner.policy_review.history import Files, History, is_allowed
from fumehood.owner.policy_review.reach import Reach
from fumehood.owner.policy_review.versions import Version
from fumehood.owner.terminal import safe
from fumehood_common.paths import nfc

Quote = Callable[[str], str]
_EXAMPLES: Final = 5
_NAMED: Final = 50
# These only keep an empty directory in git.
_PLACEHOLDERS: Final = ("!.gitignore", "!.gitkeep", "!.keep")


class Line(NamedTuple):
    effect: Effect
    key: str
    line: int | None
    before: str | None
    after: str | None
    why: str


class Diff(NamedTuple):
    changes: list[Line]
    files: list[Files]
    left_out: list[str]

    @property
    def verdict(self) -> str:
        effects = {*(line.effect for line in self.changes), *(row.effect for row in self.files)}
        return "wider" if "wider" in effects else "narrower" if "narrower" in effects else "same"


def diff(old: Version, new: Version) -> Diff:
    found = changes(old.grants, new.grants)
    lines = [line for change in found for line in _lines(change, new.grants)]
    lines += _ignore_lines(old.grants, new)
    before, after = old.reach(), new.reach()
    files = [
        *_only_in(after, before, old.grants if old.revision or new.revision else None, "wider"),
        *_only_in(before, after, new.grants if old.revision or new.revision else None, "narrower"),
    ]
    left_out = sorted({*before.left_out, *after.left_out})
    if old.revision or new.revision:
        history = History(old, new, before, after)
        files += history.files()
        if left_out:
            why = "some could not be listed, and a file may have been moved there"
            lines.append(Line("wider", "files", None, None, "unknown files", why))
        left_out += history.not_compared()
    lines.sort(key=lambda line: (line.effect != "wider", line.line or 10**9))
    return Diff(lines, files, left_out)


def sentences(found: Diff, quote: Quote) -> Iterator[tuple[str, str]]:
    """`quote` marks all text that the policy's author, or a file's name, chose."""
    for (effect, key, line), group in groupby(found.changes, attrgetter("effect", "key", "line")):
        parts, last_verb = [], None
        for _, _, _, before, after, why in group:
            verb = "adds" if before is None else "removes" if after is None else "from"
            what = " to ".join(quote(text) for text in (before, after) if text is not None)
            what, last_verb = what if verb == last_verb else f"{verb} {what}", verb
            parts.append(f"{what} ({quote(why)})" if why else what)
        yield effect, f"{quote(key)}{f' (line {line})' if line else ''}: {', '.join(parts)}"
    for row in found.files:
        yield row.effect, files_sentence(row, quote)
    for text in found.left_out:
        yield "neutral", f"Left out: {quote(text)}"


def files_sentence(row: Files, quote: Quote) -> str:
    most = _NAMED if row.why else _EXAMPLES
    more = "" if row.why else " more" if row.effect == "wider" else " fewer"
    how = row.why or ("readable" if row.route == ".".join(READS) else f"in {quote(row.route)}")
    among = ", among them" if len(row.paths) > most else ":"
    names = ", ".join(map(quote, row.paths[:most]))
    return f"{len(row.paths):,}{more} file{'s' * (len(row.paths) > 1)} {how}{among} {names}"


def headline(found: Diff) -> str:
    if found.verdict == "same" and found.files:
        return (
            "Changed: the policy grants what it did, but `fumehood setup` would run on new files."
        )
    return {
        "wider": "Wider: the agent may get more than before.",
        "narrower": "Narrower: the agent gets less, and nothing more.",
        "same": "The same: the new policy grants what the old one did.",
    }[found.verdict]


def markdown(found: Diff) -> str:
    items = [f"- **{effect}** {text}" for effect, text in sentences(found, _code_span)]
    return "\n".join([f"### {headline(found)}", "", *items])


def shown(key: Key, value: Any) -> str | None:
    """A value much as a policy spells it."""
    if value is None or value in ({}, []):
        return None
    if key[-2:-1] == ("env",):
        # Only a single word is masked. Anything longer could be a command, which must be seen.
        is_secret = secrets.is_secret_variable(key[-1], value) and re.fullmatch(r"[\w+=.-]+", value)
        text = secrets.MASK if is_secret else value
    elif isinstance(value, list):
        text = shlex.join(value) if key[-1] == "command" else ", ".join(map(str, value))
    elif isinstance(value, str | Rate):
        text = str(value)
    elif key[-1] in ("memory", "disk", "size"):
        text = format_size(value)
    elif key[-1] in ("timeout", "idle"):
        text = f"{value:g}s" if value % 60 else f"{value / 60:g}m"
    elif key[-1] == "output" and isinstance(value, dict):
        text = "; ".join(f"{', '.join(paths)} at /{url}" for url, paths in value.items())
    else:
        text = json.dumps(value, ensure_ascii=False, default=dict)
    return secrets.masked(text)


def leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Section) or (isinstance(value, dict) and key[-1] != "output"):
        for name, below in dict(value).items():
            yield from leaves((*key, name), below)
    else:
        yield key, value


def _lines(change: Change, new: Grants) -> Iterator[Line]:
    def line(key: Key, before: str | None, after: str | None) -> Line:
        name = ".".join(key)
        place = new.rule_keys.get(f"{name}: {after}", key)
        number = None if after is None else new.lines.of(place)
        return Line(change.effect, name, number, before, after, change.why)

    _, key, before, after, _ = change
    if isinstance(before, Section) and after is None:
        yield line(key, "the section", None)
    elif isinstance(after, Section) and before is None:
        yield line(key, None, "the section")
        for at, value in leaves(key, after):
            # Its paths come as changes of their own, and what is off needs no mention.
            is_path = at[len(key)] in ("read", "inputs", "pagespeed", "access_logs")
            if not is_path and value is not False and (text := shown(at, value)) is not None:
                yield line(at, None, text)
    else:
        yield line(key, shown(key, before), shown(key, after))


def _ignore_lines(old: Grants, version: Version) -> list[Line]:
    """A loosened rule is wider even if no file matches it here: a checkout may have one."""
    new = version.grants
    kept = {(file.directory, file.name): file.lines for file in new.ignored[-1]}
    views = [view for key, view in new.views.items() if key in old.views]
    places = [nfc(real) for view in views for real in view.places.values()]
    lines = []
    for pattern, is_added in (row for was in old.ignored for row in loosened(was, new.ignored[-1])):
        directory = os.path.relpath(pattern.file.directory, new.root)
        is_entered = directory.startswith(".") or not new.scope.rules.denial(directory, True)
        is_gone = not version.revision and not os.path.isdir(pattern.file.directory)
        if is_gone or pattern.line in _PLACEHOLDERS:
            continue
        if is_entered and any(map(pattern.may_match_around, places)):
            before, after = (None, pattern.line) if is_added else (pattern.line, None)
            file = os.path.normpath(f"{directory}/{pattern.file.name}")
            if before in kept.get((pattern.file.directory, pattern.file.name), ()):
                before, after = None, "an exception after earlier lines"
            lines.append(Line("wider", file, None, before, after, ""))
    return list(dict.fromkeys(lines))


def _only_in(
    one: Reach, other: Reach, rules: Grants | None, effect: Literal["wider", "narrower"]
) -> Iterator[Files]:
    """The files that only `one` reaches.

    Given the other side's `rules`, files that those would allow too are left out: they were only
    added or deleted.
    """
    for key, files in one.by_route.items():
        only = files.keys() - other.by_route.get(key, {}).keys()
        # Those that no other route reached come first.
        ranked = sorted(
            (real in other.files, files[real])
            for real in only
            if not (rules and is_allowed(rules, real, key))
        )
        if ranked:
            yield Files(effect, ".".join(key), [name for _, name in ranked])


def _code_span(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text or not text)
    return f"{fence}{padding}{safe(text)}{padding}{fence}"
