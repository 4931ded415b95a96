"""Keeps a sandbox waiting for each of the builds that were used last."""

from collections.abc import Hashable
from typing import Final

from fumehood.core.containers.build_sandbox import BuildSandbox, sandbox_for_build
from fumehood.core.containers.guests import Containers
from fumehood.core.policy.grants import Grants
from fumehood_common.messages.stager import DraftFile
from fumehood_sandbox.guest import GuestFault
from fumehood_sandbox.pool import WarmPool

_KEPT_WARM: Final = 2


class WarmSandboxes:
    def __init__(self, containers: Containers) -> None:
        self._containers = containers
        self._pool = WarmPool[BuildSandbox](_KEPT_WARM, BuildSandbox.remove, containers.background)
        self._keys: dict[str, Hashable] = {}
        self._input_bytes: dict[str, int] = {}
        self._closed = False

    def warm(self, grants: Grants, name: str) -> None:
        if not self._closed:
            self._pool.warm(self._key(grants, name), lambda: self._new(grants, name, []))

    async def running(self, grants: Grants, name: str, drafts: list[DraftFile]) -> BuildSandbox:
        """A sandbox whose copy is up to date and whose command has just started."""
        if waiting := await self._pool.take(self._key(grants, name)):
            try:
                if await self._start_command(waiting, drafts):
                    return waiting
            except GuestFault:
                pass  # It died while it waited.
            self._input_bytes[name] = waiting.input_bytes
        sandbox = await self._new(grants, name, drafts)
        await self._start_command(sandbox, None)
        return sandbox

    def close(self) -> None:
        self._closed = True
        self._pool.clear()

    def _key(self, grants: Grants, name: str) -> Hashable:
        """A sandbox that was started for another policy, view or engine is discarded."""
        key = (name, grants.sha256, grants.inputs[name], self._containers.generation)
        if (outdated := self._keys.get(name)) not in (None, key):
            self._pool.discard(outdated)
        self._keys[name] = key
        return key

    async def _start_command(self, sandbox: BuildSandbox, drafts: list[DraftFile] | None) -> bool:
        """Given drafts, it updates the copy first. A sandbox that does not start is removed."""
        has_started = False
        try:
            if drafts is None or await sandbox.stage(drafts):
                sandbox.require_current_dependencies()
                await sandbox.builder.release()
                has_started = True
        finally:
            if not has_started:
                self._containers.background.start(sandbox.remove())
        return has_started

    async def _new(self, grants: Grants, name: str, drafts: list[DraftFile]) -> BuildSandbox:
        expected_bytes = self._input_bytes.get(name, 0)
        sandbox = await sandbox_for_build(self._containers, grants, name, drafts, expected_bytes)
        self._input_bytes[name] = sandbox.input_bytes
        return sandbox
