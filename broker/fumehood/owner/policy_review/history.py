"""What a change of the repository's files brings within reach, even under the same policy."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final, Literal, NamedTuple

from fumehood.core.policy.grants import Grants
from fumehood.core.policy.routes import names_of
from fumehood.owner.policy_review.git import fields, git
from fumehood.owner.policy_review.reach import Reach
from fumehood.owner.policy_review.secrets import NOT_A_SECRET, has_secret_name
from fumehood.owner.policy_review.versions import Version
from fumehood_common.paths import moved
from fumehood_common.rules import Cause

_EMPTY_BLOBS: Final = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


class Files(NamedTuple):
    effect: Literal["wider", "narrower", "changed"]
    route: str
    paths: list[str]
    why: str = ""
    """Empty if the rules alone made the difference."""


def is_allowed(
    grants: Grants, real: str, key: tuple[str, ...] | None = None, is_directory: bool = False
) -> bool:
    """Whether a file at this path is within reach, on that route or on any."""
    views = (view for route, view in grants.views.items() if key in (None, route))
    names = ((view, name) for view in views for name in names_of(view, real))
    return any(view.rules.judge(name, is_directory).allowed for view, name in names)


class History:
    """The step from one version to another, of which at least one is a revision."""

    def __init__(self, old: Version, new: Version, before: Reach, after: Reach) -> None:
        revision = old.revision or new.revision
        assert revision
        self._old, self._new, self._before, self._after = old, new, before, after
        self._top, self._submodules = revision.top, revision.submodules
        self._moved_from: dict[str, str] = {}
        self._changed: set[str] = set()
        trees = [version.revision.tree for version in (old, new) if version.revision]
        options = ["--name-status", "-z", "--find-renames", "-l0", "--no-ext-diff", "--no-relative"]
        rows = iter(fields(git(self._top, "diff", *options, *["-R"] * (not old.revision), *trees)))
        for status in rows:
            paths = [f"{self._top}/{next(rows)}" for _ in range(1 + status.startswith("R"))]
            self._changed.update(paths)
            if paths[1:]:
                self._moved_from[paths[1]] = paths[0]
        # Git's diff leaves out the files that it does not track.
        on_disk = (after if old.revision else before).files if len(trees) == 1 else {}
        self._changed |= {r for r in on_disk if r not in revision.blobs and revision.speaks_for(r)}

    def files(self) -> Iterator[Files]:
        arrived = sorted(self._changed & self._after.files.keys())
        origins = self._origins(arrived)
        if came := [f"{self._name(real)} (was {origins[real]})" for real in sorted(origins)]:
            yield Files("wider", "", came, "came within reach from out of it")
        added = [real for real in arrived if real not in self._before.files and real not in origins]
        added = [real for real in added if self._moved_from.get(real) not in self._before.files]
        if suspects := [self._name(real) for real in added if has_secret_name(real)]:
            yield Files("wider", "", suspects, "new within reach, and named like a secret")
        if submodules := self._new_submodules():
            yield Files("wider", "", submodules, "new within reach, as a submodule")
        if marked := self._newly_marked():
            yield Files("wider", "", marked, f"within reach, with a new {NOT_A_SECRET} line")
        for name in self._new.grants.prepare_inputs:
            key = ("builds", name, "prepare", "inputs")
            inputs = self._before.by_route.get(key, {}) | self._after.by_route[key]
            if changed := sorted(inputs[real] for real in self._changed & inputs.keys()):
                yield changed_inputs(name, changed)

    def not_compared(self) -> list[str]:
        changed = sorted(self._changed.intersection(self._submodules))
        reached = (real for real in changed if is_allowed(self._new.grants, real))
        return [f"The submodule {self._name(real)} has changed inside." for real in reached]

    def _origins(self, arrived: list[str]) -> dict[str, str]:
        """The files that were moved from out of reach, or copied from a denied file."""
        origins = {real: self._moved_from[real] for real in arrived if real in self._moved_from}
        # A file that git does not track moves with its directory, and out from under a rule.
        directories = dict(_renamed_directory(*move) for move in self._moved_from.items())
        for real in arrived:
            above = (str(path) for path in Path(real).parents)
            renamed = next((path for path in above if path in directories), None)
            if renamed and is_allowed(self._old.grants, directories[renamed], is_directory=True):
                origins.setdefault(real, moved(real, renamed, directories[renamed]))
        if self._old.revision:
            blobs = self._old.revision.blobs
            known = {*_EMPTY_BLOBS, *(blobs[real].id for real in self._before.files)}
            hidden = {
                blob.id: real
                for real, blob in blobs.items()
                if blob.id not in known and (real in self._changed or self._is_denied(real))
            }
            ids = self._blob_ids(arrived) if hidden else {}
            origins = {real: hidden[ids[real]] for real in ids if ids[real] in hidden} | origins
        return {
            real: os.path.relpath(origin, self._old.grants.root)
            for real, origin in origins.items()
            if not is_allowed(self._old.grants, origin)
        }

    def _is_denied(self, real: str) -> bool:
        denial = self._old.grants.reads.rules.denial(os.path.relpath(real, self._old.grants.root))
        return bool(denial and denial.cause != Cause.BY_PRODUCT)

    def _blob_ids(self, reals: list[str]) -> dict[str, str]:
        if self._new.revision:
            return {real: self._new.revision.blobs[real].id for real in reals}
        ids: list[str] = []
        for start in range(0, len(reals), 500):
            batch = reals[start : start + 500]
            ids += git(self._top, "hash-object", "--no-filters", "--", *batch).decode().split()
        return dict(zip(reals, ids, strict=True))

    def _new_submodules(self) -> list[str]:
        if not self._old.revision:
            return []
        added = self._changed - self._old.revision.blobs.keys() - self._moved_from.keys()
        if self._new.revision:
            found = added & {*self._new.revision.submodules}
        else:
            found = {real for real in added if os.path.exists(f"{real}/.git")}
        return sorted(self._name(real) for real in found if is_allowed(self._new.grants, real))

    def _newly_marked(self) -> list[str]:
        had = set(self._marked_lines(self._old))
        names = set()
        for real, line in self._marked_lines(self._new):
            is_new = (self._moved_from.get(real, real), line) not in had
            if is_new and real in self._after.files and real in self._changed:
                names.add(self._name(real))
        return sorted(names)

    def _marked_lines(self, version: Version) -> Iterator[tuple[str, bytes]]:
        tree = version.revision.tree if version.revision else None
        options = ["-z", "--text", "--no-color", "--no-line-number", "--no-column", "-F"]
        search = ["grep", *options, "-e", NOT_A_SECRET, tree or "--untracked"]
        for row in git(self._top, *search, may_find_nothing=True).split(b"\n")[:-1]:
            path, _, line = row.partition(b"\0")
            yield f"{self._top}/{os.fsdecode(path).removeprefix(f'{tree}:')}", line.strip()

    def _name(self, real: str) -> str:
        return self._after.files.get(real) or os.path.relpath(real, self._new.grants.root)


def _renamed_directory(new: str, old: str) -> tuple[str, str]:
    """The two paths, without the names that they have in common at the end."""
    while os.path.basename(new) == os.path.basename(old) and new != old:
        new, old = os.path.dirname(new), os.path.dirname(old)
    return new, old


def changed_inputs(build: str, paths: list[str]) -> Files:
    why = f"changed, which the `prepare` step of {build} reads while it has a network"
    return Files("changed", f"builds.{build}.prepare.inputs", paths, why)
