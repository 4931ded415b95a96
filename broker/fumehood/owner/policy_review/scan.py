"""Has a container search the files within reach for secrets.

The policy may be a stranger's and unapproved. So it chooses no image, command or runtime, and
cannot aim the scan beyond its own repository and the paths that the owner has approved.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Final, NamedTuple

from fumehood.contract import event_loop
from fumehood.core import approval
from fumehood.core.containers.guests import open_containers
from fumehood.core.containers.resident import ResidentGuest
from fumehood.core.engine_record import record_engine, recorded_socket
from fumehood.core.policy.grants import Grants, View
from fumehood.core.policy.ignore_files import IgnoreFiles
from fumehood.core.project import Project
from fumehood.owner.policy_review.git import repository_of
from fumehood.owner.policy_review.reach import Reach
from fumehood.owner.policy_review.secrets import KINDS, NOT_A_SECRET, SIGNS
from fumehood.owner.policy_review.versions import approved_version
from fumehood_common.messages.scanner import Scan, StartScanner
from fumehood_common.paths import is_within
from fumehood_common.rules import PathRules
from fumehood_sandbox.engine import EngineUnreachable, ImageMissing, SandboxError
from fumehood_sandbox.guest import Guest, GuestFault
from fumehood_sandbox.spec import MIB

_SECONDS: Final = 300
_NOT_SCANNED: Final = "File content was not scanned for secrets"
_START: Final = StartScanner(kinds=KINDS, signs=SIGNS, exemption=NOT_A_SECRET)


class Hit(NamedTuple):
    real: str
    line: int
    kind: str
    is_exempt: bool
    """Whether its line says that it is not a secret."""
    digest: int


def scan(
    project: Project, grants: Grants, reach: Callable[[], Reach]
) -> tuple[list[Hit], list[str]]:
    """What was found, and what was left out. `reach` is asked once the container is up."""
    trusted = approved_version(project).grants
    permitted = [repository_of(project.policy_file) or str(project.policy_file.parent)]
    permitted += [real for view in trusted.views.values() for real in view.places.values()]
    mounts = {real: found for view in grants.views.values() for _, real, found in view.mounts}
    beyond = {real for real in mounts if not any(is_within(real, top) for top in permitted)}
    left_out = [
        f"{_NOT_SCANNED} in {real}: it is outside the repository, and not approved."
        for real in sorted(beyond)
    ]
    numbered = tuple((str(n), real, mounts[real]) for n, real in enumerate(mounts.keys() - beyond))
    if not numbered:
        return [], left_out
    view = View(numbered, {}, PathRules({}, []), {})
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if os.environ.get("DOCKER_HOST") or not recorded_socket(project):
                # A review must not choose the engine that the broker will use.
                project = project._replace(state_root=Path(scratch))
                record_engine(project)
                # Loaded again only to refuse a mount that holds this engine's socket.
                approval.load(project, grants.source, ignore_files=IgnoreFiles(search=False))
            hits, unscanned = event_loop.run(_scan(project, trusted, view, reach))
    except EngineUnreachable:
        return [], [f"{_NOT_SCANNED}: no container engine answers. Start Docker."]
    except ImageMissing as missing:
        return [], [f"{_NOT_SCANNED}: {missing}. `fumehood setup --image fumehood-guest` makes it."]
    except SandboxError as error:
        return [], [f"{_NOT_SCANNED}: {error}."]
    return hits, left_out + unscanned


async def _scan(
    project: Project, trusted: Grants, view: View, reach: Callable[[], Reach]
) -> tuple[list[Hit], list[str]]:
    async def work(guest: Guest) -> tuple[list[Hit], list[str]]:
        request, reals = _request(view, reach())
        answer = await guest.ask(Scan(directories=request), _SECONDS)
        try:
            hits = {
                Hit(reals[hit.file], hit.line, KINDS[hit.kind][0], hit.is_exempt, hit.digest)
                for hit in answer.hits
            }
            unscanned = [
                f"{_NOT_SCANNED} in {reals[n]}: it is unreadable." for n in answer.unreadable
            ]
        except IndexError:
            raise GuestFault("the scanner named a file or a kind that it was not given") from None
        if answer.has_more:
            unscanned.append("More lines seem to hold secrets than can be listed.")
        return sorted(hits), unscanned

    async with open_containers(project) as containers:
        resident = ResidentGuest(containers, "scanner", 512 * MIB)
        try:
            return await resident.use(trusted, view, _START, work)
        finally:
            await resident.close()


def _request(view: View, reach: Reach) -> tuple[dict[str, list[str]], list[str]]:
    """The files' names by their directory in the container, and their real paths in that order."""
    by_directory = defaultdict(list)
    lone = {real: number for number, real, _ in view.mounts if real in reach.files}
    for real in reach.files:
        if real not in lone:
            directory, _, name = real.rpartition("/")
            by_directory[directory].append(name)
    request, reals = {"": list(lone.values())}, list(lone)
    for directory, names in by_directory.items():
        for number, top, _ in view.mounts:
            if is_within(directory, top):
                request[number + directory.removeprefix(top)] = names
                reals += [f"{directory}/{name}" for name in names]
                break
    return request, reals
