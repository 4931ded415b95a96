"""Work that goes on after a reply, such as starting the next sandbox or removing the last."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
log = logging.getLogger(__name__)


class Background:
    """A task group in which one task's failure is logged, and cancels no other."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._under_way = 0
        self.idle = asyncio.Event()
        self.idle.set()

    def start(self, work: Coroutine[Any, Any, T]) -> anyio.TaskHandle[T | None]:
        """A task that fails returns None."""
        self._under_way += 1
        self.idle.clear()
        return self._group.create_task(self._run(work))

    def cancel(self) -> None:
        self._group.cancel_scope.cancel()

    async def _run(self, work: Coroutine[Any, Any, T]) -> T | None:
        try:
            return await work
        except Exception:
            log.exception("Work in the background failed")
            return None
        finally:
            self._under_way -= 1
            if not self._under_way:
                self.idle.set()


@asynccontextmanager
async def open_background() -> AsyncGenerator[Background]:
    """Waits for the work at its end, even after an error, which it passes on unwrapped."""
    failure = None
    async with anyio.create_task_group() as group:
        try:
            yield Background(group)
        except BaseException as error:  # Left to the group, it would cancel the removals.
            failure = error
    if failure:
        raise failure
