"""Finds a version of the policy: a file, a git revision, or the one that was approved."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

import click

from fumehood.core import approval
from fumehood.core.policy.compare import denials_undone
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.ignore_files import IgnoreFiles
from fumehood.core.policy.parse import read_policy
from fumehood.core.project import Project
from fumehood.owner.policy_review.git import GitFailed, git, repository_of
from fumehood.owner.policy_review.reach import Reach, survey
from fumehood.owner.policy_review.revision import GitRevision, IgnoreFilesOf
from fumehood.owner.terminal import safe

APPROVED: Final = "approved"


class Version(NamedTuple):
    grants: Grants
    revision: GitRevision | None = None
    """None if the files are those on disk."""

    def reach(self) -> Reach:
        return self.revision.reach(self.grants) if self.revision else survey(self.grants)


def nothing(project: Project) -> Version:
    return Version(Grants(b"", project.policy_file, {}, IgnoreFiles()))


def is_file(project: Project, name: str) -> bool:
    # A revision wins, or a pull request could add a file that stands in for its own base.
    return os.path.exists(name) and not os.path.isdir(name) and not _tree(project, name)


def version(project: Project, name: str | None, policy_file: str | None = None) -> Version:
    """A file is read as if it stood in the place of the project's policy, and were approved.

    `policy_file` is that place before links are followed, which a revision may do differently.
    """
    if name == APPROVED:
        return approved_version(project)
    if name is None or is_file(project, name):
        source = read_policy(Path(name)) if name else None
        return Version(approval.load(project, source, ignore_files=IgnoreFiles()))
    top, tree = repository_of(project.policy_file), _tree(project, name)
    if not top or not tree:
        message = f"{name} is neither a file nor a revision of the policy's repository."
        raise click.UsageError(safe(message))
    revision, path = GitRevision(top, tree), name.partition(":")[2]
    file = revision.realpath(os.path.join(top, path or policy_file or project.policy_file))
    if file in revision.blobs:
        project, source = project._replace(policy_file=Path(file)), revision.content(file)
        grants = approval.load(project, source, revision.realpath, IgnoreFilesOf(revision))
        return Version(grants, revision)
    if path:
        raise click.UsageError(safe(f"{name.partition(':')[0]} has no {path}."))
    return nothing(project)


def approved_version(project: Project, proposed: Grants | None = None) -> Version:
    """With the ignore rules that are in force.

    If `proposed` undoes a deny that was added since, it is the policy with that deny.
    """
    if not (former := approval.approved(project)):
        return nothing(project)
    is_undone = proposed and denials_undone(former.last_in_force, proposed)
    grants = former.last_in_force if is_undone else former.grants
    ignore_files, realpath = IgnoreFiles(former.ignored), grants.real_paths.__getitem__
    return Version(Grants(grants.source, grants.file, {}, ignore_files, realpath))


def _tree(project: Project, name: str) -> str | None:
    with suppress(GitFailed):
        if top := repository_of(project.policy_file):
            wanted = f"{name.partition(':')[0]}^{{tree}}"
            return git(top, "rev-parse", "--verify", "--end-of-options", wanted).decode().strip()
    return None
