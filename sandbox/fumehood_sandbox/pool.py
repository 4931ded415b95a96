"""Keeps a few single-use things started ahead of time."""

from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

import anyio

from fumehood_common.refusal import Refusal
from fumehood_sandbox.background import Background
from fumehood_sandbox.engine import SandboxError

T = TypeVar("T")


class WarmPool(Generic[T]):
    """At most one for each key, and only for the keys that were warmed last."""

    def __init__(
        self, size: int, dispose: Callable[[T], Awaitable[None]], background: Background
    ) -> None:
        self._size = size
        self._dispose = dispose
        self._background = background
        self._waiting: dict[Hashable, anyio.TaskHandle[T | None]] = {}

    def warm(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> None:
        async def make_or_none() -> T | None:
            # The call that takes it tries again, and meets the failure itself if it lasts.
            with suppress(SandboxError, Refusal):
                return await make()
            return None

        starting = self._waiting.pop(key, None)  # Put back last, as the most recently used.
        self._waiting[key] = starting or self._background.start(make_or_none())
        while len(self._waiting) > self._size:
            self.discard(next(iter(self._waiting)))

    async def take(self, key: Hashable) -> T | None:
        """None if there is none, or if it failed to start."""
        if not (starting := self._waiting.pop(key, None)):
            return None
        try:
            return await starting
        except anyio.get_cancelled_exc_class():
            self._background.start(self._drop(starting))
            raise

    def discard(self, key: Hashable) -> None:
        if starting := self._waiting.pop(key, None):
            self._background.start(self._drop(starting))

    def clear(self) -> None:
        for key in list(self._waiting):
            self.discard(key)

    async def _drop(self, starting: anyio.TaskHandle[T | None]) -> None:
        starting.cancel()
        with suppress(anyio.TaskCancelled):
            if made := await starting:
                await self._dispose(made)
