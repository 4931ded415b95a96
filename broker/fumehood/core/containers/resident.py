"""A long-lived guest container, replaced when what it should see changes or when it fails."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from fumehood.core.containers.guests import Containers, guest_spec, site_owner, start_guest
from fumehood.core.policy.grants import Grants, View
from fumehood_common.messages import Done, Request
from fumehood_sandbox.engine import Sandbox
from fumehood_sandbox.guest import Guest, GuestFault, GuestSilent
from fumehood_sandbox.spec import SandboxSpec

T = TypeVar("T")
Work = Callable[[Guest], Awaitable[T]]


class _Running(NamedTuple):
    made_for: tuple[object, ...]
    sandbox: Sandbox
    guest: Guest


class ResidentGuest:
    def __init__(self, containers: Containers, module: str, memory_bytes: int) -> None:
        self._containers = containers
        self._module = module
        self._memory_bytes = memory_bytes
        self._running: _Running | None = None
        self._turn = asyncio.Lock()

    async def use(self, grants: Grants, view: View, start: Request[Done], work: Work[T]) -> T:
        """If the running guest fails, the work is repeated on a new one: it changes no file."""
        async with self._turn:
            wanted = (view, start, grants.policy.sandbox.runtime, self._containers.generation)
            running = self._running
            if running and running.made_for == wanted and running.guest.container.is_connected:
                try:
                    return await work(running.guest)
                except GuestSilent:
                    self._retire()
                    raise
                except GuestFault:
                    pass
            self._retire()
            self._running = _Running(wanted, *await self._start(grants, view, start))
            try:
                return await work(self._running.guest)
            except GuestFault:
                self._retire()
                raise

    async def close(self) -> None:
        async with self._turn:
            self._retire()

    async def _start(
        self, grants: Grants, view: View, start: Request[Done]
    ) -> tuple[Sandbox, Guest]:
        with self._containers.starting():
            engine = await self._containers.engine()
            spec = guest_spec(self._module, view, site_owner(engine, view), self._memory_bytes)
            runtime = grants.policy.sandbox.runtime
            sandbox = await engine.create(SandboxSpec({self._module: spec}, runtime=runtime))
            try:
                return sandbox, await start_guest(sandbox, self._module, view, start)
            except BaseException:
                self._containers.background.start(sandbox.remove())
                raise

    def _retire(self) -> None:
        if self._running:
            self._containers.background.start(self._running.sandbox.remove())
            self._running = None
