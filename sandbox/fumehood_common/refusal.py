"""An expected failure, in words that an agent may see."""

from typing import Any


class Refusal(Exception):
    """`code` is one of the contract's error codes; `details` become fields of the error."""

    def __init__(self, code: str, message: str, hint: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details
