"""A container's standard streams, over the WebSocket of an attach."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final

from aiohttp import ClientError, ClientWebSocketResponse

from fumehood_sandbox.engine import Ending

# Each message begins with the number of its stream.
_STDIN: Final = b"\0"
_STDOUT: Final = b"\1"
_STDERR_KEPT: Final = 4096
_MESSAGE_BYTES: Final = 256 * 1024


class AttachedContainer(asyncio.ReadTransport):
    def __init__(
        self, socket: ClientWebSocketResponse, ending: Callable[[], Awaitable[Ending]]
    ) -> None:
        super().__init__()
        self.stdout = asyncio.StreamReader(limit=1024 * 1024)
        # Reading pauses while nobody takes the output, so a flood costs no memory.
        self.stdout.set_transport(self)
        self.untrusted_stderr = b""
        self.is_connected = True
        self.is_used = False
        self._socket = socket
        self._ending = ending
        self._unsent = asyncio.Queue[bytes]()
        self._may_read = asyncio.Event()
        self._may_read.set()
        self._pumps = [asyncio.create_task(self._read()), asyncio.create_task(self._write())]
        self.closed = asyncio.create_task(self._close_after_pumps())

    def send(self, data: bytes) -> None:
        self.is_used = True
        for start in range(0, len(data) if self.is_connected else 0, _MESSAGE_BYTES):
            self._unsent.put_nowait(_STDIN + data[start : start + _MESSAGE_BYTES])

    def hang_up(self) -> None:
        self.is_connected = False
        for pump in self._pumps:
            pump.cancel()

    async def ending(self) -> Ending:
        return await self._ending()

    def pause_reading(self) -> None:
        self._may_read.clear()

    def resume_reading(self) -> None:
        self._may_read.set()

    async def _read(self) -> None:
        while isinstance(data := (await self._socket.receive()).data, bytes):
            if data[:1] == _STDOUT:
                self.stdout.feed_data(data[1:])
            else:
                self.untrusted_stderr = (self.untrusted_stderr + data[1:])[-_STDERR_KEPT:]
            await self._may_read.wait()

    async def _write(self) -> None:
        with suppress(ClientError, OSError):
            while True:
                await self._socket.send_bytes(await self._unsent.get())

    async def _close_after_pumps(self) -> None:
        await asyncio.wait(self._pumps, return_when=asyncio.FIRST_COMPLETED)
        self.hang_up()
        self.stdout.feed_eof()
        # A flood of output would stall the closing handshake. The timeout drops the connection.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._socket.close()
