"""Keeps pairs waiting for the builds that were used last."""

from collections.abc import Hashable
from typing import Final

from fumehood.core.containers.build_sandbox import BuildSandbox, DraftFile, Plan, staged_sandbox
from fumehood.core.containers.dependencies import prepared_for, stale
from fumehood.core.containers.guests import Containers, as_refusal
from fumehood.core.policy.grants import Grants
from fumehood_sandbox.engine import StoredMissing
from fumehood_sandbox.guest import GuestFault
from fumehood_sandbox.pool import WarmPool

_KEPT_WARM: Final = 2
_Waiting = tuple[BuildSandbox, str | None]
"""A pair, and the digest of the files that its dependencies were prepared from."""


class WarmSandboxes:
    def __init__(self, containers: Containers) -> None:
        self._containers = containers
        self._pool = WarmPool[_Waiting](
            _KEPT_WARM, lambda waiting: waiting[0].sandbox.remove(), containers.background
        )
        self._keys: dict[str, Hashable] = {}
        self._input_bytes: dict[str, int] = {}
        self._closed = False

    def warm(self, grants: Grants, name: str) -> None:
        if not self._closed:
            self._pool.warm(self._key(grants, name), lambda: self._staged(grants, name, []))

    async def released(self, grants: Grants, name: str, drafts: list[DraftFile]) -> BuildSandbox:
        """A pair whose copy is up to date and whose command has just started."""
        if waiting := await self._pool.take(self._key(grants, name)):
            try:
                if await self._release(*waiting, drafts):
                    return waiting[0]
            except GuestFault:
                pass  # It died while it waited.
            self._input_bytes[name] = waiting[0].input_bytes
        pair, prepared_from = await self._staged(grants, name, drafts)
        await self._release(pair, prepared_from, None)
        return pair

    async def require_prepared(self, grants: Grants, name: str) -> None:
        """Refuses as a build would, but runs nothing."""
        try:
            waiting = await self._staged(grants, name, [])
        except StoredMissing as error:
            raise as_refusal(error) from error
        self.dispose(waiting[0])
        _require_same_files(*waiting)

    def dispose(self, pair: BuildSandbox) -> None:
        self._containers.background.start(pair.sandbox.remove())

    def close(self) -> None:
        self._closed = True
        self._pool.clear()

    def _key(self, grants: Grants, name: str) -> Hashable:
        key = (name, grants.sha256, grants.inputs[name], self._containers.generation)
        if (outdated := self._keys.get(name)) not in (None, key):
            self._pool.discard(outdated)
        self._keys[name] = key
        return key

    async def _release(
        self, pair: BuildSandbox, prepared_from: str | None, drafts: list[DraftFile] | None
    ) -> bool:
        """Stages it first, if there are drafts to give. It is removed unless it was released."""
        is_released = False
        try:
            if drafts is None or await pair.stage(drafts):
                _require_same_files(pair, prepared_from)
                await pair.builder.release()
                is_released = True
        finally:
            if not is_released:
                self.dispose(pair)
        return is_released

    async def _staged(self, grants: Grants, name: str, drafts: list[DraftFile]) -> _Waiting:
        build, posts = grants.policy.builds[name], grants.policy.posts
        with self._containers.starting():
            prepared = await prepared_for(self._containers, name, build) if build.prepare else None
        plan = Plan(
            build,
            grants.inputs[name],
            grants.policy.sandbox.runtime,
            fields_to_clear=tuple(posts.draft_flag) if posts and build.clear_draft_flag else (),
            kept=prepared.volumes if prepared else {},
        )
        pair = await staged_sandbox(self._containers, plan, drafts, self._input_bytes.get(name, 0))
        self._input_bytes[name] = pair.input_bytes
        return pair, prepared.inputs_digest if prepared else None


def _require_same_files(pair: BuildSandbox, prepared_from: str | None) -> None:
    if prepared_from not in (None, pair.prepare_digest):
        raise stale("A file that its dependencies were prepared from has changed.")
