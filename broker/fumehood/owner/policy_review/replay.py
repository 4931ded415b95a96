"""Puts recorded calls to another policy, through the gate's own steps."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from typing import Any, Final

from fumehood.contract.operations import OPERATIONS
from fumehood.core.policy.decide import decide, decide_path, offered, rate_of
from fumehood.core.policy.grants import Grants
from fumehood.core.state.audit import COUNTED, OWNER, Record
from fumehood.core.state.buckets import take_token
from fumehood.core.state.database import Database
from fumehood.owner.policy_review.reach import rule_line
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.rules import DEFAULT_DENY

ALLOWED: Final = "allowed"
_MAX_DIFFERENCES: Final = 500
_COLUMNS: Final = ("tool", "subject", "before", "after", "rule")
# Long values are recorded as a hash, but no decision looks at these.
_FREE_TEXT: Final = ("content", "note")
_UNDECIDED: Final = {
    COUNTED: "they were only counted, during a flood",
    ErrorCode.POLICY_INVALID: "no policy was in force",
    ErrorCode.POLICY_NOT_APPROVED: "no policy was in force",
    ErrorCode.UNAUTHORIZED: "the caller was unknown",
}
_REFUSALS: Final = (ErrorCode.ACCESS_DENIED, ErrorCode.UNKNOWN_TOOL, ErrorCode.RATE_LIMITED)


class _CannotJudge(Exception):
    pass


def replay(grants: Grants, records: Iterable[Record]) -> dict[str, Any]:
    differences: dict[tuple[str, ...], dict[str, Any]] = {}
    unjudged: Counter[str] = Counter()
    used: set[str] = set()
    judged = different = 0
    with closing(sqlite3.connect(":memory:", factory=Database)) as buckets:
        buckets.execute("CREATE TABLE buckets (caller, tool, used, time, UNIQUE (caller, tool))")
        for record in (record for record in records if record["caller"] != OWNER):
            try:
                before, (after, rule) = _then(record), _now(grants, record, buckets)
            except _CannotJudge as why:
                calls = record["result"]["count"] if record["outcome"] == COUNTED else 1
                unjudged[str(why)] += calls
                continue
            judged += 1
            if after == ALLOWED:
                used |= {rule, record["tool"]}
            if (before == ALLOWED) != (after == ALLOWED):
                different += 1
                named = (record["arguments"].get(name) for name in ("path", "build", "locale"))
                subject = str(next(filter(None, named), ""))
                key = (record["tool"], subject, before, after, rule)
                if key not in differences and len(differences) < _MAX_DIFFERENCES:
                    row = dict(zip(_COLUMNS, key, strict=True))
                    differences[key] = row | {"calls": 0, "firstId": record["id"]}
                if key in differences:
                    differences[key]["calls"] += 1
    return {
        "judged": judged,
        "different": different,
        "differences": list(differences.values()),
        "notJudged": [{"why": why, "calls": count} for why, count in unjudged.items()],
        "unused": _unused(grants, used),
    }


def _then(record: Record) -> str:
    outcome: str = record["outcome"]
    if outcome in _UNDECIDED:
        raise _CannotJudge(_UNDECIDED[outcome])
    rule = str(record["rule"])
    if outcome == ErrorCode.ACCESS_DENIED and rule.startswith(("files.read", "posts")):
        raise _CannotJudge("they were refused for where a link or a draft's date led at the time")
    return outcome if outcome in _REFUSALS or rule in (DEFAULT_DENY, "posts.locales") else ALLOWED


def _now(grants: Grants, record: Record, buckets: Database) -> tuple[str, str]:
    operation = OPERATIONS.get(record["tool"])
    if not operation or not grants.policy.has(operation.section):
        return ErrorCode.UNKNOWN_TOOL, DEFAULT_DENY
    rate, time = rate_of(grants.policy, operation), datetime.fromisoformat(record["time"])
    is_limited = bool(take_token(buckets, record["caller"], operation.name, rate, time.timestamp()))
    # The log does not tell which polls were free, nor the instant at which a token was taken.
    if record["policy"] == grants.sha256 or operation.name == "get_build_result":
        is_limited = record["outcome"] == ErrorCode.RATE_LIMITED
    if is_limited:
        return ErrorCode.RATE_LIMITED, f"limits.{operation.name}"
    arguments = dict(record["arguments"])
    for name, value in arguments.items():
        if isinstance(value, dict) and value.keys() == {"size", "sha256"}:
            if name not in _FREE_TEXT:
                raise _CannotJudge("an argument was too long to be recorded")
            arguments[name] = "text"
    try:
        rule, refusal = decide(grants, operation, operation.validate(arguments))
    except Refusal as invalid:
        return invalid.code, DEFAULT_DENY
    if not refusal and record["outcome"] == ErrorCode.TOO_LARGE and record["rule"] == DEFAULT_DENY:
        raise _CannotJudge("the request was too large to be read")
    return refusal.code if refusal else ALLOWED, rule


def _unused(grants: Grants, used: set[str]) -> list[dict[str, Any]]:
    policy, tools = grants.policy, offered(grants.policy)
    lines = {rule: rule_line(grants, rule) for rule in grants.reads.rules.allow.values()}
    keys: list[tuple[str, ...]] = [("builds", name) for name in policy.builds]
    if policy.posts:
        keys += [("posts", "locales", locale) for locale in policy.posts.locales]
        if any(tool.section == "posts" and tool.name in used for tool in tools):
            directories = map(policy.posts.directory, policy.posts.locales)
            used = used | {decide_path(grants, path, True).rule for path in directories}
    lines |= {".".join(key): grants.lines.of(key) for key in keys}
    lines |= {tool.name: grants.lines.of(tool.section.split(".")) for tool in tools}
    return [{"grant": grant, "line": line} for grant, line in lines.items() if grant not in used]
