"""Whether policy, state, engine and images are in order."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Final, Literal, NamedTuple

from fumehood.contract import event_loop
from fumehood.core.approval import NotApproved, PolicyInForce, approved, load
from fumehood.core.bundle import GUEST_IMAGE, image_tag
from fumehood.core.containers.build_sandbox import sandbox_for_build
from fumehood.core.containers.guests import Containers, as_refusal, open_containers
from fumehood.core.engine_record import recorded_socket
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.core.project import OwnerError, Project
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import open_database
from fumehood.owner.policy_review.check import check
from fumehood_common.refusal import Refusal
from fumehood_sandbox.engine import ImageMissing, SandboxError, StoredMissing

_LOW_DISK_BYTES: Final = 256 * 2**20
_APPROVE: Final = "Run `fumehood policy approve`."
_SET_UP: Final = "Run `fumehood setup`."
_START_ENGINE: Final = (
    "Start Docker, and see that `docker info` works for this user (on Linux, join the docker "
    "group). After a change of DOCKER_HOST or of context, run `fumehood setup`."
)


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def passed_if(condition: object, name: str, detail: str, fix: str) -> Check:
    """`detail` states what is true if the check passes."""
    if condition:
        return Check(name, "ok", detail)
    return Check(name, "failed", f"Not so: {detail}", fix)


def check_policy(project: Project) -> tuple[Check, Grants | None]:
    try:
        grants = PolicyInForce(project, search=True).get()
    except InvalidPolicy as invalid:
        fix = "Mend it, then run `fumehood policy approve`."
        return Check("policy", "failed", "; ".join(map(str, invalid.mistakes)), fix), None
    except NotApproved as unapproved:
        return Check("policy", "failed", unapproved.why, _APPROVE), load(project)
    if (approval := approved(project)) and approval.grants.sha256 != grants.sha256:
        detail = (
            f"in force ({grants.sha256[:12]}), as an edit that grants no more than you approved"
        )
        return Check("policy", "warning", detail, _APPROVE), grants
    return Check("policy", "ok", f"valid and approved ({grants.sha256[:12]})"), grants


def review_policy(project: Project) -> list[Check]:
    checked = check(project)
    fix = "Run `fumehood policy check` again once that is mended."
    warnings = [Check("policy", "warning", text, fix) for text in checked.left_out]
    for found in checked.findings:
        if found.rank != "note":
            place = f"Line {found.line}: " if found.line else ""
            warnings.append(Check("policy", "warning", place + found.message, found.fix))
    return warnings


def check_state(project: Project) -> Check:
    try:
        with closing(open_database(project)) as database:
            count, _, broken = AuditLog(database).verify()
    except (OwnerError, OSError, sqlite3.Error) as error:
        fix = f"See that {project.directory} is yours and that its disk has room."
        return Check("state", "failed", str(error), fix)
    if broken:
        fix = f"Keep a copy of {project.database}, and find out who wrote to it."
        return Check("state", "failed", f"Audit record {broken.id} {broken.what}.", fix)
    if shutil.disk_usage(project.directory).free < _LOW_DISK_BYTES:
        fix = f"Make room for {project.directory}."
        return Check("state", "warning", "Its disk is nearly full.", fix)
    return Check("state", "ok", f"{count} audit records, hash chain whole")


def check_engine(project: Project, grants: Grants | None) -> list[Check]:
    try:
        return event_loop.run(_check_engine(project, grants))
    except SandboxError as error:
        return [Check("engine", "failed", str(error), _START_ENGINE)]


def check_confinement(project: Project) -> Check:
    if sys.platform != "linux":
        detail = "The server is not confined on this system."
        return Check("S1 server", "warning", detail, "Run Fumehood under Docker Compose.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        Path(scratch, "canary").touch()
        port = str(listener.getsockname()[1])
        targets = [f"{scratch}/canary", recorded_socket(project) or "", port]
        command = [sys.executable, "-P", "-m", "fumehood.server.probe", *targets]
        done = subprocess.run(command, capture_output=True, text=True, cwd=os.sep)
    fix = "Install libseccomp2, on a kernel with seccomp filters, or use Docker Compose."
    if done.returncode:
        return Check("S1 server", "failed", done.stderr.strip().rpartition("\n")[2], fix)
    found = json.loads(done.stdout)
    detail = f"under {' and '.join(found['mechanisms'])}, it reaches no file, socket or program"
    return passed_if(not any(found["worked"].values()), "S1 server", detail, fix)


async def _check_engine(project: Project, grants: Grants | None) -> list[Check]:
    builds = grants.policy.builds if grants else {}
    async with open_containers(project) as containers:
        engine = await containers.engine()
        cpus, memory_bytes = engine.capacity
        detail = f"it answers; {cpus} processors, {memory_bytes // 2**20} MiB"
        checks = [Check("engine", "ok", detail)]
        for image in dict.fromkeys([GUEST_IMAGE, *(build.image for build in builds.values())]):
            try:
                await engine.image_id(image_tag(image))
                checks.append(Check("image", "ok", image_tag(image)))
            except ImageMissing:
                checks.append(Check("image", "failed", f"{image} is missing.", _SET_UP))
        for name, build in builds.items():
            if grants and build.prepare and all(check.status == "ok" for check in checks):
                try:
                    await _require_prepared(containers, grants, name)
                except Refusal as stale:
                    checks.append(Check(f"build {name}", "failed", stale.message, _SET_UP))
    return checks


async def _require_prepared(containers: Containers, grants: Grants, name: str) -> None:
    """Refuses as a build would, but runs nothing."""
    try:
        sandbox = await sandbox_for_build(containers, grants, name, [], 0)
    except StoredMissing as error:
        raise as_refusal(error) from error
    await sandbox.remove()
    sandbox.require_current_dependencies()
