"""The server's connection to the broker, made anew whenever the last one has ended."""

import asyncio
import itertools
import json
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Final

import anyio

from fumehood.contract.errors import error_object
from fumehood.contract.wire import MAX_REPLY_BYTES, encode_request
from fumehood_common.frames import BadFrame, Frame, receive_frame
from fumehood_common.refusal import ErrorCode, Refusal

Progress = Callable[[str], Awaitable[None]]
_SILENCE_SECONDS: Final = 300
_INTERRUPTED: Final = Refusal(
    ErrorCode.TOOL_EXECUTION_FAILED,
    "The broker stopped during this call, which may or may not have taken effect.",
    "Call again: repeating it is safe, and a new broker will answer.",
)


class BrokerConnection:
    def __init__(self, connect: Callable[[], Awaitable[socket.socket]]) -> None:
        self._connect = connect
        self._channel: _Channel | None = None
        self._connecting = asyncio.Lock()
        self._numbers = itertools.count()

    async def ask(self, request: dict[str, Any], progress: Progress | None = None) -> Frame:
        """Never raises: a failure comes as an error reply."""
        number = next(self._numbers)
        data = encode_request({**request, "id": number, "progress": bool(progress)})
        try:
            for _ in range(3):
                with suppress(_NotTaken):
                    return await (await self._open_channel()).exchange(number, data, progress)
            raise _INTERRUPTED
        except Refusal as refusal:
            error = error_object(refusal, str(request.get("tool", request["type"]))[:100])
            return Frame({"isError": True}, json.dumps(error).encode())

    async def _open_channel(self) -> "_Channel":
        if (channel := self._channel) and not channel.has_ended:
            return channel
        async with self._connecting:
            while not self._channel or self._channel.has_ended:
                # Shielded, or a cancelled call would leave the connector's answer unread.
                with anyio.CancelScope(shield=True):
                    connection = await self._connect()
                    self._channel = _Channel(*await asyncio.open_connection(sock=connection))
            return self._channel


class _NotTaken(Exception):
    """The broker did nothing with the request, since it had gone or was leaving."""


class _Channel:
    """One socket to one broker, which routes each reply to the call that waits for it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._inboxes: dict[int, asyncio.Queue[Frame | Exception]] = {}
        self._receiving = asyncio.create_task(self._receive(reader))

    @property
    def has_ended(self) -> bool:
        return self._writer.is_closing()

    async def exchange(self, number: int, data: bytes, progress: Progress | None) -> Frame:
        inbox = self._inboxes[number] = asyncio.Queue()
        try:
            self._writer.write(data)
            if self.has_ended:
                raise _NotTaken
            while True:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    frame = await inbox.get()
                if isinstance(frame, Exception):
                    raise frame
                if "progress" not in frame.head:
                    return frame
                if progress:
                    await progress(frame.head["progress"])
        except TimeoutError:
            self._writer.close()
            raise _INTERRUPTED from None
        finally:
            del self._inboxes[number]

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        unread = False
        try:
            while not unread:
                frame = await receive_frame(reader.readexactly, MAX_REPLY_BYTES)
                unread = "goodbye" in frame.head
                if inbox := self._inboxes.get(frame.head.get("id", -1)):
                    inbox.put_nowait(frame)
        except (EOFError, OSError, BadFrame) as error:
            # A reset means that the broker died with bytes unread. If only one request is
            # waiting, those bytes were its own, so it is safe to send again.
            unread = isinstance(error, ConnectionResetError) and len(self._inboxes) == 1
        finally:
            self._writer.close()
            for inbox in self._inboxes.values():
                inbox.put_nowait(_NotTaken() if unread else _INTERRUPTED)


async def ask_connector(connector: socket.socket) -> socket.socket:
    try:
        connector.send(b"?")
        await anyio.wait_readable(connector)
        answer, descriptors, _, _ = socket.recv_fds(connector, 1024, 1)
    except OSError:
        answer, descriptors = b"", []
    if descriptors:
        return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptors[0])
    why = answer[1:].decode(errors="replace") or "The server's connector has gone."
    hint = "Stop, and ask the owner to run `fumehood doctor` and to restart this MCP server."
    raise Refusal(ErrorCode.TOOL_EXECUTION_FAILED, why, hint)
