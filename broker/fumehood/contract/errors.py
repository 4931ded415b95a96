"""Every way in which a call can fail, with what an agent should do about it."""

from typing import Any, Final, NamedTuple

from fumehood_common.refusal import Refusal


class ErrorCode(NamedTuple):
    when: str
    hint: str


ERRORS: Final = {
    "UNKNOWN_TOOL": ErrorCode(
        "The policy offers no such tool. `availableTools` has those that it does.",
        "Use one of availableTools.",
    ),
    "INVALID_ARGUMENTS": ErrorCode(
        "An argument is missing, unknown or out of range. `field` names the first.",
        "Correct the arguments and call again.",
    ),
    "ACCESS_DENIED": ErrorCode(
        "The policy does not allow the path, whether or not it exists.",
        "Do not try other spellings. If you need this file, ask the owner.",
    ),
    "FILE_READ_FAILED": ErrorCode(
        "The path is allowed, but missing, not a regular file, or neither text nor an image.",
        "See what is there with list_files.",
    ),
    "RATE_LIMITED": ErrorCode(
        "The tool was called too often. `retryAfterSeconds` says when it works again.",
        "If you are in a loop, stop and use the results that you have. "
        "Otherwise wait for retryAfterSeconds.",
    ),
    "INVALID_FRONT_MATTER": ErrorCode(
        "A draft's header is wrong. `line` or `field` says where. Nothing was saved.",
        "Correct the header and save again. An existing post shows the form that this site uses.",
    ),
    "SLUG_TAKEN": ErrorCode(
        "A post, or another caller's draft, has that slug or address.",
        "Choose another slug, or revise the existing post with propose_edit.",
    ),
    "CONFLICT": ErrorCode(
        "The post changed since the agent read it.",
        "Read the post again, and make your change to that text.",
    ),
    "BUILD_FAILED": ErrorCode(
        "The build did not succeed. The build result's fields are in the error too.",
        "Fix what problems names, save, and build again. "
        "get_build_result with logOffset 0 gives the whole log.",
    ),
    "NOT_FOUND": ErrorCode(
        "There is no such build, draft, post or resource.",
        "Check the name against an earlier result.",
    ),
    "NO_DATA": ErrorCode("There are no metrics yet.", "Ask the owner to put the files in place."),
    "TOO_LARGE": ErrorCode(
        "A stated limit of size or count was passed.",
        "Send or ask for less. If you cannot, tell the owner.",
    ),
    "BUSY": ErrorCode(
        "The build queue is full, or the caller has too many calls under way.",
        "Wait for your calls and builds to end, or cancel a build.",
    ),
    "SANDBOX_UNAVAILABLE": ErrorCode(
        "The engine is off, lacks an image, or cannot enforce a limit.",
        "Stop, and ask the owner to run `fumehood doctor`.",
    ),
    "DEPENDENCIES_STALE": ErrorCode(
        "The build's `prepare` step has not run for the present lock files.",
        "Stop, and ask the owner to run `fumehood setup`.",
    ),
    "POLICY_INVALID": ErrorCode(
        "The policy file is missing or has a mistake.",
        "Stop, and ask the owner to run `fumehood policy check`, then `fumehood policy approve`.",
    ),
    "POLICY_NOT_APPROVED": ErrorCode(
        "The policy grants something that the owner has not approved.",
        "Stop, and ask the owner to run `fumehood policy approve`.",
    ),
    "UNAUTHORIZED": ErrorCode(
        "Over HTTP, the bearer token is missing, unknown or revoked.",
        "Stop, and ask the owner for a token from `fumehood token add`.",
    ),
    "TOOL_EXECUTION_FAILED": ErrorCode(
        "Anything else. `auditId` names the record of the call.",
        "Try once more. If it fails again, stop and ask the owner to run `fumehood doctor`.",
    ),
}

ERROR_SCHEMA: Final = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("error", "message", "hint", "tool")},
    "required": ["error", "message", "hint", "tool"],
}


def error_object(refusal: Refusal, tool: str) -> dict[str, Any]:
    return {
        "error": refusal.code,
        "message": refusal.message,
        "hint": refusal.hint or ERRORS[refusal.code].hint,
        "tool": tool,
        **refusal.details,
    }
