"""Answers the broker's requests until standard input ends."""

import os
import sys
from collections.abc import Callable
from typing import Final, TypeVar

from fumehood_common.frames import Frame, read_frame
from fumehood_common.messages import Done, Handling, Request
from fumehood_common.refusal import Refusal
from fumehood_common.tree import RulesOutdated

SITE: Final = "/site"
_MAX_REQUEST_BYTES: Final = 256 * 1024 * 1024
StartT = TypeVar("StartT", bound=Request[Done])


def serve(first_request: type[StartT], start: Callable[[StartT], list[Handling]]) -> None:
    """The first request carries the settings, from which `start` makes the other handlers."""
    wire = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not reach the wire.

    def add_handlings(settings: StartT) -> Done:
        handlings.update({handling.request.__name__: handling for handling in start(settings)})
        return Done()

    handlings = {first_request.__name__: first_request.handled_by(add_handlings)}
    while True:
        try:
            frame = read_frame(sys.stdin.buffer.read, _MAX_REQUEST_BYTES)
        except EOFError:
            os._exit(0)
        wire.write(_answer(handlings[frame.head["request"]], frame).encode())
        wire.flush()


def _answer(handling: Handling, frame: Frame) -> Frame:
    number = frame.head["number"]
    fields = frame.head["fields"] | ({"body": frame.body} if frame.body else {})
    try:
        answer = handling.handler(handling.request(**fields))
    except Refusal as refusal:
        error = {"error": refusal.code, "message": refusal.message, "hint": refusal.hint}
        return Frame({"number": number, "details": refusal.details, **error})
    except RulesOutdated:
        return Frame({"number": number, "rulesOutdated": True})
    return Frame({"number": number, "result": answer}, getattr(answer, "body", b""))
