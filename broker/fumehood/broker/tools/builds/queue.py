"""Lets as many runs go on at once as the engine has room for. Callers take turns."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Final

from fumehood.core.policy.model import Build
from fumehood_sandbox.engine import Capacity

_MEMORY_FOR_BUILDS: Final = 0.75


@dataclass(eq=False)
class _Place:
    caller: str
    build: Build
    capacity: Capacity
    admitted: asyncio.Event = field(default_factory=asyncio.Event)


class BuildQueue:
    def __init__(self) -> None:
        self._waiting: list[_Place] = []
        self._running: list[_Place] = []

    @asynccontextmanager
    async def turn(self, caller: str, build: Build, capacity: Capacity) -> AsyncGenerator[None]:
        place = _Place(caller, build, capacity)
        self._waiting.append(place)
        self._admit()
        try:
            await place.admitted.wait()
            yield
        finally:
            (self._running if place.admitted.is_set() else self._waiting).remove(place)
            # This caller's other builds go to the back, so that no caller starves the rest.
            self._waiting.sort(key=lambda other: other.caller == caller)
            self._admit()

    def _admit(self) -> None:
        while self._waiting and (not self._running or self._has_room_for(self._waiting[0])):
            self._running.append(place := self._waiting.pop(0))
            place.admitted.set()

    def _has_room_for(self, place: _Place) -> bool:
        builds = [other.build for other in (*self._running, place)]
        cpus, memory_bytes = place.capacity
        return (
            sum(min(build.cpus, cpus) for build in builds) <= cpus
            and sum(build.memory for build in builds) <= memory_bytes * _MEMORY_FOR_BUILDS
        )
