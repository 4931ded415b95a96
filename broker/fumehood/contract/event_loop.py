"""The event loop of broker and server, on which no timeout counts the process's own stalls."""

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any, TypeVar

from fumehood.contract.clock import TICK_SECONDS, AwakeClock

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, on that loop."""
    with asyncio.Runner(loop_factory=AwakeLoop) as runner:
        return runner.run(work)


class AwakeLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._awake_clock = AwakeClock()
        super().__init__(_TickingSelector())

    def time(self) -> float:
        return self._awake_clock.now()


class _TickingSelector(selectors.DefaultSelector):
    """Wakes the loop once a tick while it has a timer, so that a wait does not pass for a stall."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(timeout and min(timeout, TICK_SECONDS))
