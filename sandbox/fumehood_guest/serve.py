"""Answers the broker's requests until standard input ends."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Final

from fumehood_common.frames import Frame, read_frame
from fumehood_common.refusal import Refusal
from fumehood_common.tree import RulesOutdated

SITE: Final = "/site"
_MAX_REQUEST_BYTES: Final = 256 * 1024 * 1024
Handler = Callable[..., dict[str, Any] | Frame]


def serve(start: Callable[..., Mapping[str, Handler]]) -> None:
    """The first request, `start`, carries the settings, from which come the other handlers."""
    wire = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not reach the wire.
    handlers: dict[str, Handler] = {
        "start": lambda **fields: handlers.update(start(**fields)) or {}
    }
    while True:
        try:
            request = read_frame(sys.stdin.buffer.read, _MAX_REQUEST_BYTES)
        except EOFError:
            os._exit(0)
        wire.write(_answer(handlers[request.head["request"]], request).encode())
        wire.flush()


def _answer(handler: Handler, request: Frame) -> Frame:
    number = request.head["number"]
    try:
        result = handler(
            **request.head["fields"], **({"body": request.body} if request.body else {})
        )
    except Refusal as refusal:
        error = {"error": refusal.code, "message": refusal.message, "hint": refusal.hint}
        return Frame({"number": number, "details": refusal.details, **error})
    except RulesOutdated:
        return Frame({"number": number, "result": {"rulesOutdated": True}})
    head, body = result if isinstance(result, Frame) else (result, b"")
    return Frame({"number": number, "result": head}, body)
