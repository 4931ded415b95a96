"""How one policy differs from another. What is not proved narrower is wider.

A policy without a wider change takes effect unapproved, so each rule here is a security claim.
"""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Final, Literal, NamedTuple

from fumehood.core.policy.decide import offered, rate_of
from fumehood.core.policy.grants import Grants, View
from fumehood.core.policy.model import Build, Policy, Section
from fumehood.core.policy.routes import names_of
from fumehood_common.paths import fold, is_within, moved
from fumehood_common.rules import Cause, Denial, Deny, PathRules

Key = tuple[str, ...]
Effect = Literal["wider", "narrower", "neutral"]


class Change(NamedTuple):
    effect: Effect
    key: Key
    before: Any
    after: Any
    why: str = ""


Rule = Callable[[Key, Any, Any], Iterator[Change]]


def changes(old: Grants, new: Grants) -> list[Change]:
    found = [*_fields((), old.policy, new.policy), *_tools(old.policy, new.policy)]
    if old.root != new.root:
        found.append(Change("wider", ("root",), old.root, new.root))
    # What is narrower is found by asking the same question with the two policies swapped.
    found += _gains(old, new)
    widened = [(change.key, change.after) for change in found]
    for _, key, after, before, _ in _gains(new, old):
        if (key, before) not in widened:
            found.append(Change("narrower", key, before, after))
    return [change for index, change in enumerate(found) if change not in found[:index]]


def denials_undone(old: Grants, new: Grants) -> list[Change]:
    """The changes that bring back something which a deny or ignore rule of `old` kept out."""
    lifted = _new_entry_is_wider(("files", "not_secret"), old.not_secret, new.not_secret)
    wider = [change for change in lifted if change.effect == "wider"]
    return [*wider, *_patterns_dropped(old, new), *_hidden_paths_named(old, new)]


def _any_change(key: Key, old: Any, new: Any) -> Iterator[Change]:
    yield Change("wider", key, old, new)


def _more_is_wider(key: Key, old: Any, new: Any) -> Iterator[Change]:
    yield Change("wider" if new > old else "narrower", key, old, new)


def _judged_by_effect(key: Key, old: Any, new: Any) -> Iterator[Change]:
    """Many spellings mean the same, so `changes` compares what these keys resolve to."""
    yield from ()


def _new_entry_is_wider(key: Key, old: list[str], new: list[str]) -> Iterator[Change]:
    yield from (Change("wider", key, None, path) for path in new if path not in old)
    yield from (Change("narrower", key, path, None) for path in old if path not in new)


def _lost_entry_is_wider(key: Key, old: list[str], new: list[str]) -> Iterator[Change]:
    """An assertion grants nothing, but without it a later edit could."""
    yield from (Change("wider", key, path, None) for path in old if path not in new)
    yield from (Change("neutral", key, None, path) for path in new if path not in old)


def _acknowledgement(key: Key, old: str | None, new: str | None) -> Iterator[Change]:
    yield Change("neutral" if old else "wider", key, old, new)


def _accept(key: Key, old: str, new: str) -> Iterator[Change]:
    yield Change("narrower" if new == "owner" else "wider", key, old, new)


def _optional(rule: Rule) -> Rule:
    def judge(key: Key, old: Any, new: Any) -> Iterator[Change]:
        if old and new:
            yield from rule(key, old, new)
        else:
            yield Change("wider" if new else "narrower", key, old, new)

    return judge


def _each(rule: Rule) -> Rule:
    def judge(key: Key, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
        for name in old | new:
            if old.get(name) != new.get(name):
                yield from rule((*key, name), old.get(name), new.get(name))

    return judge


def _fields(key: Key, old: Section, new: Section) -> Iterator[Change]:
    for name in type(new).model_fields:
        parts = ("builds", "*", *key[2:]) if key[:1] == ("builds",) else key
        shape = ".".join((*parts, name))
        read_as = "output_directories" if isinstance(new, Build) and name == "output" else name
        before, after = getattr(old, read_as), getattr(new, read_as)
        if before != after:
            yield from RULES.get(shape, _any_change)((*key, name), before, after)


_KEYS_BY_RULE: Final[dict[Rule, str]] = {
    _fields: "review previews sandbox expect",
    _optional(_fields): "files posts metrics builds.*.prepare",
    _each(_optional(_fields)): "builds",
    _each(_optional(_any_change)): "posts.locales",
    _optional(_any_change): "builds.*.output",
    _accept: "posts.accept",
    _new_entry_is_wider: "files.not_secret",
    _lost_entry_is_wider: "expect.allow expect.deny",
    _each(_acknowledgement): "acknowledged",
    _judged_by_effect: """root limits files.read files.deny metrics.pagespeed metrics.access_logs
        builds.*.inputs""",
    _more_is_wider: """review.webhook previews.keep previews.size sandbox.idle builds.*.timeout
        builds.*.memory builds.*.disk builds.*.processes builds.*.cpus builds.*.prepare.timeout
        builds.*.prepare.memory""",
    # Even the removal of one of these is wider: it changes what a program does or shows.
    _each(_any_change): "builds.*.env builds.*.stand_ins builds.*.prepare.env",
    _any_change: """version posts.draft_flag metrics.log_format sandbox.runtime builds.*.image
        builds.*.command builds.*.clear_draft_flag builds.*.prepare.command builds.*.prepare.inputs
        builds.*.prepare.keep""",
}
RULES: Final = {key: rule for rule, keys in _KEYS_BY_RULE.items() for key in keys.split()}


def _tools(old: Policy, new: Policy) -> Iterator[Change]:
    had, has = ([operation.name for operation in offered(policy)] for policy in (old, new))
    if added := [name for name in has if name not in had]:
        yield Change("wider", ("tools",), None, added)
    if removed := [name for name in had if name not in has]:
        yield Change("narrower", ("tools",), removed, None)
    for operation in (*offered(new), None):
        before, after = rate_of(old, operation), rate_of(new, operation)
        if before != after:
            refills_faster = after.calls * before.seconds > before.calls * after.seconds
            effect: Effect = "wider" if after.calls > before.calls or refills_faster else "narrower"
            name = operation.name if operation else "default"
            yield Change(effect, ("limits", name), before, after)


def _gains(old: Grants, new: Grants) -> Iterator[Change]:
    """All that `new` may reach and `old` did not."""
    patterns = PathRules({}, _firm_denies(new))
    for key, view in new.views.items():
        former = old.views.get(key)
        for path, real in _in_effect(view):
            if not (former and _had(former, path, real)):
                is_link = real != os.path.join(new.root, path).rstrip("/")
                was_named = former and former.rules.judge(path).allowed
                why = f"it leads to {real}" if is_link or was_named else ""
                yield Change("wider", key, None, path or ".", why)
        for path in former.withheld if former else ():
            if _uncovers(view, path) and not (path.isascii() and _is_firm(patterns.denial(path))):
                yield Change("wider", key, None, path or ".", "it is no longer withheld")
    if any(_in_effect(view) for view in new.views.values()):
        yield from _patterns_dropped(old, new)
    yield from _hidden_paths_named(old, new)
    for kind, view in new.metrics.items():
        for _, real in _in_effect(view):
            if not _was_summarised(old.metrics[kind], real):
                yield Change("wider", ("metrics", kind), None, os.path.relpath(real, new.root))


def _patterns_dropped(old: Grants, new: Grants) -> Iterator[Change]:
    for pattern in old.policy.files.deny if old.policy.files else ():
        if not _still_denied(pattern, new):
            yield Change("wider", ("files", "deny"), pattern, None)


def _hidden_paths_named(old: Grants, new: Grants) -> Iterator[Change]:
    """Naming a path lifts ignore rules and those for by-products, even within an allowed one."""
    for key, view in new.views.items() if set(new.named) - set(old.named) else ():
        former = old.views.get(key)
        unnamed = PathRules.from_json(view.rules.to_json() | {"named": old.named})
        for path in sorted(set(new.named) - set(old.named)):
            denial = unnamed.denial(path, True) or unnamed.denial(path)
            is_lifted = denial and denial.cause in (Cause.BY_PRODUCT, Cause.IGNORED)
            if denial and is_lifted and former and view.rules.judge(path, True).allowed:
                yield Change("wider", key, None, path, f"naming it lifts `{denial.rule}`")


def _firm_denies(grants: Grants) -> list[Deny]:
    """The deny rules to which this policy makes no exception."""
    causes = [Cause.DENIED, *([] if grants.not_secret else [Cause.ENV_FILE, Cause.SECRET_NAME])]
    return [deny for deny in grants.deny if deny.cause in causes]


def _is_firm(denial: Denial | None) -> bool:
    return bool(denial and denial.cause != Cause.BY_PRODUCT)


def _in_effect(view: View) -> list[tuple[str, str]]:
    return [(p, real) for p, real in view.places.items() if not view.rules.denial(p, True)]


def _had(view: View, path: str, real: str) -> bool:
    """Whether the view had this file under this same name, since deny patterns go by names."""
    return any(
        is_within(path, name) and moved(path, name, place) == real
        for name, place in _in_effect(view)
    )


def _was_summarised(view: View, real: str) -> bool:
    if any(real == place for _, place in _in_effect(view)):
        return True
    # A dot file is passed over unless it is named.
    is_dotted = os.path.basename(real).startswith(".")
    return not is_dotted and any(view.rules.judge(name).allowed for name in names_of(view, real))


def _uncovers(view: View, path: str) -> bool:
    if any(is_within(path, withheld) for withheld in view.withheld):
        return False
    reached = [fold(name) for name in (*view.rules.allow, *view.rules.links.values())]
    return any(is_within(fold(path), name) or is_within(name, fold(path)) for name in reached)


def _still_denied(pattern: str, new: Grants) -> bool:
    meaning = is_anchored, body = _meaning(pattern)
    if meaning in map(_meaning, new.policy.files.deny if new.policy.files else ()):
        return True
    # A pattern is also covered if the plain names that it starts with are denied.
    plain = re.match(r"([\w .-]+(/|\Z))*", body, re.ASCII)
    rules = PathRules({}, [deny for deny in _firm_denies(new) if is_anchored or deny.any_depth])
    return bool(plain and plain[0] and _is_firm(rules.denial(plain[0].rstrip("/"))))


def _meaning(pattern: str) -> tuple[bool, str]:
    """Whether a pattern is anchored at the root, and its text in one standard spelling."""
    body = pattern.removeprefix(".") if pattern.startswith("./") else pattern
    body = body.rstrip("/")
    if body.isascii() and "[" not in body:
        body = body.lower()
    if re.fullmatch(r"\*\*/[^/]+", body):
        return False, body[3:]
    return "/" in body, body.lstrip("/")
