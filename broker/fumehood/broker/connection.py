"""One client of a broker's socket. It may be a server that was taken over."""

import asyncio
import base64
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from typing import Any, Final

from fumehood.broker.gate import Answer, Gate, Request
from fumehood.broker.services import FAULT
from fumehood.broker.tool_list import call_for_resource, catalog
from fumehood.broker.tools import Progress
from fumehood.contract.errors import error_object
from fumehood.contract.wire import IMAGE_TOOLS, MAX_REQUEST_BYTES
from fumehood.core.state.audit import LOCAL
from fumehood_common.frames import BadFrame, Frame, receive_frame
from fumehood_common.refusal import ErrorCode, Refusal

log = logging.getLogger(__name__)
_MAX_NAME: Final = 100
IMAGES_AT_ONCE: Final = 4
_to_json: Final = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Connection:
    def __init__(self, writer: asyncio.StreamWriter, gate: Gate, needs_token: bool) -> None:
        self._writer = writer
        self._gate = gate
        self._services = gate.services
        self._needs_token = needs_token
        self._is_closed = False
        # All HTTP callers share one connection, so it gets more room. The gate limits each caller.
        self._room = asyncio.Semaphore(2048 if needs_token else 64)
        self._room_for_images = asyncio.Semaphore(IMAGES_AT_ONCE)

    async def serve(
        self, reader: asyncio.StreamReader, start: Callable[[Coroutine[Any, Any, None]], object]
    ) -> None:
        """`start` runs each call apart, so that it ends and is audited even if the client goes."""
        with suppress(EOFError, ConnectionError):
            while True:
                await self._room.acquire()
                try:
                    untrusted = await receive_frame(reader.readexactly, MAX_REQUEST_BYTES)
                except BadFrame:
                    await self._reply({"type": "malformed"})
                    return
                if not self._is_closed and self._gate.has_its_state():
                    start(self._reply(untrusted.head))
                else:  # Left unanswered: after the goodbye, the client sends it to the next broker.
                    self._room.release()

    def close(self, has_answered_all: bool) -> None:
        self._is_closed = True
        if has_answered_all:
            self._send(Frame({"goodbye": True}))
        self._writer.close()

    async def _reply(self, untrusted: dict[str, Any]) -> None:
        may_be_large = untrusted.get("tool") in IMAGE_TOOLS or untrusted.get("type") == "resource"
        try:
            # The wait comes before the gate, so that a call is judged by the policy when it runs.
            async with self._room_for_images if may_be_large else nullcontext():
                await self._send_answer(untrusted)
                with suppress(ConnectionError):
                    await self._writer.drain()  # Holds the room until the client reads.
        finally:
            self._room.release()

    async def _send_answer(self, untrusted: dict[str, Any]) -> None:
        number = untrusted.get("id") if type(untrusted.get("id")) is int else None

        def progress(message: str) -> None:
            if untrusted.get("progress"):
                self._send(Frame({"id": number, "progress": message}))

        try:
            answer = await self._answer(untrusted, progress)
        except Exception:
            log.exception("A request failed outside the gate")
            answer = Answer(error_object(FAULT, ""))
        head = {"id": number, "isError": answer.is_error, "policy": answer.policy}
        if answer.image:
            head["image"] = base64.b64encode(answer.image).decode()
        self._send(Frame(head, _to_json(answer.result).encode(errors="replace")))

    async def _answer(self, untrusted: dict[str, Any], progress: Progress) -> Answer:
        kind = untrusted.get("type")
        if kind == "readiness":
            code = await self._services.readiness_error()
            return Answer(error_object(Refusal(code, ""), "")) if code else Answer({}, False)
        token = untrusted.get("token")
        caller = self._services.tokens.caller_of(token) if self._needs_token else LOCAL
        if caller is None:
            return self._gate.turn_away()
        if kind == "caller":
            return Answer({"caller": caller}, False)
        if kind == "catalog":
            grants = self._services.policy.get_or_none()
            offer = catalog(grants.policy if grants else None)
            return Answer(offer, False, policy=grants.sha256 if grants else None)
        return await self._gate.handle(_to_request(caller, untrusted), progress)

    def _send(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame.encode())


def _to_request(caller: str, untrusted: dict[str, Any]) -> Request:
    arguments: dict[str, Any]
    match untrusted:
        case {"type": "call", "tool": str(tool), "arguments": dict(arguments)}:
            return Request(caller, tool[:_MAX_NAME], arguments)
        case {"type": "resource", "uri": str(uri)}:
            if found := call_for_resource(uri):
                return Request(caller, *found)
            message = "There is no such resource."
            defect = Refusal(ErrorCode.NOT_FOUND, message, "List the resources.")
            return Request(caller, "resources/read", {"uri": uri}, defect)
        case {"size": int(size)} if MAX_REQUEST_BYTES < size < 2**63:
            message = f"The request is over the limit of {MAX_REQUEST_BYTES} bytes."
            arguments, defect = {"size": size}, Refusal(ErrorCode.TOO_LARGE, message)
        case _:
            arguments = {"malformed": untrusted.get("arguments")}
            message = "A call needs a tool's name, and its arguments as one JSON object."
            defect = Refusal(ErrorCode.INVALID_ARGUMENTS, message, field="arguments")
    name = untrusted.get("tool")
    return Request(caller, name[:_MAX_NAME] if isinstance(name, str) else "", arguments, defect)
