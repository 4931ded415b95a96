"""The clock for deadlines, which stands still while this process does.

A deadline is meant to catch a slow run or guest. Time that passes while this process is stopped,
or its machine is suspended, must not count: the answer may have come and be waiting to be read.
"""

import time
from collections.abc import Callable
from typing import Final

TICK_SECONDS: Final = 0.2


class AwakeClock:
    """Read it at least once a tick while a deadline runs. A longer gap counts as two ticks."""

    def __init__(self) -> None:
        self._checked = time.monotonic()
        self._worked = time.process_time()
        self._stalled = 0.0

    def now(self) -> float:
        now = time.monotonic()
        if (gap := now - self._checked) > TICK_SECONDS:
            # CPU time still counts, or a caller could stretch a deadline by keeping us busy.
            worked = time.process_time()
            self._stalled += max(0, gap - 2 * TICK_SECONDS - (worked - self._worked))
            self._checked, self._worked = now, worked
        return now - self._stalled


def deadline_in(seconds: float) -> Callable[[], bool]:
    """For a loop that polls: gives a function that says whether the time is up."""
    clock = AwakeClock()
    deadline = clock.now() + seconds
    return lambda: clock.now() >= deadline
