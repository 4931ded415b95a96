"""A change of policy in words, and in the files that it opens and closes."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, Final, NamedTuple

from fumehood.cli.output import safe
from fumehood.policy.compare import Change, Effect, Key, changes
from fumehood.policy.grants import Grants
from fumehood.policy.model import Section
from fumehood.policy.values import Rate, format_size
from fumehood.review import secrets
from fumehood.review.reach import READS, Reach, Surveyor

Quote = Callable[[str], str]
_EXAMPLES: Final = 5


class Line(NamedTuple):
    effect: Effect
    key: str
    line: int | None
    before: str | None
    after: str | None
    why: str


class Files(NamedTuple):
    effect: Effect
    route: str
    paths: list[str]


class Diff(NamedTuple):
    changes: list[Line]
    files: list[Files]
    left_out: list[str]

    @property
    def verdict(self) -> str:
        effects = {change.effect for change in self.changes}
        return "wider" if "wider" in effects else "narrower" if "narrower" in effects else "same"


def diff(old: Grants, new: Grants) -> Diff:
    lines = [line for change in changes(old, new) for line in _lines(change, new)]
    lines.sort(key=lambda line: (line.effect != "wider", line.line or 10**9))
    surveyor = Surveyor()
    before, after = surveyor.reach(old), surveyor.reach(new)
    files = [*_only_in(after, before, "wider"), *_only_in(before, after, "narrower")]
    return Diff(lines, files, sorted({*before.left_out, *after.left_out}))


def sentences(found: Diff, quote: Quote) -> Iterator[tuple[Effect, str]]:
    """`quote` marks all text that the policy's author, or a file's name, chose."""
    for (effect, key, line), group in groupby(found.changes, lambda change: change[:3]):
        parts, last_verb = [], None
        for _, _, _, before, after, why in group:
            verb = "adds" if before is None else "removes" if after is None else "from"
            what = " to ".join(quote(text) for text in (before, after) if text is not None)
            what, last_verb = what if verb == last_verb else f"{verb} {what}", verb
            parts.append(f"{what} ({quote(why)})" if why else what)
        yield effect, f"{quote(key)}{f' (line {line})' if line else ''}: {', '.join(parts)}"
    for effect, route, paths in found.files:
        count = f"{len(paths):,} {'more' if effect == 'wider' else 'fewer'}"
        how = f"in {quote(route)}" if route != ".".join(READS) else "readable"
        among = ", among them" if len(paths) > _EXAMPLES else ":"
        names = ", ".join(map(quote, paths[:_EXAMPLES]))
        yield effect, f"{count} file{'s' * (len(paths) > 1)} {how}{among} {names}"
    for text in found.left_out:
        yield "neutral", f"Left out: {quote(text)}"


def headline(found: Diff) -> str:
    return {
        "wider": "Wider: the new policy may grant more than the old one.",
        "narrower": "Narrower: the new policy grants less, and nothing more.",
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
        # More than one plain word could be a command, which its reviewer must see.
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


def _only_in(one: Reach, other: Reach, effect: Effect) -> Iterator[Files]:
    for key, files in one.by_route.items():
        known = other.by_route.get(key, {})
        # Those that no other route reached come first.
        ranked = sorted((r in other.files, name) for r, name in files.items() if r not in known)
        if ranked:
            yield Files(effect, ".".join(key), [name for _, name in ranked])


def _code_span(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text or not text)
    return f"{fence}{padding}{safe(text)}{padding}{fence}"
