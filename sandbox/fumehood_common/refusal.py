"""An expected failure, in words that an agent may see."""

from enum import StrEnum
from typing import Any


class ErrorCode(StrEnum):
    """`fumehood/contract/errors.py` says when each is given."""

    UNKNOWN_TOOL = "UNKNOWN_TOOL"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    ACCESS_DENIED = "ACCESS_DENIED"
    FILE_READ_FAILED = "FILE_READ_FAILED"
    RATE_LIMITED = "RATE_LIMITED"
    INVALID_FRONT_MATTER = "INVALID_FRONT_MATTER"
    SLUG_TAKEN = "SLUG_TAKEN"
    CONFLICT = "CONFLICT"
    BUILD_FAILED = "BUILD_FAILED"
    NOT_FOUND = "NOT_FOUND"
    NO_DATA = "NO_DATA"
    TOO_LARGE = "TOO_LARGE"
    BUSY = "BUSY"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"
    DEPENDENCIES_STALE = "DEPENDENCIES_STALE"
    POLICY_INVALID = "POLICY_INVALID"
    POLICY_NOT_APPROVED = "POLICY_NOT_APPROVED"
    UNAUTHORIZED = "UNAUTHORIZED"
    TOOL_EXECUTION_FAILED = "TOOL_EXECUTION_FAILED"


class Refusal(Exception):
    """`details` become fields of the error."""

    def __init__(
        self, code: ErrorCode, message: str, hint: str | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details
