"""The owner's yes to a policy, kept outside the repository, and the policy that is in force."""

import base64
import json
import os
from datetime import UTC, datetime

from fumehood.engine_record import recorded_socket
from fumehood.policy.grants import Grants
from fumehood.policy.parse import InvalidPolicy, read_policy
from fumehood.project import OwnerError, Project, read_if_present, replace_file


class NotApproved(OwnerError):
    def __init__(self, why: str) -> None:
        super().__init__(f"{why} Run `fumehood policy approve`.")
        self.why = why


def load(project: Project, source: bytes | None = None) -> Grants:
    """What the policy would grant, approved or not."""
    off_limits = {str(project.state_root): "Fumehood's state directory"}
    if socket := recorded_socket(project):
        off_limits[os.path.realpath(socket)] = "an engine's socket"
    source = read_policy(project.policy_file) if source is None else source
    return Grants(source, project.policy_file, off_limits)


def approve(project: Project, grants: Grants) -> None:
    approval = {
        "sha256": grants.sha256,
        "source": base64.b64encode(grants.source).decode(),
        "root": grants.root,
        "places": grants.places,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    project.make_directory()
    replace_file(project.approval, json.dumps(approval, indent=2).encode())


class PolicyInForce:
    """Looks at the file, the approval and the mounted paths on every call."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._approval_file = project.approval
        self._grants: Grants | None = None
        self._approval: bytes | None = None

    def get(self) -> Grants:
        """Raises InvalidPolicy or NotApproved."""
        source = read_policy(self._project.policy_file)
        approval = read_if_present(self._approval_file)
        grants = self._grants
        if grants and (source, approval) == (grants.source, self._approval) and grants.is_current():
            return grants
        self._grants = None
        grants = load(self._project, source)
        _require_approved(grants, approval)
        self._grants, self._approval = grants, approval
        return grants

    def get_or_none(self) -> Grants | None:
        try:
            return self.get()
        except (InvalidPolicy, NotApproved):
            return None


def _require_approved(grants: Grants, approval: bytes | None) -> None:
    if approval is None:
        raise NotApproved("The policy has not been approved.")
    approved = json.loads(approval)
    if approved["sha256"] != grants.sha256:
        raise NotApproved("The policy has changed since it was approved.")
    if (approved["root"], approved["places"]) != (grants.root, grants.places):
        raise NotApproved("A path in the policy leads elsewhere than when it was approved.")
