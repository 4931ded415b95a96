"""The owner's yes to a policy, kept outside the repository, and the policy that is in force."""

import base64
import json
import os
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from fumehood.engine_record import recorded_socket
from fumehood.policy.compare import changes
from fumehood.policy.grants import Grants
from fumehood.policy.parse import InvalidPolicy, read_policy
from fumehood.policy.routes import require_expectations
from fumehood.project import OwnerError, Project, read_if_present, replace_file, version_of
from fumehood.state.audit import AuditLog
from fumehood.state.database import open_database


class NotApproved(OwnerError):
    def __init__(self, why: str) -> None:
        super().__init__(f"{why} Run `fumehood policy approve`.")
        self.why = why


class Approval(NamedTuple):
    grants: Grants
    """With each path leading where it did then."""
    is_pinned: bool


def load(
    project: Project, source: bytes | None = None, realpath: Callable[[str], str] | None = None
) -> Grants:
    """What the policy would grant, approved or not."""
    off_limits = {str(project.state_root): "Fumehood's state directory"}
    socket = recorded_socket(project) or os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
    if socket.startswith("/"):
        off_limits[os.path.realpath(socket)] = "an engine's socket"
    source = read_policy(project.policy_file) if source is None else source
    grants = Grants(source, project.policy_file, off_limits, realpath)
    require_expectations(grants)
    return grants


def approve(project: Project, grants: Grants, pinned: bool = False) -> None:
    approval = {
        "sha256": grants.sha256,
        "source": base64.b64encode(grants.source).decode(),
        "realPaths": grants.real_paths,
        "pinned": pinned,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    project.make_directory()
    replace_file(project.approval, json.dumps(approval, indent=2).encode())


def approve_on_record(project: Project, grants: Grants, pinned: bool = False) -> None:
    with closing(open_database(project)) as database, database.transaction(durable=True):
        AuditLog(database).append_owner_action("policy approve", {"pinned": pinned}, grants.sha256)
        approve(project, grants, pinned)


def pin(project: Project, sha256: str) -> Grants:
    """Approves the file if it has this hash. No other is then in force, not even a narrower one."""
    grants = load(project)
    if grants.sha256 != sha256.lower().removeprefix("sha256:"):
        raise OwnerError(f"The policy's SHA-256 is {grants.sha256}, not the pinned one.")
    # A hash says nothing of links, so pinning again at a restart must not approve a swapped one.
    if (former := approved(project)) and former.grants.sha256 == grants.sha256:
        _require_approved(grants, former)
    approve_on_record(project, grants, pinned=True)
    return grants


def approved(project: Project) -> Approval | None:
    # One that is damaged, or that this version cannot read, approves nothing.
    with suppress(ValueError, KeyError, TypeError, InvalidPolicy):
        approval = json.loads(read_if_present(project.approval) or b"")
        source, real_paths = base64.b64decode(approval["source"]), approval["realPaths"]
        grants = Grants(source, project.policy_file, {}, real_paths.__getitem__)
        return Approval(grants, approval["pinned"])
    return None


class PolicyInForce:
    """Looks at the file, the approval and the mounted paths on every call."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._approval_file = project.approval
        self._grants: Grants | None = None
        self._approval: object = None

    def get(self) -> Grants:
        """Raises InvalidPolicy or NotApproved."""
        source = read_policy(self._project.policy_file)
        approval = version_of(self._approval_file)
        grants = self._grants
        if grants and (source, approval) == (grants.source, self._approval) and grants.is_current():
            return grants
        self._grants = None
        grants = load(self._project, source)
        _require_approved(grants, approved(self._project))
        self._grants, self._approval = grants, approval
        return grants

    def forget(self) -> None:
        """For when a path has moved in a way that the quick look does not see."""
        self._grants = None

    def get_or_none(self) -> Grants | None:
        try:
            return self.get()
        except (InvalidPolicy, NotApproved, ValueError, OSError):  # A record may be damaged.
            return None


def _require_approved(grants: Grants, approval: Approval | None) -> None:
    if approval is None:
        raise NotApproved("The policy has not been approved.")
    if approval.grants.sha256 == grants.sha256:
        if approval.grants.real_paths != grants.real_paths:
            raise NotApproved("A path in the policy leads elsewhere than when it was approved.")
    elif approval.is_pinned:
        raise NotApproved("The policy is not the one that was pinned.")
    elif any(change.effect == "wider" for change in changes(approval.grants, grants)):
        raise NotApproved("The policy has changed, and may grant more than was approved.")
