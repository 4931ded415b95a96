"""Whether a policy grants a request, and by which rule. Pure: it touches no file or clock."""

from typing import Final, NamedTuple

from fumehood.contract import builds, files, posts
from fumehood.contract.model import Arguments
from fumehood.contract.operations import OPERATIONS, Operation
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.model import Policy
from fumehood.core.policy.values import Rate
from fumehood_common.paths import normalize
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.rules import DEFAULT_DENY, Verdict

_PER_MINUTE: Final = {"read": 120, "write": 10}
# A draft's date comes from its header, so its path is judged again once that is known.
_ANY_DAY: Final = "0000-00-00"


class Decision(NamedTuple):
    rule: str
    refusal: Refusal | None = None


def offered(policy: Policy) -> list[Operation]:
    return [operation for operation in OPERATIONS.values() if policy.has(operation.section)]


def rate_of(policy: Policy | None, operation: Operation | None) -> Rate:
    """With no operation, it is the one rate that all calls of unknown tools share."""
    limits = policy.limits if policy else {}
    if operation is None:
        return limits.get("default") or Rate(_PER_MINUTE["read"], 60)
    built_in = Rate(operation.per_minute or _PER_MINUTE[operation.kind], 60)
    return limits.get(operation.name) or limits.get("default") or built_in


def decide(grants: Grants, operation: Operation, arguments: Arguments) -> Decision:
    policy = grants.policy
    if not policy.has(operation.section):
        return Decision(DEFAULT_DENY, unknown_tool(policy, operation.name))
    locale = getattr(arguments, "locale", None)
    if policy.posts and locale is not None and locale not in policy.posts.locales:
        return Decision("posts.locales", _not_one_of("locale", list(policy.posts.locales)))
    match arguments:
        case files.ReadFileArguments() | posts.ProposeEditArguments():
            return decide_path(grants, arguments.path)
        case files.ListFilesArguments() if normalize(arguments.path or "") != "":
            return decide_path(grants, arguments.path or "", as_directory=True)
        case posts.SaveDraftArguments() if policy.posts:
            path = policy.posts.path(arguments.locale, arguments.slug, _ANY_DAY)
            decision = decide_path(grants, path)
            return decision if decision.refusal else Decision(f"posts.locales.{arguments.locale}")
        case builds.TriggerArguments():
            name = policy.default_build if arguments.build is None else arguments.build
            if name not in policy.builds:
                return Decision(DEFAULT_DENY, _not_one_of("build", list(policy.builds)))
            return Decision(f"builds.{name}")
    return Decision(operation.section)


def decide_path(grants: Grants, path: str, as_directory: bool = False) -> Decision:
    normal, judge = normalize(path), grants.reads.rules.judge
    verdict = Verdict(False, DEFAULT_DENY) if normal is None else judge(normal, as_directory)
    return Decision(verdict.rule, None if verdict.allowed else access_denied(grants))


def access_denied(grants: Grants) -> Refusal:
    """The refusal is the same for every path, so that it tells nothing about any of them."""
    rules = grants.reads.rules
    readable = [path or "." for path in rules.allow if not rules.denial(path)]
    message = (
        f"The policy does not allow that path. Readable: {', '.join(readable) or 'nothing'}; "
        "secret, denied and git-ignored files there are not."
    )
    return Refusal(ErrorCode.ACCESS_DENIED, message, readable=readable)


def unknown_tool(policy: Policy, name: str) -> Refusal:
    tools = [operation.name for operation in offered(policy)]
    message = f"There is no tool named {name!r}."
    return Refusal(ErrorCode.UNKNOWN_TOOL, message, availableTools=tools)


def _not_one_of(field: str, allowed: list[str]) -> Refusal:
    message = f"{field}: must be one of {', '.join(allowed)}."
    return Refusal(ErrorCode.INVALID_ARGUMENTS, message, field=field)
