"""The owner's yes to a policy, kept outside the repository, and the policy that is in force."""

import base64
import fcntl
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from fumehood.core.engine_record import recorded_socket
from fumehood.core.policy.compare import changes, denials_undone
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.ignore_files import IgnoreFiles
from fumehood.core.policy.parse import InvalidPolicy, read_policy
from fumehood.core.policy.routes import require_expectations
from fumehood.core.project import OwnerError, Project, read_if_present, replace_file, version_of
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import open_database
from fumehood_common.gitignore import Snapshot, snapshot_from_json

MAX_SNAPSHOTS: Final = 32
_IN_FORCE: Final = "in-force.json"


class NotApproved(OwnerError):
    def __init__(self, why: str) -> None:
        super().__init__(f"{why} Run `fumehood policy approve`.")
        self.why = why


class Approval(NamedTuple):
    grants: Grants
    """The approved policy, with its links resolved as they were at the approval."""
    is_pinned: bool
    last_in_force: Grants
    """The approved policy or a narrower one. What it denies stays denied until the next yes."""
    sha256: str
    """The hash of the approval's file. in-force.json begins with it, and so lapses with it."""

    @property
    def ignored(self) -> list[Snapshot]:
        """All of git's ignore rules that have been in force since the approval."""
        return self.last_in_force.ignored


class _Recorded(IgnoreFiles):
    """The stored ignore rules alone, with no look at the disk."""

    def snapshots(self, scope: object) -> list[Snapshot]:
        return self._earlier


def load(
    project: Project,
    source: bytes | None = None,
    realpath: Callable[[str], str] | None = None,
    ignore_files: IgnoreFiles | None = None,
) -> Grants:
    """What the policy would grant, approved or not.

    By default, ignore rules that were loosened since the last approval still hold.
    """
    off_limits = {str(project.state_root): "Fumehood's state directory"}
    socket = recorded_socket(project) or os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
    if socket.startswith("/"):
        off_limits[os.path.realpath(socket)] = "an engine's socket"
    source = read_policy(project.policy_file) if source is None else source
    if not ignore_files:
        former = approved(project)
        ignore_files = IgnoreFiles(former.ignored if former else ())
    grants = Grants(source, project.policy_file, off_limits, ignore_files, realpath)
    require_expectations(grants)
    return grants


def for_review(project: Project) -> tuple[Grants, str | None]:
    """What the policy grants, and why it is not in force, if an earlier one was approved.

    It records the present deny and ignore rules, as a call does. So a file that the owner is told
    is out of reach stays so until the next approval.
    """
    try:
        return PolicyInForce(project, search=True).get(), None
    except NotApproved as unapproved:
        return load(project), unapproved.why if project.approval.exists() else None


def approve(project: Project, grants: Grants, pinned: bool = False) -> None:
    # The pinned hash does not cover ignore files, so their earlier rules are kept too.
    record = _record_of(grants, grants.ignored if pinned else grants.ignored[-1:])
    record |= {"pinned": pinned, "time": datetime.now(UTC).isoformat()}
    project.make_directory()
    replace_file(project.approval, json.dumps(record, indent=2).encode())


def approve_on_record(
    project: Project, grants: Grants, pinned: bool = False, action: str = "policy approve"
) -> None:
    arguments = {"pinned": pinned, "root": grants.root}
    with closing(open_database(project)) as database, database.transaction(durable=True):
        AuditLog(database).append_owner_action(action, arguments, grants.sha256)
        approve(project, grants, pinned)


def pin(project: Project, sha256: str) -> Grants:
    """Approves the file if it has this hash. No other is then in force, not even a narrower one."""
    grants = load(project)
    if grants.sha256 != sha256.lower().removeprefix("sha256:"):
        raise OwnerError(f"The policy's SHA-256 is {grants.sha256}, not the pinned one.")
    # A hash says nothing of links, so pinning again at a restart must not approve a swapped one.
    if (former := approved(project)) and former.grants.sha256 == grants.sha256:
        _require_no_wider(grants, former)
    approve_on_record(project, grants, pinned=True)
    return grants


def approved(project: Project) -> Approval | None:
    # One that is damaged, or that this version cannot read, approves nothing.
    with suppress(ValueError, KeyError, TypeError, InvalidPolicy):
        stored = read_if_present(project.approval) or b""
        record, sha256 = json.loads(stored), hashlib.sha256(stored).hexdigest()
        grants = latest = _grants_of(project, record)
        since = read_if_present(project.directory / _IN_FORCE) or b""
        if since.startswith(sha256.encode()):
            latest = _grants_of(project, json.loads(since.removeprefix(sha256.encode())))
        return Approval(grants, record["pinned"], latest, sha256)
    return None


class PolicyInForce:
    """Looks at the file, the approval, the mounted paths and the ignore files on every call."""

    def __init__(self, project: Project, search: bool = False) -> None:
        """`search` looks for new ignore files at once, and not only when a container meets one."""
        self._project = project
        self._records = (project.approval, project.directory / _IN_FORCE)
        self._grants: Grants | None = None
        self._versions: object = None
        self._must_search = search

    def get(self) -> Grants:
        """Raises InvalidPolicy or NotApproved."""
        source = read_policy(self._project.policy_file)
        versions = [version_of(record) for record in self._records]
        grants = self._grants
        if grants and (source, versions) == (grants.source, self._versions) and grants.is_current():
            return grants
        self._grants = None
        if not versions[0]:
            load(self._project, source, ignore_files=IgnoreFiles(search=False))
            raise NotApproved("The policy has not been approved.")
        # The owner's commands note what is in force too, and no such note may be lost.
        with open(self._project.directory / "in-force.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            grants = self._load(source)
            self._versions = [versions[0], version_of(self._records[1])]
        self._grants, self._must_search = grants, False
        return grants

    def forget(self) -> None:
        """Makes `get` load anew, after a container met a moved path or a new ignore file."""
        self._grants, self._must_search = None, True

    def get_or_none(self) -> Grants | None:
        try:
            return self.get()
        except (InvalidPolicy, NotApproved, ValueError, OSError):  # A record may be damaged.
            return None

    def _load(self, source: bytes) -> Grants:
        approval = approved(self._project)
        ignore_files = IgnoreFiles(approval.ignored if approval else (), self._must_search)
        grants = load(self._project, source, ignore_files=ignore_files)
        if not approval:
            raise NotApproved("The policy has not been approved.")
        _require_no_wider(grants, approval)
        if denials_undone(approval.last_in_force, grants):
            raise NotApproved("The policy would bring back files that it has denied.")
        if len(grants.ignored) > MAX_SNAPSHOTS:
            raise NotApproved("Git's ignore rules have been loosened many times.")
        if (grants.sha256, grants.ignored) != (approval.last_in_force.sha256, approval.ignored):
            note = approval.sha256 + "\n" + json.dumps(_record_of(grants, grants.ignored))
            replace_file(self._records[1], note.encode())
        return grants


def _record_of(grants: Grants, ignored: list[Snapshot]) -> dict[str, Any]:
    return {
        "sha256": grants.sha256,
        "source": base64.b64encode(grants.source).decode(),
        "realPaths": grants.real_paths,
        "ignored": ignored,
    }


def _grants_of(project: Project, record: dict[str, Any]) -> Grants:
    # The first release kept no ignore rules with an approval.
    ignored = _Recorded(map(snapshot_from_json, record.get("ignored", [[]])))
    source, real_paths = base64.b64decode(record["source"]), record["realPaths"]
    return Grants(source, project.policy_file, {}, ignored, real_paths.__getitem__)


def _require_no_wider(grants: Grants, approval: Approval) -> None:
    if approval.grants.sha256 == grants.sha256:
        if approval.grants.real_paths != grants.real_paths:
            raise NotApproved("A path in the policy leads elsewhere than when it was approved.")
    elif approval.is_pinned:
        raise NotApproved("The policy is not the one that was pinned.")
    elif any(change.effect == "wider" for change in changes(approval.grants, grants)):
        raise NotApproved("The policy has changed, and may grant more than was approved.")
