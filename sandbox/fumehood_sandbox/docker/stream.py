"""A container's standard streams, over the socket of an attach."""

import asyncio
import struct
from typing import Final, cast

from docker import APIClient

from fumehood_sandbox.docker.client import in_thread
from fumehood_sandbox.engine import Ending

_HEADER: Final = struct.Struct(">BxxxI")
_STDOUT: Final = 1
_STDERR_KEPT: Final = 4096


class DockerContainer(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, client: APIClient, name: str) -> None:
        self.stdout = asyncio.StreamReader(limit=1024 * 1024)
        self.untrusted_stderr = b""
        self._pending = bytearray()
        self._client = client
        self._name = name

    @property
    def is_connected(self) -> bool:
        return not self._transport.is_closing()

    def send(self, data: bytes) -> None:
        if self.is_connected:
            self._transport.write(data)

    def hang_up(self) -> None:
        if self.is_connected:
            self._transport.abort()

    async def ending(self) -> Ending:
        await in_thread(lambda: self._client.wait(self._name, timeout=10))
        state = (await in_thread(lambda: self._client.inspect_container(self._name)))["State"]
        return Ending(state["ExitCode"], state["OOMKilled"])

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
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
