"""One run of a build, from its place in the queue to its archive."""

import asyncio
import logging
import secrets
import sqlite3
from contextlib import closing, suppress
from typing import Final, NamedTuple

import anyio

from fumehood.broker.tools import Call
from fumehood.broker.tools.builds.queue import BuildQueue
from fumehood.broker.tools.builds.warm_sandboxes import WarmSandboxes
from fumehood.contract.builds import BuildResult, BuiltDraft, Status
from fumehood.core.approval import PolicyInForce
from fumehood.core.containers.build_sandbox import BuildSandbox
from fumehood.core.containers.builder import Outcome
from fumehood.core.containers.guests import Containers, as_refusal
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.values import format_size
from fumehood.core.state.archive import ArchiveWriter
from fumehood.core.state.drafts import Draft
from fumehood.core.state.runs import RunStore
from fumehood_common.messages.stager import DraftFile, Report
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import SandboxError
from fumehood_sandbox.guest import SiteMoved

log = logging.getLogger(__name__)
LOG_TAIL: Final = 2000
# Removing containers takes both processors of a small machine, so it waits for the reply to go.
_REPLY_SECONDS: Final = 0.01
_STAGING_SECONDS: Final = 5
_NO_NETWORK: Final = (
    "The build wants the network, and builds have none. If no draft asks for it, tell the owner: "
    "they can fetch it in a `prepare` step, keep it in the site, or switch it off."
)
_INCOMPLETE: Final = (
    "Some of the build's inputs were kept out, as links or for names like those of secrets, so "
    "the owner's run may give another result. Tell the owner: `fumehood policy check` names them."
)


def exposure(grants: Grants, build: str) -> str:
    """A hash of the rules that choose what a build can see. Its output is shown only under them."""
    return grants.inputs[build].rules_sha256 if build in grants.inputs else ""


class RunContext(NamedTuple):
    """What all runs share."""

    policy: PolicyInForce
    containers: Containers
    store: RunStore
    sandboxes: WarmSandboxes
    queue: BuildQueue


class Run:
    def __init__(
        self, context: RunContext, call: Call, build: str, drafts: dict[Draft, str]
    ) -> None:
        self.caller = call.caller
        self.grants = call.grants
        self.drafts = drafts
        self.result = BuildResult(
            id=secrets.token_hex(6),
            build=build,
            status="queued",
            drafts=[BuiltDraft(slug=d.slug, locale=d.locale, revision=d.revision) for d in drafts],
        )
        self.refusal: Refusal | None = None
        """Why the command never started."""
        self.ended = asyncio.Event()
        """Set once the result is final. The output is archived after that."""
        self.archived = asyncio.Event()
        self.sandbox: BuildSandbox | None = None
        self.waiters = 0
        self._context = context
        self._stopped_as: Status = "cancelled"
        self._log = b""
        self._is_staging = False
        self._started = asyncio.Event()
        context.store.add(self.caller, self.exposure, self.result)
        self._stoppable = anyio.CancelScope()
        self._has_outcome = False

    @property
    def exposure(self) -> str:
        return exposure(self.grants, self.result.build)

    async def has_current_inputs(self) -> bool:
        """Whether it has not ended, and its inputs are what a new run would be given."""
        if not self._is_staging:
            return self._is_going
        with anyio.move_on_after(_STAGING_SECONDS):
            await self._started.wait()
        with suppress(SandboxError, Refusal):
            return bool(self.sandbox and await self.sandbox.has_current_inputs()) and self._is_going
        return False

    @property
    def _is_going(self) -> bool:
        return not self._has_outcome and not self._stoppable.cancel_called

    def stop(self, status: Status) -> None:
        self._stopped_as = status
        self._stoppable.cancel()

    async def _build(self) -> Outcome:
        context, name = self._context, self.result.build
        capacity = (await context.containers.engine()).capacity
        async with context.queue.turn(self.caller, self.grants.policy.builds[name], capacity):
            self._is_staging = True
            try:
                self.sandbox = await self._start()
            except SiteMoved:
                context.policy.forget()
                self.sandbox = await self._start()
            self._started.set()
            self.result.status, self.result.incomplete = "running", self.sandbox.is_incomplete
            return await self.sandbox.builder.outcome()

    async def _start(self) -> BuildSandbox:
        # The policy may have changed, or a mount gone stale, during the wait.
        grants = self._context.policy.get_or_none()
        if not grants or self.result.build not in grants.policy.builds:
            message = "The policy changed while the build waited."
            raise Refusal(ErrorCode.POLICY_NOT_APPROVED, message)
        self.grants = grants
        files = [
            DraftFile(
                path=d.path,
                slug=d.slug,
                locale=d.locale,
                title=d.title,
                content=text,
                state=d.state,
            )
            for d, text in self.drafts.items()
            if self._is_input(d)
        ]
        return await self._context.sandboxes.running(grants, self.result.build, files)

    async def execute(self) -> None:
        try:
            try:
                await self._conclude(await self._outcome())
                self._context.store.finish(self.exposure, self.result, self.refusal)
            except Exception:
                log.exception("The result of %s is lost", self.result.id)
                self.result.status = "interrupted"
                self.result.reason = "The broker could not keep its result. Build again."
            finally:
                self._started.set()
                self.ended.set()
            if self.sandbox:
                await asyncio.sleep(_REPLY_SECONDS)
                self.sandbox.builder.container.hang_up()
                # The next sandbox is for the policy as it is now, which may have changed.
                grants = self._context.policy.get_or_none()
                if grants and self.result.build in grants.policy.builds:
                    self._context.sandboxes.warm(grants, self.result.build)
            await self._archive()
        except (SandboxError, Refusal, OSError, sqlite3.Error) as error:
            log.warning("The output of %s is not kept: %s", self.result.id, error)
        finally:
            if self.sandbox:
                self._context.containers.background.start(self.sandbox.remove())
            self.archived.set()

    async def _outcome(self) -> Outcome:
        try:
            with self._stoppable:
                return await self._build()
            by_broker = self._stopped_as == "interrupted"
            return Outcome(self._stopped_as, "The broker was stopped." if by_broker else None)
        except SandboxError as error:
            log.warning("%s did not start: %s", self.result.id, error)
            self.refusal = as_refusal(error)
        except Refusal as refusal:
            self.refusal = refusal
        finally:
            self._has_outcome = True
        return Outcome("interrupted", self.refusal.message)

    async def _conclude(self, outcome: Outcome) -> None:
        report = Report()
        if self.sandbox:
            if outcome.status != "succeeded":
                self.sandbox.builder.container.hang_up()
            self.result.duration_ms = self.sandbox.builder.duration_ms
            try:
                report = await self.sandbox.report(failed=outcome.status != "succeeded")
            except SandboxError as error:
                log.warning("The stager of %s failed: %s", self.result.id, error)
                outcome = Outcome("interrupted", "Its sandbox was stopped. Build again.")
        self._log = report.body
        if report.too_large:
            outcome = Outcome("output_limit", report.too_large, outcome.exit_code)
        elif report.disk_full and outcome.status in ("succeeded", "failed"):
            # A command that goes on after a failed write leaves an output that cannot be trusted.
            disk = format_size(self.grants.policy.builds[self.result.build].disk)
            reason = f"It filled its disk: {disk}, or too many files."
            outcome = Outcome("failed", reason, outcome.exit_code)
        elif report.wants_network and outcome.status in ("failed", "timed_out"):
            outcome.reason = " ".join(filter(None, (outcome.reason, _NO_NETWORK)))
        elif report.missing_output:
            outcome.reason = f"It made no directory {report.missing_output}; a link does not count."
        result = self.result
        if result.incomplete:
            outcome.reason = " ".join(filter(None, (outcome.reason, _INCOMPLETE)))
        result.status, result.reason = outcome.status, outcome.reason
        result.exit_code = outcome.exit_code
        result.problems, result.file_count = report.problems, report.file_count
        result.log_tail = self._log[-LOG_TAIL:].decode(errors="ignore")
        pages = iter(report.pages)
        for draft, built in zip(self.drafts, result.drafts, strict=True):
            if outcome.status != "succeeded":
                built.reason = "The build did not succeed."
            elif self._is_input(draft):
                built.page, built.reason = next(pages)
            else:
                built.reason = f"{draft.path} is not among this build's inputs."

    async def _archive(self) -> None:
        runs, previews = self._context.store, self.grants.policy.previews
        with closing(ArchiveWriter(runs.archive_file(self.result.id), self._log)) as writer:
            await asyncio.to_thread(writer.start)
            if self.sandbox and self.result.status == "succeeded" and self.result.file_count:
                disk = self.grants.policy.builds[self.result.build].disk
                async for files in self.sandbox.output(disk + self.sandbox.room[1]):
                    await asyncio.to_thread(writer.add, files)
            runs.keep_archive(self.result.id, await asyncio.to_thread(writer.finish))
        runs.prune(previews.keep, previews.size)

    def _is_input(self, draft: Draft) -> bool:
        return self.grants.inputs[self.result.build].rules.judge(draft.path).allowed
