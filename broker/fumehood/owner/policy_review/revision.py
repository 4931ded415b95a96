"""One git revision's own files, links and ignore rules, which may differ from those on disk."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

from fumehood.core.policy.grants import Grants
from fumehood.core.policy.ignore_files import IgnoreFiles
from fumehood.core.project import OwnerError
from fumehood.owner.policy_review.git import fields, git
from fumehood.owner.policy_review.reach import Reach
from fumehood_common.gitignore import EXCLUDE
from fumehood_common.paths import is_within, moved

_MAX_LINKS: Final = 40
_LINK: Final = "120000"
_SUBMODULE: Final = "160000"


class Blob(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode not in (_LINK, _SUBMODULE)


class GitRevision:
    def __init__(self, top: str, tree: str) -> None:
        self.top = top
        self.tree = tree
        rows = (row.split(None, 2) for row in fields(git(top, "ls-tree", "-r", "-z", tree)))
        self.blobs: dict[str, Blob] = {}
        """By the real path that each would have in a checkout."""
        for mode, _, rest in rows:
            blob_id, _, path = rest.partition("\t")
            self.blobs[f"{top}/{path}"] = Blob(mode, blob_id)
        self.submodules = [real for real, blob in self.blobs.items() if blob.mode == _SUBMODULE]

    def speaks_for(self, real: str) -> bool:
        """Whether a file at this path would be one of the revision's own."""
        return is_within(real, self.top) and not any(is_within(real, s) for s in self.submodules)

    def content(self, real: str) -> bytes:
        return git(self.top, "cat-file", "blob", self.blobs[real].id)

    def realpath(self, path: str) -> str:
        """Follows the revision's links, since a commit can swap a directory for one."""
        real, names, links = "/", path.split("/")[::-1], 0
        while names:
            step = posixpath.normpath(posixpath.join(real, names.pop()))
            if (to := self._target(step)) is None:
                real = step
            elif (links := links + 1) > _MAX_LINKS:
                raise OwnerError(f"{path} leads through a loop of links.")
            else:
                real, names = "/" if to.startswith("/") else real, names + to.split("/")[::-1]
        return real

    def reach(self, grants: Grants) -> Reach:
        reach = Reach()
        for key, view in grants.views.items():
            names = (
                (real, moved(real, place, path))
                for path, place in view.places.items()
                for real, blob in self.blobs.items()
                if blob.mode != _LINK and is_within(real, place)
            )
            files = {real: name for real, name in names if view.rules.judge(name).allowed}
            reach.by_route[key] = files
            reach.files |= files
        return reach

    def _target(self, path: str) -> str | None:
        if not is_within(path, self.top):
            return os.readlink(path) if os.path.islink(path) else None
        is_link = path in self.blobs and self.blobs[path].mode == _LINK
        return os.fsdecode(self.content(path)) if is_link else None


class IgnoreFilesOf(IgnoreFiles):
    """The revision's own ignore files. Any others, such as a submodule's, are those on disk."""

    def __init__(self, revision: GitRevision) -> None:
        super().__init__()
        self._revision = revision
        self._below: dict[str, set[str]] = defaultdict(set)
        for real in {*map(posixpath.dirname, revision.blobs), *revision.submodules}:
            while real != revision.top:
                real, name = posixpath.split(real)
                self._below[real].add(name)

    def directories_in(self, real: str) -> Iterable[str]:
        is_own = self._revision.speaks_for(real)
        return self._below[real] if is_own else super().directories_in(real)

    def content_of(self, path: str, name: str) -> bytes | None:
        if name == EXCLUDE or not self._revision.speaks_for(path):
            return super().content_of(path, name)
        blob = self._revision.blobs.get(path)
        return self._revision.content(path) if blob and blob.is_file else None
