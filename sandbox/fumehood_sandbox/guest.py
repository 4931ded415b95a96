"""Asks the guest code in a container, one request at a time, and distrusts the answer."""

import asyncio
from typing import Any, Final

from fumehood_common.frames import BadFrame, Frame, receive_frame
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import Container, SandboxError
from fumehood_sandbox.spec import MIB

MAX_ANSWER_BYTES: Final = 64 * MIB
_MAX_TEXT: Final = 2000
_CODES: Final = frozenset(
    {
        ErrorCode.ACCESS_DENIED,
        ErrorCode.FILE_READ_FAILED,
        ErrorCode.INVALID_ARGUMENTS,
        ErrorCode.INVALID_FRONT_MATTER,
        ErrorCode.NOT_FOUND,
        ErrorCode.NO_DATA,
        ErrorCode.SLUG_TAKEN,
        ErrorCode.TOO_LARGE,
    }
)


class GuestFault(SandboxError):
    """The guest died or answered wrongly, and has been hung up on."""


class GuestSilent(GuestFault):
    pass


class Guest:
    def __init__(self, container: Container) -> None:
        self.container = container
        self._turn = asyncio.Lock()
        self._number = 0

    async def ask(self, request: str, seconds: float, /, body: bytes = b"", **fields: Any) -> Frame:
        """Returns the result as the frame's head. An expected failure is raised as a Refusal."""
        async with self._turn:
            self._number += 1
            head = {"request": request, "number": self._number, "fields": fields}
            try:
                async with asyncio.timeout(seconds):
                    self.container.send(Frame(head, body).encode())
                    untrusted = await receive_frame(
                        self.container.stdout.readexactly, MAX_ANSWER_BYTES
                    )
                return self._unwrap(untrusted)
            except Refusal:
                raise
            except BaseException as error:
                # Whatever came of it, the stream can no longer be trusted to be in step.
                self.container.hang_up()
                if isinstance(error, TimeoutError):
                    raise GuestSilent(f"no answer to {request} in {seconds:g} s") from error
                if isinstance(error, BadFrame | EOFError):
                    last_words = self.container.untrusted_stderr
                    raise GuestFault(f"{request} failed: {error}; {last_words!r}") from error
                raise

    def _unwrap(self, untrusted: Frame) -> Frame:
        match untrusted.head:
            case {"number": self._number, "result": dict(result)}:
                return Frame(result, untrusted.body)
            case {
                "number": self._number,
                "error": str(code),
                "message": str(message),
                "hint": str() | None as hint,
                "details": dict(details),
            } if code in _CODES:
                known = {
                    name: value[:_MAX_TEXT] if isinstance(value, str) else value
                    for name, value in details.items()
                    if (name, type(value)) in (("line", int), ("field", str))
                }
                raise Refusal(
                    ErrorCode(code), message[:_MAX_TEXT], hint and hint[:_MAX_TEXT], **known
                )
        raise BadFrame("the answer is of no known form")
