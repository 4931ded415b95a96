"""The agent's side of builds."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

import anyio

from fumehood.broker.tools import Call
from fumehood.broker.tools.builds.output import read_output
from fumehood.broker.tools.builds.queue import BuildQueue
from fumehood.broker.tools.builds.run import LOG_TAIL, Run, RunContext, exposure
from fumehood.broker.tools.builds.warm_sandboxes import WarmSandboxes
from fumehood.contract import builds
from fumehood.contract.builds import BuildResult
from fumehood.core.approval import PolicyInForce
from fumehood.core.containers.guests import Containers
from fumehood.core.policy.grants import Grants
from fumehood.core.state.archive import Archive
from fumehood.core.state.drafts import Draft, DraftStore
from fumehood.core.state.runs import RunStore, StoredRun
from fumehood_common.paging import text_page
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import SandboxError

MAX_QUEUED: Final = 128
MAX_QUEUED_BY_CALLER: Final = 16
_DRAFTS_SHOWN: Final = 40
_WRITTEN_BUILT: Final = 20
_PROGRESS_SECONDS: Final = 1
_BUILD_AGAIN: Final = "Build again with trigger_build_preview."


class Builds:
    def __init__(
        self, policy: PolicyInForce, containers: Containers, runs: RunStore, drafts: DraftStore
    ) -> None:
        self.runs = runs
        self.sandboxes = WarmSandboxes(containers)
        self._context = RunContext(policy, containers, runs, self.sandboxes, BuildQueue())
        self._drafts = drafts
        self._active: dict[str, Run] = {}
        self._free_polls: dict[str, str] = {}
        """By the id of a run, the caller who was told to ask for its result again."""

    @property
    def is_idle(self) -> bool:
        return not self._active

    async def trigger(self, call: Call, args: builds.TriggerArguments) -> BuildResult:
        name = args.build or call.grants.policy.default_build
        assert name
        drafts = self._chosen_drafts(call, args.drafts)
        run = await self._same_run(call, name, drafts) or self._new_run(call, name, drafts)
        return _unless_failed(await self._wait(call, run, args.wait_seconds))

    async def result(self, call: Call, args: builds.BuildResultArguments) -> BuildResult:
        stored = self._stored(call, args.id)
        if run := self._active.get(args.id):
            result = await self._wait(call, run, args.wait_seconds)
            if result.status in ("queued", "running"):
                return _for_the_agent(result)
        else:
            result = _finished(stored, call.grants)
        self._free_polls.pop(args.id, None)
        if args.log_offset is not None:
            with (await self._archive(call, args.id)).log() as log:
                result.log, result.next_log_offset = text_page(log, args.log_offset)
            result.log_tail, result.problems = "", result.problems[:3]
        return _unless_failed(result)

    async def cancel(self, call: Call, args: builds.RunArguments) -> BuildResult:
        stored = self._stored(call, args.id)
        if run := self._active.get(args.id):
            run.stop("cancelled")
            await run.ended.wait()
            stored = self._stored(call, args.id)
        return _for_the_agent(_finished(stored._replace(refusal=None), call.grants))

    async def read_preview(
        self, call: Call, args: builds.ReadPreviewArguments
    ) -> builds.PreviewContent:
        stored, run = self._stored(call, args.id), self._active.get(args.id)
        result = run.result if run and not run.ended.is_set() else _finished(stored, call.grants)
        if result.status != "succeeded":
            message = f"The build has no output: its status is {result.status}."
            hint = "get_build_result waits for it, or says why."
            raise Refusal(ErrorCode.NOT_FOUND, message, hint)
        return read_output(await self._archive(call, args.id), args.path, args.offset or 0)

    def is_free_poll(self, caller: str, arguments: dict[str, object]) -> bool:
        """Polling your own running build costs no rate-limit token, nor does fetching its end.

        Only one such poll at a time is free, and only if it waits a second or more.
        """
        run_id, wait = arguments.get("id"), arguments.get("waitSeconds")
        if not isinstance(run_id, str) or self._free_polls.get(run_id) != caller:
            return False
        run = self._active.get(run_id)
        if run and not run.ended.is_set():
            is_patient = wait is None or (type(wait) in (int, float) and 1 <= wait <= 50)  # type: ignore[operator]
            if run.waiters or not is_patient:
                return False
        # If the build is still running, `_wait` grants the next free poll.
        del self._free_polls[run_id]
        return True

    async def close(self) -> None:
        self.sandboxes.close()
        for run in self._active.values():
            run.stop("interrupted")
        for run in list(self._active.values()):
            await run.archived.wait()

    def _chosen_drafts(self, call: Call, names: list[str] | None) -> list[Draft]:
        waiting = self._drafts.waiting(call.caller)
        if names is None:
            # What automatic acceptance wrote is in the site, but the agent wants its page too.
            written = self._drafts.written_since(call.caller, time.time() - 86400)
            return written[-_WRITTEN_BUILT:] + waiting
        chosen = waiting + self._drafts.written_since(call.caller, 0)
        for name in names:
            if not any(name in (draft.name, draft.slug) for draft in chosen):
                known = ", ".join(draft.name for draft in chosen[-20:]) or "none"
                message = f"You have no draft {name}. Your drafts: {known}."
                raise Refusal(ErrorCode.NOT_FOUND, message)
        return [draft for draft in chosen if draft.name in names or draft.slug in names]

    async def _same_run(self, call: Call, name: str, drafts: list[Draft]) -> Run | None:
        """A call that is retried joins the run under way, if a new one would be the same."""
        wanted = (call.caller, name, _revisions(drafts))
        for run in list(self._active.values()):
            is_same = (run.caller, run.result.build, _revisions(run.drafts)) == wanted
            if is_same and run.grants is call.grants and await run.has_current_inputs():
                return run
        return None

    def _new_run(self, call: Call, name: str, drafts: list[Draft]) -> Run:
        callers = [run.caller for run in self._active.values() if not run.ended.is_set()]
        if len(callers) >= MAX_QUEUED or callers.count(call.caller) >= MAX_QUEUED_BY_CALLER:
            limits = f"{MAX_QUEUED_BY_CALLER} builds of one caller, and {MAX_QUEUED} in all"
            raise Refusal(ErrorCode.BUSY, f"The queue is full: it holds {limits}.")
        contents = {draft: self._drafts.content(draft) for draft in drafts}
        run = Run(self._context, call, name, contents)
        self._active[run.result.id] = run
        self._context.containers.background.start(self._execute(run))
        return run

    async def _execute(self, run: Run) -> None:
        try:
            await run.execute()
        finally:
            del self._active[run.result.id]

    async def _wait(self, call: Call, run: Run, seconds: float | None) -> BuildResult:
        started = time.monotonic()
        deadline = started + (builds.DEFAULT_WAIT_SECONDS if seconds is None else seconds)
        run.waiters += 1
        try:
            while not run.ended.is_set() and (left := deadline - time.monotonic()) > 0:
                call.progress(f"{run.result.status}, {time.monotonic() - started:.0f} s")
                with anyio.move_on_after(min(left, _PROGRESS_SECONDS)):
                    await run.ended.wait()
        finally:
            run.waiters -= 1
        if run.refusal:
            raise run.refusal
        if run.sandbox:  # The owner may have denied a file during the wait.
            grants = self._context.policy.get_or_none()
            _require_same_exposure(run.exposure, grants, run.result.build)
        if run.ended.is_set():
            return run.result.model_copy()
        self._free_polls[run.result.id] = call.caller
        if len(self._free_polls) > 8 * MAX_QUEUED:
            del self._free_polls[next(iter(self._free_polls))]
        status = "running" if run.sandbox else "queued"
        reason = "Call get_build_result with this id."
        result = run.result.model_copy(update={"status": status, "reason": reason})
        if run.sandbox:
            with suppress(SandboxError):
                result.log_tail = await run.sandbox.log_so_far(LOG_TAIL)
        return result

    def _stored(self, call: Call, run_id: str) -> StoredRun:
        stored = self.runs.get(run_id)
        if not stored or stored.caller != call.caller:
            raise Refusal(ErrorCode.NOT_FOUND, f"You have no build {run_id!r}.", _BUILD_AGAIN)
        return stored

    async def _archive(self, call: Call, run_id: str) -> Archive:
        if run := self._active.get(run_id):
            await run.archived.wait()
            # The owner may have denied a file during the wait.
            _require_same_exposure(
                run.exposure, self._context.policy.get_or_none(), run.result.build
            )
        if archive := self._stored(call, run_id).archive:
            return archive
        message = "That build's output and log are no longer kept."
        raise Refusal(ErrorCode.NOT_FOUND, message, _BUILD_AGAIN)


def _revisions(drafts: Iterable[Draft]) -> list[tuple[str, int]]:
    return [(draft.name, draft.revision) for draft in drafts]


def _finished(stored: StoredRun, grants: Grants) -> BuildResult:
    if stored.refusal:
        raise stored.refusal
    _require_same_exposure(stored.exposure, grants, stored.result.build)
    return stored.result


def _require_same_exposure(then: str, grants: Grants | None, build: str) -> None:
    if not grants or exposure(grants, build) != then:
        message = "That build could see other files than the policy now allows."
        raise Refusal(ErrorCode.NOT_FOUND, message, _BUILD_AGAIN)


def _for_the_agent(result: BuildResult) -> BuildResult:
    if (left_out := len(result.drafts) - _DRAFTS_SHOWN) > 0:
        result.drafts, result.drafts_left_out = result.drafts[left_out:], left_out
    return result


def _unless_failed(result: BuildResult) -> BuildResult:
    result = _for_the_agent(result)
    if result.status in ("queued", "running", "succeeded", "cancelled"):
        return result
    first = result.problems[0].message if result.problems else None
    causes = (first, result.reason) if result.incomplete else (result.reason or first,)
    message = " ".join(filter(None, (f"The build ended as {result.status}.", *causes)))
    hint = None
    if result.status == "interrupted":
        hint = _BUILD_AGAIN
    elif result.reason and not result.incomplete:
        hint = f"{result.reason} If no draft of yours is the cause, stop and tell the owner."
    raise Refusal(ErrorCode.BUILD_FAILED, message, hint, **result.model_dump())
