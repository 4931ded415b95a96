"""Bounds what HTTP callers can make the server hold, and drops those who keep the others waiting.

A request that is large, or whose reply may be, needs a turn. It keeps that turn until its reply
has left the process.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Final

import h11
from starlette.types import Message, Receive
from uvicorn.protocols.http.h11_impl import H11Protocol

from fumehood.server.app import may_bring_image

CONNECTION: Final = "fumehood.connection"
"""The key of a request's `MeteredConnection` in its state."""
READ_TURNS: Final = 12
BODY_TURNS: Final = 8
_SMALL_BYTES: Final = 32 * 1024
# While others wait, the holder of a turn has to move this much in this time.
_PACE_BYTES: Final = 128 * 1024
_PACE_SECONDS: Final = 2


class MeteredConnection(H11Protocol):
    """ASGI neither tells an application how a client keeps up, nor lets it drop one."""

    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {CONNECTION: self}

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)
        # Uvicorn resumes reading whenever it starts a request, so pipelined ones would pile up.
        if len(self.conn.trailing_data[0]) > _SMALL_BYTES:
            self.transport.abort()

    @property
    def is_waiting_for_client(self) -> bool:
        return self.conn.their_state is h11.SEND_BODY or self.flow.write_paused

    @property
    def position(self) -> int:
        """Changes by as many bytes as the client sends or takes."""
        return self._received - self.transport.get_write_buffer_size()


class Turns:
    """A fixed number of turns, of which one caller can hold at most half."""

    def __init__(self, count: int) -> None:
        self._all = asyncio.Semaphore(count)
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(count // 2))

    @asynccontextmanager
    async def take(self, caller: str, connection: MeteredConnection) -> AsyncGenerator[None]:
        async with self._shares[caller], self._all:
            watch = asyncio.create_task(self._drop_if_slow(caller, connection))
            try:
                yield
                await connection.flow.drain()
            finally:
                watch.cancel()

    async def _drop_if_slow(self, caller: str, connection: MeteredConnection) -> None:
        now = asyncio.get_running_loop().time
        last_position, since = connection.position, now()
        while not connection.transport.is_closing() or connection.flow.write_paused:
            await asyncio.sleep(_PACE_SECONDS / 8)
            has_moved = abs(connection.position - last_position) >= _PACE_BYTES
            if has_moved or not connection.is_waiting_for_client:
                last_position, since = connection.position, now()
            elif now() - since > _PACE_SECONDS and self._is_full_for(caller):
                return connection.transport.abort()
        return None

    def _is_full_for(self, caller: str) -> bool:
        return self._all.locked() or self._shares[caller].locked()


class Admission:
    """Decides which kind of turn a request needs, if any, and makes it wait for one."""

    def __init__(self) -> None:
        self._reads = Turns(READ_TURNS)
        self._bodies = Turns(BODY_TURNS)

    @asynccontextmanager
    async def of(
        self, caller: str, connection: MeteredConnection, receive: Receive
    ) -> AsyncGenerator[Receive]:
        """Gives a `receive` that holds the body back until the request has the turn it needs."""
        untrusted_start = bytearray()
        has_turn = is_whole = False

        async def receive_in_turn() -> Message:
            nonlocal has_turn, is_whole
            if has_turn and is_whole:
                # The broker goes on when a client hangs up, so the turn must not end with it.
                await asyncio.Future()
            message = await receive()
            if is_whole or message["type"] != "http.request":
                return message
            is_whole = not message.get("more_body")
            if not has_turn:
                untrusted_start.extend(message.get("body", b""))
                if turns := self._turns_for(untrusted_start, is_whole):
                    await held.enter_async_context(turns.take(caller, connection))
                    has_turn = True
            return message

        async with AsyncExitStack() as held:
            yield receive_in_turn

    def _turns_for(self, untrusted_start: bytearray, is_whole: bool) -> Turns | None:
        if len(untrusted_start) > _SMALL_BYTES:
            return self._bodies
        if not is_whole:
            return None
        try:
            untrusted: dict[str, Any] = json.loads(untrusted_start)
            is_read = may_bring_image(untrusted.get("method"), untrusted.get("params"))
        except (ValueError, RecursionError, AttributeError):
            is_read = True  # The SDK might still parse it as a read.
        return self._reads if is_read else None
