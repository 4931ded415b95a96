"""Finds a version of the policy: a file, a git revision, or the one that was approved."""

import os
import posixpath
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Final

from fumehood.policy import approval
from fumehood.policy.grants import Grants
from fumehood.policy.parse import read_policy
from fumehood.project import OwnerError, Project
from fumehood_common.paths import is_within

APPROVED: Final = "approved"
_MAX_LINKS: Final = 40


class NoSuchVersion(OwnerError):
    pass


def repository_of(file: Path) -> str | None:
    return next((str(above) for above in file.parents if (above / ".git").exists()), None)


def nothing(project: Project) -> Grants:
    return Grants(b"", project.policy_file, {})


def is_file(project: Project, name: str) -> bool:
    # A revision wins, or a pull request could add a file that stands in for its own base.
    return os.path.exists(name) and not os.path.isdir(name) and not _tree(project, name)


def version(project: Project, name: str | None, policy_file: str | None = None) -> Grants:
    """A file is read as if it stood in the place of the project's policy.

    `policy_file` is that place before links are followed, which a revision may do differently.
    """
    if name is None:
        return approval.load(project)
    if name == APPROVED:
        former = approval.approved(project)
        return former.grants if former else nothing(project)
    if is_file(project, name):
        return approval.load(project, read_policy(Path(name)))
    revision, _, path = name.partition(":")
    top, tree = repository_of(project.policy_file), _tree(project, name)
    if not top or not tree:
        raise NoSuchVersion(f"{name} is neither a file nor a revision of the policy's repository.")
    listing = _git(top, "ls-tree", "-r", "-z", tree)
    if listing is None:
        raise OwnerError(f"git cannot list {revision}; fetch it first.")
    rows = (row.split("\t", 1) for row in os.fsdecode(listing).split("\0")[:-1])
    objects = {f"{top}/{file}": head for head, file in rows}
    realpath = _realpath_in(top, objects)
    file = realpath(os.path.join(top, path or policy_file or project.policy_file))
    if file in objects:
        project = project._replace(policy_file=Path(file))
        return approval.load(project, _blob(top, objects[file]), realpath)
    if path:
        raise NoSuchVersion(f"{revision} has no {path}.")
    return nothing(project)


def _tree(project: Project, name: str) -> str | None:
    top, revision = repository_of(project.policy_file), name.partition(":")[0]
    tree = top and _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    return os.fsdecode(tree).strip() if tree else None


def _realpath_in(top: str, objects: dict[str, str]) -> Callable[[str], str]:
    """Follows the revision's links, since a commit can swap a directory for one."""

    def target(path: str) -> str | None:
        if not is_within(path, top):
            return os.readlink(path) if os.path.islink(path) else None
        is_link = objects.get(path, "").startswith("120000")
        return os.fsdecode(_blob(top, objects[path])) if is_link else None

    def realpath(path: str) -> str:
        real, names, links = "/", path.split("/")[::-1], 0
        while names:
            step = posixpath.normpath(posixpath.join(real, names.pop()))
            if (to := target(step)) is None:
                real = step
            elif (links := links + 1) > _MAX_LINKS:
                raise OwnerError(f"{path} leads through a loop of links.")
            else:
                real, names = "/" if to.startswith("/") else real, names + to.split("/")[::-1]
        return real

    return realpath


def _blob(top: str, head: str) -> bytes:
    if (content := _git(top, "cat-file", "blob", head.split()[2])) is None:
        raise OwnerError(f"git cannot read the object {head.split()[2]}.")
    return content


def _git(top: str, *arguments: str) -> bytes | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *arguments], cwd=top, capture_output=True)
    return None if done.returncode else done.stdout
