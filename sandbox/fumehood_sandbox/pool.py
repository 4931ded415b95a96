"""Keeps a few single-use things started ahead of time."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Background:
    """Work that goes on after a reply, and that is finished before the process exits."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @property
    def are_under_way(self) -> bool:
        return bool(self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)


class WarmPool(Generic[T]):
    """At most one for each key, and only for the keys that were warmed last."""

    def __init__(
        self, size: int, dispose: Callable[[T], Awaitable[None]], background: Background
    ) -> None:
        self._size = size
        self._dispose = dispose
        self._background = background
        self._waiting: dict[Hashable, asyncio.Task[T]] = {}

    def warm(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, T]]) -> None:
        waiting = self._waiting.pop(key, None)
        self._waiting[key] = waiting or self._background.start(make())
        while len(self._waiting) > self._size:
            self._discard(self._waiting.pop(next(iter(self._waiting))))

    async def take(self, key: Hashable) -> T | None:
        """None if there is none, or if it failed to start: its cause may be mended by now."""
        if not (task := self._waiting.pop(key, None)):
            return None
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self._discard(task)
            raise
        return None if task.exception() else task.result()

    def discard(self, key: Hashable) -> None:
        if task := self._waiting.pop(key, None):
            self._discard(task)

    def clear(self) -> None:
        while self._waiting:
            self._discard(self._waiting.popitem()[1])

    def _discard(self, task: asyncio.Task[T]) -> None:
        async def dispose() -> None:
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled() and not task.exception():
                await self._dispose(task.result())

        self._background.start(dispose())
