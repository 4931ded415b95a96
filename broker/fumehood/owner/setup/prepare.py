"""A build's `prepare` step: the one container with a network, started only by the owner."""

import asyncio
import hashlib
import json
import secrets
from contextlib import closing, suppress
from typing import Final

from fumehood.core.bundle import GUEST_IMAGE, image_tag
from fumehood.core.containers.build_sandbox import BuildSandbox, Plan, staged_sandbox
from fumehood.core.containers.dependencies import Prepared, prepared_records, recipe_of
from fumehood.core.containers.guests import Containers, open_containers
from fumehood.core.engine_record import record_engine
from fumehood.core.policy.grants import Grants
from fumehood.core.project import OwnerError, Project, replace_file
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import open_database
from fumehood.owner.setup.network import ADVICE, Network, with_network
from fumehood.owner.terminal import Progress, safe, say, working
from fumehood_common.refusal import Refusal
from fumehood_sandbox.engine import SandboxError
from fumehood_sandbox.spec import MIB, ContainerSpec, Limits, Stored, User

_INPUTS_IN_A_RECORD: Final = 10
_KEEP_SCRIPT: Final = """
number=0
for kept; do
  cd "/tmp/site/$kept" || exit
  find . -mindepth 1 -maxdepth 1 -exec cp -a -t "/keep/$number" {} + || exit
  number=$((number + 1))
done
sync -f /keep/0
"""


async def prepare(project: Project, grants: Grants, name: str, network: Network) -> bool:
    """Returns False if there was nothing to do."""
    with working(f"Preparing the dependencies of {name}") as progress:
        async with open_containers(project) as containers:
            try:
                return await _prepare(containers, grants, name, network, progress)
            except Refusal as refusal:
                raise OwnerError(refusal.message) from refusal
            finally:
                await containers.background.idle.wait()
                await _remove_unused(containers)


def changed_since_last_time(project: Project, grants: Grants, name: str) -> list[str]:
    """The step's inputs that differ from those that it last ran on."""
    if not (last := prepared_records(project).get(name)) or last.inputs is None:
        return []
    tree, now = grants.prepare_inputs[name].tree(), {}
    try:
        for entry in (entry for entry in tree.walk("") if not entry.is_directory):
            with tree.open(entry.path) as file:
                now[entry.path] = hashlib.file_digest(file, "sha256").hexdigest()
    except Refusal as refusal:
        raise OwnerError(refusal.message) from refusal
    return _differing(last.inputs, now)


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(path for path in old | new if old.get(path) != new.get(path))


async def _prepare(
    containers: Containers, grants: Grants, name: str, network: Network, progress: Progress
) -> bool:
    build, engine = grants.policy.builds[name], await containers.engine()
    assert build.prepare
    step = build.prepare
    volumes = {path: f"fumehood-kept-{secrets.token_hex(6)}" for path in step.keep}
    as_build = build.model_copy(
        update={
            **step.model_dump(include={"command", "env"}),
            "timeout": step.timeout,
            "memory": step.memory,
            "disk": step.memory,
            "processes": 4096,
            "cpus": engine.capacity.cpus,
            "output": None,
            "stand_ins": {},
        }
    )
    plan = Plan(
        as_build,
        grants.prepare_inputs[name],
        None,  # A runtime such as gVisor is set up without a network.
        adjust_builder=lambda spec: with_network(spec, network),
        more_containers=lambda user: {"keeper": _keeper(user, volumes)},
    )
    sandbox = await staged_sandbox(containers, plan, [], 0)
    try:
        recipe, inputs = await recipe_of(containers, build), await sandbox.prepare_inputs()
        prepared = Prepared(recipe, sandbox.prepare_digest or "", volumes, inputs)
        records = prepared_records(containers.project)
        last = records.get(name)
        if (
            last
            and (last.recipe, last.inputs_digest) == (recipe, prepared.inputs_digest)
            and {*last.volumes.values()} <= {*await engine.stored()}
        ):
            return False
        changed = _differing((last and last.inputs) or {}, inputs)
        _announce(containers.project, grants.sha256, name, changed)
        await _run(sandbox, progress)
    finally:
        await sandbox.remove()
    records = {build: kept for build, kept in records.items() if build in grants.prepare_inputs}
    replace_file(containers.project.prepared, json.dumps(records | {name: prepared}).encode())
    record_engine(containers.project)
    return True


def _announce(project: Project, policy: str, build: str, changed: list[str]) -> None:
    """Audits the step before it runs, so that the log also has one that fails or is killed."""
    if changed:
        say(safe(f"The `prepare` step of {build} runs on new or changed {', '.join(changed)}."))
    with closing(open_database(project)) as database, database.transaction():
        # In batches, since the audit log replaces a long list by its hash.
        for start in range(0, len(changed) or 1, _INPUTS_IN_A_RECORD):
            inputs = changed[start : start + _INPUTS_IN_A_RECORD]
            arguments = {"build": build, "changedInputs": inputs}
            AuditLog(database).append_owner_action("prepare", arguments, policy)


async def _run(sandbox: BuildSandbox, progress: Progress) -> None:
    await sandbox.builder.release()
    running = asyncio.create_task(sandbox.builder.outcome())
    while not (await asyncio.wait([running], timeout=0.5))[0]:
        progress((await sandbox.log_so_far(500)).strip().rpartition("\n")[2])
    if (outcome := running.result()).status != "succeeded":
        why = outcome.reason or f"It exited with {outcome.exit_code}. {ADVICE}"
        raise OwnerError(f"The `prepare` step failed. {why}\n{await sandbox.log_so_far(3000)}")
    sandbox.builder.container.hang_up()
    await sandbox.builder.container.ending()
    progress("Keeping the result")
    keeper = await sandbox.containers.start("keeper")
    await keeper.stdout.read()
    if (await keeper.ending()).exit_code:
        words = keeper.untrusted_stderr.decode(errors="replace")
        raise OwnerError(f"The `prepare` step did not make what `keep` names:\n{words}")


def _keeper(user: User, volumes: dict[str, str]) -> ContainerSpec:
    """Copies what `keep` names into volumes. It mounts no host path for a link to lead to."""
    return ContainerSpec(
        image=image_tag(GUEST_IMAGE),
        command=("sh", "-c", _KEEP_SCRIPT, "keep", *volumes),
        user=user,
        limits=Limits(1024 * MIB, 64, 2),
        stored=tuple(Stored(name, f"/keep/{n}", True) for n, name in enumerate(volumes.values())),
    )


async def _remove_unused(containers: Containers) -> None:
    records = prepared_records(containers.project).values()
    used = {name for record in records for name in record.volumes.values()}
    with suppress(SandboxError):
        engine = await containers.engine()
        for name in set(await engine.stored()) - used:
            with suppress(SandboxError):  # A waiting builder has it; the next setup removes it.
                await engine.remove_stored(name)
