"""One client of the broker's socket. It may be a server that was taken over."""

import asyncio
import base64
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

from fumehood.call import LOCAL
from fumehood.catalog import call_for_resource, catalog
from fumehood.contract.link import MAX_REQUEST_BYTES
from fumehood.gate import Gate, Request
from fumehood.policy.approval import PolicyInForce
from fumehood_common.frames import BadFrame, Frame, receive_frame
from fumehood_common.refusal import Refusal

MAX_IN_FLIGHT: Final = 64
_MAX_NAME: Final = 100
_to_json: Final = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Connection:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        gate: Gate,
        policy: PolicyInForce,
        start: Callable[[Any], "asyncio.Task[None]"],
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._gate = gate
        self._policy = policy
        self._start = start
        self._room = asyncio.Semaphore(MAX_IN_FLIGHT)

    async def serve(self) -> None:
        """A call goes on to its record even if the client leaves."""
        with suppress(EOFError, ConnectionError):
            while True:
                await self._room.acquire()
                try:
                    untrusted = await receive_frame(self._reader.readexactly, MAX_REQUEST_BYTES)
                except BadFrame:
                    await self._start(self._reply({"type": "malformed"}))
                    return
                self._start(self._reply(untrusted.head))

    async def _reply(self, untrusted: dict[str, Any]) -> None:
        number = untrusted.get("id") if type(untrusted.get("id")) is int else None

        def progress(message: str) -> None:
            if untrusted.get("progress"):
                self._send(Frame({"id": number, "progress": message}))

        try:
            if untrusted.get("type") == "catalog":
                grants = self._policy.get_or_none()
                head: dict[str, Any] = {"policy": grants and grants.sha256}
                result = catalog(grants.policy if grants else None)
            else:
                answer = await self._gate.handle(to_request(LOCAL, untrusted), progress)
                head, result = {"isError": answer.is_error, "policy": answer.policy}, answer.result
                if answer.image:
                    head["image"] = base64.b64encode(answer.image).decode()
            self._send(Frame({"id": number, **head}, _to_json(result).encode(errors="replace")))
            with suppress(ConnectionError):
                await self._writer.drain()  # A client that does not read gets no more served.
        finally:
            self._room.release()

    def _send(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame.encode())


def to_request(caller: str, untrusted: dict[str, Any]) -> Request:
    match untrusted:
        case {"type": "call", "tool": str(tool), "arguments": dict(arguments)}:
            return Request(caller, tool[:_MAX_NAME], arguments)
        case {"type": "resource", "uri": str(uri)}:
            if found := call_for_resource(uri):
                return Request(caller, *found)
            defect = Refusal("NOT_FOUND", "There is no such resource.", "List the resources.")
            return Request(caller, "resources/read", {"uri": uri}, defect)
        case {"size": int(size)} if MAX_REQUEST_BYTES // 2 < size < 2**63:
            message = f"The request has {size} bytes; the limit is {MAX_REQUEST_BYTES}."
            arguments, defect = {"size": size}, Refusal("TOO_LARGE", message)
        case _:
            arguments = {"malformed": untrusted.get("arguments")}
            message = "A call needs a tool's name, and its arguments as one JSON object."
            defect = Refusal("INVALID_ARGUMENTS", message, field="arguments")
    name = untrusted.get("tool")
    return Request(caller, name[:_MAX_NAME] if isinstance(name, str) else "", arguments, defect)
