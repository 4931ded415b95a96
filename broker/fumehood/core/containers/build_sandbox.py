"""A stager and a builder around one scratch volume, started ahead of the build that uses them."""

import asyncio
import tomllib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Final

from fumehood.core.bundle import GENERATORS
from fumehood.core.containers.builder import Builder, builder_spec
from fumehood.core.containers.dependencies import prepared_for, stale
from fumehood.core.containers.guests import Containers, guest_spec, site_owner, start_guest
from fumehood.core.policy.grants import Grants, View
from fumehood.core.policy.model import Build
from fumehood.core.policy.values import format_size
from fumehood.core.state.archive import OutputFile
from fumehood_common.messages.stager import (
    CheckInputs,
    CleanLog,
    Collect,
    DraftFile,
    HashPrepareInputs,
    MakeReport,
    Report,
    Stage,
    StartStager,
    mount_point,
)
from fumehood_common.paths import normalize
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import Sandbox
from fumehood_sandbox.guest import Guest, GuestFault, SiteMoved
from fumehood_sandbox.spec import MIB, ContainerSpec, SandboxSpec, Scratch, Stored, User

MAX_INPUT_BYTES: Final = 4096 * MIB
MAX_OUTPUT_FILES: Final = 200_000
# Each file costs kernel memory, even an empty one.
_BYTES_FOR_A_FILE: Final = 2048
# What the stager needs for the most files that a site may have, their content aside.
_STAGER_BYTES: Final = 768 * MIB
_STAGER_SECONDS: Final = 120


@dataclass(frozen=True)
class Plan:
    """What a sandbox is started for: a build, or its `prepare` step."""

    build: Build
    view: View
    runtime: str | None
    fields_to_clear: tuple[str, ...] = ()
    kept: Mapping[str, str] = field(default_factory=dict)
    """The volumes of prepared dependencies, by their path in the site."""
    prepared_from: str | None = None
    """The digest of the files that those were prepared from."""
    adjust_builder: Callable[[ContainerSpec], ContainerSpec] = lambda spec: spec
    more_containers: Callable[[User], dict[str, ContainerSpec]] = lambda _: {}


@dataclass
class BuildSandbox:
    containers: Sandbox
    stager: Guest
    builder: Builder
    room: tuple[int, int]
    """Smallest and largest input size that this volume was sized for."""
    prepared_from: str | None
    input_bytes: int = 0
    prepare_digest: str | None = None
    is_incomplete: bool = False

    async def stage(self, drafts: list[DraftFile]) -> bool:
        """Brings the copy up to date, unless the inputs need a volume of another size."""
        staged = await self.stager.ask(Stage(drafts=drafts, room=self.room), _STAGER_SECONDS)
        if staged.input_bytes > MAX_INPUT_BYTES:
            message = f"The build's inputs are over {format_size(MAX_INPUT_BYTES)}."
            hint = "Stop, and ask the owner to narrow its inputs."
            raise Refusal(ErrorCode.TOO_LARGE, message, hint)
        self.input_bytes, self.prepare_digest = staged.input_bytes, staged.prepare_digest
        self.is_incomplete = staged.is_incomplete
        return staged.prepare_digest is not None

    async def prepare_inputs(self) -> dict[str, str]:
        """The hash of each file that the `prepare` step reads."""
        return (await self.stager.ask(HashPrepareInputs(), _STAGER_SECONDS)).sha256_by_path

    def require_current_dependencies(self) -> None:
        if self.prepared_from not in (None, self.prepare_digest):
            raise stale("A file that its dependencies were prepared from has changed.")

    async def remove(self) -> None:
        await self.containers.remove()

    async def has_current_inputs(self) -> bool:
        try:
            return (await self.stager.ask(CheckInputs(), _STAGER_SECONDS)).are_current
        except SiteMoved:
            return False

    async def log_so_far(self, size: int) -> str:
        request = CleanLog(body=bytes(self.builder.untrusted_log[-size:]))
        return (await self.stager.ask(request, _STAGER_SECONDS)).text[-size:]

    async def report(self, failed: bool) -> Report:
        """What the log and the output say. Its body is the log as clean text."""
        request = MakeReport(failed=failed, body=bytes(self.builder.untrusted_log))
        return await self.stager.ask(request, _STAGER_SECONDS)

    async def output(self, max_bytes: int) -> AsyncIterator[list[OutputFile]]:
        files_left, more = MAX_OUTPUT_FILES, True
        while more:
            batch = await self.stager.ask(Collect(), _STAGER_SECONDS)
            more, body = batch.has_more, batch.body
            files_left -= len(batch.files) or 1
            max_bytes -= len(body)
            if files_left < 0 or max_bytes < 0:
                raise GuestFault("the stager sent more output than it may")
            files, start = [], 0
            for path, size, is_kept in batch.files:
                if path and normalize(path) == path and len(path) <= 1024 and size >= 0:
                    data = body[start : start + size] if is_kept else None
                    files.append(OutputFile(path, size, data))
                start += size * is_kept
            yield files


async def _start_sandbox(containers: Containers, plan: Plan, expected_bytes: int) -> BuildSandbox:
    build, view = plan.build, plan.view
    room = (expected_bytes - build.disk // 32, expected_bytes + build.disk // 32)
    engine = await containers.engine()
    owner = site_owner(engine, view)
    builder = plan.adjust_builder(builder_spec(build, owner))
    stager = replace(
        guest_spec("stager", view, owner, _STAGER_BYTES + room[1]),
        stored=tuple(Stored(name, f"/keep/{n}") for n, name in enumerate(plan.kept.values())),
        may_drop_root=owner.uid != builder.user.uid,
        yields_cpu=True,
    )
    kept = tuple(Stored(name, mount_point(f"/tmp/site/{path}")) for path, name in plan.kept.items())
    builder = replace(builder, stored=kept)
    specs = {"stager": stager, "builder": builder, **plan.more_containers(builder.user)}
    scratch = Scratch(room[1] + build.disk, (room[1] + build.disk) // _BYTES_FOR_A_FILE)
    sandbox = await engine.create(SandboxSpec(specs, scratch, plan.runtime))
    start = StartStager(
        view=view.settings,
        builder_uid=builder.user.uid,
        builder_gid=builder.user.gid,
        output=build.output_directories,
        max_output_bytes=build.disk + room[1],
        problem_patterns=_problem_patterns(),
        fields_to_clear=plan.fields_to_clear,
        stand_ins=build.stand_ins,
        prepare_inputs=build.prepare.inputs if build.prepare else [],
        kept=list(plan.kept),
    )
    staging = asyncio.create_task(start_guest(sandbox, "stager", view, start))
    try:
        if plan.kept:  # The stager makes the mount points, or they would be root's.
            await staging
        started = Builder(await sandbox.start("builder"), build)
        await started.acknowledgement()
        return BuildSandbox(sandbox, await staging, started, room, plan.prepared_from)
    except BaseException:
        if not staging.cancel() and not staging.cancelled():
            staging.exception()  # Retrieved, so that it is not logged as lost.
        containers.background.start(sandbox.remove())
        raise


async def sandbox_for_build(
    containers: Containers, grants: Grants, name: str, drafts: list[DraftFile], expected_bytes: int
) -> BuildSandbox:
    build, posts = grants.policy.builds[name], grants.policy.posts
    with containers.starting():
        prepared = await prepared_for(containers, name, build) if build.prepare else None
    plan = Plan(
        build,
        grants.inputs[name],
        grants.policy.sandbox.runtime,
        fields_to_clear=tuple(posts.draft_flag) if posts and build.clear_draft_flag else (),
        kept=prepared.volumes if prepared else {},
        prepared_from=prepared.inputs_digest if prepared else None,
    )
    return await staged_sandbox(containers, plan, drafts, expected_bytes)


async def staged_sandbox(
    containers: Containers, plan: Plan, drafts: list[DraftFile], expected_bytes: int
) -> BuildSandbox:
    # A volume's size is fixed before a stager can measure the inputs. It is guessed from the
    # last measure, and a wrong guess costs one more start.
    for _ in range(3):
        with containers.starting():
            sandbox = await _start_sandbox(containers, plan, expected_bytes)
        fits = False
        try:
            fits = await sandbox.stage(drafts)
        finally:
            if not fits:
                containers.background.start(sandbox.remove())
        if fits:
            return sandbox
        expected_bytes = sandbox.input_bytes
    raise Refusal(ErrorCode.TOOL_EXECUTION_FAILED, "The build's inputs keep changing in size.")


@cache
def _problem_patterns() -> list[dict[str, Any]]:
    """A policy does not name its generator, so the patterns of all are tried."""
    files = sorted(GENERATORS.glob("*.toml"))
    return [rule for file in files for rule in tomllib.loads(file.read_text("utf-8"))["problems"]]
