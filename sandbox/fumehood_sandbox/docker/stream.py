"""Splits an attached container's socket into its standard output and error."""

import asyncio
import struct
from typing import Final, cast

_HEADER: Final = struct.Struct(">BxxxI")
_STDOUT: Final = 1
_STDERR_KEPT: Final = 4096


class AttachedStreams(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.stdout = asyncio.StreamReader(limit=1024 * 1024)
        self.untrusted_stderr = b""
        self._pending = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Reading pauses while nobody takes the output, so a flood costs no memory.
        self.stdout.set_transport(transport)

    def data_received(self, data: bytes) -> None:
        self._pending += data
        while len(self._pending) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(self._pending)
            end = _HEADER.size + size
            if len(self._pending) < end:
                return
            chunk = bytes(self._pending[_HEADER.size : end])
            del self._pending[:end]
            if stream == _STDOUT:
                self.stdout.feed_data(chunk)
            else:
                self.untrusted_stderr = (self.untrusted_stderr + chunk)[-_STDERR_KEPT:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.stdout.feed_eof()
