"""MCP on standard input and output.

The SDK's own transport needs worker threads, which a confined process cannot start. It also has
no size limit, and would keep malformed calls from the audit log.
"""

import asyncio
import json
import os
import re
import stat
from collections.abc import Callable
from typing import Any, Final

import anyio
import mcp_types as types
from anyio.abc import ObjectReceiveStream
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import NotificationOptions
from mcp.shared.message import SessionMessage

from fumehood.server.app import App, Context, may_bring_image
from fumehood.server.broker_connection import BrokerConnection

MAX_LINE_BYTES: Final = 16 * 1024 * 1024
_MAX_BACKLOG: Final = 256
_READS_AT_ONCE: Final = 4
_EDGE_BYTES: Final = 256
# The request's own id comes before any inner object, or after them all.
_ID: Final = rb'"id"\s*:\s*(-?[1-9]\d{0,17}|0|"[\w-]*")'
_ID_FIRST: Final = re.compile(rb"\s*\{[^{\[]*?" + _ID + rb"\s*[,}]")
_ID_LAST: Final = re.compile(_ID + rb"(?:\s*,[^}\]]*)?\s*\}\s*$")


async def serve_stdio(broker: BrokerConnection, confine: Callable[[], object]) -> None:
    server = App(broker).server
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    streams = _Streams(broker, await _standard_input())
    server.middleware.insert(0, streams.keep_pace)
    confine()
    await server.run(streams, streams, options)


async def _standard_input() -> asyncio.StreamReader:
    reader = asyncio.StreamReader(MAX_LINE_BYTES)
    mode = os.fstat(0).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(0):
        protocol = asyncio.StreamReaderProtocol(reader)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(0, "rb", 0))
    else:  # A file cannot be waited on.
        reader.feed_data(os.read(0, MAX_LINE_BYTES))
        reader.feed_eof()
    return reader


class _Streams(ObjectReceiveStream[SessionMessage]):
    """Both of the streams that the SDK's server runs on."""

    def __init__(self, broker: BrokerConnection, lines: asyncio.StreamReader) -> None:
        self._broker = broker
        self._lines = lines
        self._writing = asyncio.Lock()
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._backlog = asyncio.Semaphore(_MAX_BACKLOG)
        # Replies go to a copy of descriptor 1. A stray print goes to standard error instead.
        self._output = os.dup(1)
        os.dup2(2, 1)
        os.set_blocking(self._output, False)

    async def keep_pace(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Images are fetched no faster than the host takes them."""
        if not may_bring_image(ctx.method, ctx.params):
            return await call_next(ctx)
        async with self._backlog, self._reads:
            await _wait_until_free(self._writing)
            return await call_next(ctx)

    async def receive(self) -> SessionMessage:
        while True:
            # Stop reading requests while the host is not reading replies.
            await _wait_until_free(self._backlog)
            line, size = await self._read_line()
            if size > MAX_LINE_BYTES:
                await self._refuse(line, {"size": size})
            elif message := _parse(line):
                return SessionMessage(message)
            elif line.strip():
                await self._refuse(line, {"arguments": line[:1000].decode(errors="replace")})

    async def send(self, item: SessionMessage, /) -> None:
        await self._write(item.message.model_dump_json(by_alias=True, exclude_unset=True))

    async def aclose(self) -> None:
        """The descriptors last as long as the process."""

    async def _read_line(self) -> tuple[bytes, int]:
        """The line and its size. Of one that is too long, only the two ends are kept."""
        ends, size = b"", 0
        while True:
            try:
                rest = await self._lines.readuntil()
                return ends + rest, size + len(rest)
            except asyncio.LimitOverrunError as overrun:
                part = ends + await self._lines.readexactly(overrun.consumed)
                ends, size = part[:_EDGE_BYTES] + part[-_EDGE_BYTES:], size + overrun.consumed
            except (EOFError, ConnectionError):
                raise anyio.EndOfStream from None

    async def _write(self, line: str) -> None:
        unwritten = memoryview(f"{line}\n".encode())
        async with self._backlog, self._writing:
            while unwritten:
                try:
                    unwritten = unwritten[os.write(self._output, unwritten) :]
                except BlockingIOError:
                    with anyio.CancelScope(shield=True):  # Half a line would spoil the next.
                        await anyio.wait_writable(self._output)
                except ConnectionError:
                    return  # The host has gone, and the end of the input follows.

    async def _refuse(self, line: bytes, notice: dict[str, Any]) -> None:
        error = json.loads((await self._broker.ask({"type": "malformed", **notice})).body)
        found = _ID_FIRST.match(line[:_EDGE_BYTES]) or _ID_LAST.search(line[-_EDGE_BYTES:])
        fault = {"code": types.INVALID_REQUEST, "message": error["message"], "data": error}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": fault}
        await self._write(json.dumps(reply))


async def _wait_until_free(lock: asyncio.Lock | asyncio.Semaphore) -> None:
    if lock.locked():
        await lock.acquire()
        lock.release()


def _parse(line: bytes) -> types.JSONRPCMessage | None:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        return None
    # The SDK takes a request with an invalid id for a notification, and would not answer it.
    if isinstance(message, types.JSONRPCNotification):
        return message if message.method.startswith("notifications/") else None
    return message
