"""Standard input and output for the SDK, without its worker threads and with a size limit.

A confined process can start no thread, and the hops would also triple the cost of a call.
"""

import asyncio
import json
import os
import re
import stat
from collections.abc import AsyncIterator, Callable
from typing import Any, Final, cast

import anyio
import mcp_types as types
from mcp.server.lowlevel import NotificationOptions
from mcp.server.stdio import stdio_server

from fumehood.server.app import App
from fumehood.server.link import Link

MAX_LINE_BYTES: Final = 16 * 1024 * 1024
_CHUNK: Final = 256 * 1024
_EDGE: Final = 256
_ID: Final = re.compile(rb'"id"\s*:\s*(-?\d{1,18}|"[\w-]*")')


async def serve_stdio(link: Link, confine: Callable[[], object]) -> None:
    server = App(link).server
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    wire = cast(Any, _Stdio(link))
    confine()
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await server.run(incoming, outgoing, options)


class _Stdio:
    def __init__(self, link: Link) -> None:
        """Takes the wire away from descriptor 1, so that no stray print can reach it."""
        self._link = link
        self._output = os.dup(1)
        os.dup2(2, 1)
        self._input_can_block = not stat.S_ISREG(os.fstat(0).st_mode) and (
            os.isatty(0) or not stat.S_ISCHR(os.fstat(0).st_mode)
        )
        self._writing = asyncio.Lock()
        if not os.isatty(self._output):
            os.set_blocking(self._output, False)

    async def __aiter__(self) -> AsyncIterator[str]:
        line, dropped = bytearray(), 0
        while chunk := await self._read():
            *endings, rest = chunk.split(b"\n")
            for ending in endings:
                line += ending
                if dropped:
                    await self._refuse(line, {"size": dropped + len(line)})
                elif line.strip():
                    text = line.decode(errors="replace")
                    await self._report_if_malformed(text)
                    yield text
                line, dropped = bytearray(), 0
            line += rest
            if len(line) > MAX_LINE_BYTES:  # The id is at one end or the other.
                dropped += len(line) - 2 * _EDGE
                del line[_EDGE:-_EDGE]

    async def write(self, text: str) -> None:
        unwritten = memoryview(text.encode())
        async with self._writing:
            while unwritten:
                try:
                    unwritten = unwritten[os.write(self._output, unwritten) :]
                except BlockingIOError:
                    await anyio.wait_writable(self._output)
                except ConnectionError:
                    return  # The host has gone, and the end of the input follows.

    async def flush(self) -> None:
        """`write` keeps nothing back."""

    async def _read(self) -> bytes:
        if self._input_can_block:
            await anyio.wait_readable(0)
        try:
            return os.read(0, _CHUNK)
        except ConnectionError:
            return b""

    async def _report_if_malformed(self, text: str) -> None:
        try:
            types.jsonrpc_message_adapter.validate_json(text)
        except ValueError:
            await self._link.ask({"type": "malformed", "arguments": text[:1000]})

    async def _refuse(self, line: bytearray, notice: dict[str, Any]) -> None:
        error = json.loads((await self._link.ask({"type": "malformed", **notice})).body)
        found = _ID.search(line[:_EDGE]) or _ID.search(line[-_EDGE:])
        fault = {"code": types.INVALID_REQUEST, "message": error["message"], "data": error}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": fault}
        await self.write(json.dumps(reply) + "\n")
