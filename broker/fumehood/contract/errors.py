"""Every way in which a call can fail, with what an agent should do about it."""

from typing import Any, Final, NamedTuple

from fumehood_common.refusal import ErrorCode, Refusal


class ErrorText(NamedTuple):
    when: str
    hint: str


ERRORS: Final = {
    ErrorCode.UNKNOWN_TOOL: ErrorText(
        "The policy offers no such tool. `availableTools` has those that it does.",
        "Use one of availableTools.",
    ),
    ErrorCode.INVALID_ARGUMENTS: ErrorText(
        "An argument is missing, unknown or out of range. `field` names the first.",
        "Correct the arguments and call again.",
    ),
    ErrorCode.ACCESS_DENIED: ErrorText(
        "The policy does not allow the path, whether or not it exists.",
        "Do not try other spellings. If you need this file, ask the owner.",
    ),
    ErrorCode.FILE_READ_FAILED: ErrorText(
        "The path is allowed, but missing, not a regular file, or neither text nor an image.",
        "See what is there with list_files.",
    ),
    ErrorCode.RATE_LIMITED: ErrorText(
        "The tool was called too often. `retryAfterSeconds` says when it works again.",
        "If you are in a loop, stop and use the results that you have. "
        "Otherwise wait for retryAfterSeconds.",
    ),
    ErrorCode.INVALID_FRONT_MATTER: ErrorText(
        "A draft's header is wrong. `line` or `field` says where. Nothing was saved.",
        "Correct the header and save again. An existing post shows the form that this site uses.",
    ),
    ErrorCode.SLUG_TAKEN: ErrorText(
        "A post, or another caller's draft, has that slug or address.",
        "Choose another slug, or revise the existing post with propose_edit.",
    ),
    ErrorCode.CONFLICT: ErrorText(
        "The post changed since the agent read it.",
        "Read the post again, and make your change to that text.",
    ),
    ErrorCode.BUILD_FAILED: ErrorText(
        "The build did not succeed. The build result's fields are in the error too.",
        "Fix what problems names, save, and build again. "
        "get_build_result with logOffset 0 gives the whole log.",
    ),
    ErrorCode.NOT_FOUND: ErrorText(
        "There is no such build, draft, post or resource.",
        "Check the name against an earlier result.",
    ),
    ErrorCode.NO_DATA: ErrorText(
        "There are no metrics yet.", "Ask the owner to put the files in place."
    ),
    ErrorCode.TOO_LARGE: ErrorText(
        "A stated limit of size or count was passed.",
        "Send or ask for less. If you cannot, tell the owner.",
    ),
    ErrorCode.BUSY: ErrorText(
        "The build queue is full, or the caller has too many calls under way.",
        "Wait for your calls and builds to end, or cancel a build.",
    ),
    ErrorCode.SANDBOX_UNAVAILABLE: ErrorText(
        "The engine is off, lacks an image, or cannot enforce a limit.",
        "Stop, and ask the owner to run `fumehood doctor`.",
    ),
    ErrorCode.DEPENDENCIES_STALE: ErrorText(
        "The build's `prepare` step has not run for the present lock files.",
        "Stop, and ask the owner to run `fumehood setup`.",
    ),
    ErrorCode.POLICY_INVALID: ErrorText(
        "The policy file is missing or has a mistake.",
        "Stop, and ask the owner to run `fumehood policy check`, then `fumehood policy approve`.",
    ),
    ErrorCode.POLICY_NOT_APPROVED: ErrorText(
        "The policy grants something that the owner has not approved.",
        "Stop, and ask the owner to run `fumehood policy approve`.",
    ),
    ErrorCode.UNAUTHORIZED: ErrorText(
        "Over HTTP, the bearer token is missing, unknown or revoked.",
        "Stop, and ask the owner for a token from `fumehood token add`.",
    ),
    ErrorCode.TOOL_EXECUTION_FAILED: ErrorText(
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
