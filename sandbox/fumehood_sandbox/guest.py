"""Asks the guest code in a container, one request at a time, and distrusts the answer."""

import asyncio
from typing import Any, Final, TypeVar

from pydantic import TypeAdapter, ValidationError

from fumehood_common.frames import BadFrame, Frame, receive_frame
from fumehood_common.messages import AnswerT, Request
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import Container, SandboxError
from fumehood_sandbox.spec import MIB

T = TypeVar("T")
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
_adapters: dict[type, TypeAdapter[Any]] = {}


class GuestFault(SandboxError):
    """The guest died or answered wrongly, and has been hung up on."""


class GuestSilent(GuestFault):
    """The guest did not answer in time."""


class SiteMoved(SandboxError):
    """Since the policy's check, a mounted path was replaced or an ignore file was added."""


def adapter(kind: type[T]) -> TypeAdapter[T]:
    """What validates, dumps and describes a message or a model. Making one is slow."""
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]


class Guest:
    def __init__(self, container: Container) -> None:
        self.container = container
        self._turn = asyncio.Lock()
        self._number = 0

    async def ask(self, request: Request[AnswerT], seconds: float) -> AnswerT:
        """Returns a validated answer. An expected failure is raised as a Refusal."""
        name, fields = type(request).__name__, dict(vars(request))
        body = fields.pop("body", b"")
        async with self._turn:
            self._number += 1
            head = {"request": name, "number": self._number, "fields": fields}
            try:
                async with asyncio.timeout(seconds):
                    self.container.send(Frame(head, body).encode())
                    untrusted = await receive_frame(
                        self.container.stdout.readexactly, MAX_ANSWER_BYTES
                    )
                return _validated(request.answer_type(), self._unwrap(untrusted))
            except (Refusal, SiteMoved):
                raise
            except BaseException as error:
                # The next frame might be a late answer to this request, so none is read.
                self.container.hang_up()
                if isinstance(error, TimeoutError):
                    raise GuestSilent(f"no answer to {name} in {seconds:g} s") from error
                if isinstance(error, BadFrame | EOFError):
                    last_words = self.container.untrusted_stderr
                    raise GuestFault(f"{name} failed: {error}; {last_words!r}") from error
                raise

    def _unwrap(self, untrusted: Frame) -> dict[str, Any]:
        match untrusted.head:
            case {"number": self._number, "result": dict(result)}:
                return result | {"body": untrusted.body} if untrusted.body else result
            case {"number": self._number, "rulesOutdated": True}:
                raise SiteMoved("an ignore file has appeared")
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


def _validated(kind: type[AnswerT], untrusted_answer: dict[str, Any]) -> AnswerT:
    try:
        return adapter(kind).validate_python(untrusted_answer)
    except ValidationError as error:
        places = [found["loc"] for found in error.errors()[:3]]
        raise GuestFault(f"the answer is not a {kind.__name__}: {places}") from None
