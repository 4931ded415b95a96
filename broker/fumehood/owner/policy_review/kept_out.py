"""Tells the owner which files a build lacks although no rule of their own denies them."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final

from fumehood.core.policy.grants import READS, Grants
from fumehood.owner.policy_review.finding import Finding
from fumehood.owner.policy_review.git import GitFailed, fields, git, repository_of
from fumehood.owner.policy_review.reach import Reach, survey
from fumehood_common.paths import is_within, join, moved, nfc
from fumehood_common.rules import FORMER, Cause, Denial

_EXAMPLES: Final = 5
_FIXES: Final = {
    Cause.SECRET_NAME: "Under [files], add it to `deny` if it is a secret, else to `not_secret`.",
    Cause.LINK: "Add its target to the build's `inputs`, or add the link to `deny` under [files].",
    Cause.HARD_LINK: "Remove or deny it. If it is no secret, remove its other names instead.",
}


def survey_builds(grants: Grants) -> Reach:
    return survey(grants, [("builds", name, "inputs") for name in grants.inputs])


def kept_out_of_builds(grants: Grants) -> list[Finding]:
    reach = survey_builds(grants)
    return [*gaps(grants, reach), *tracked_but_hidden(grants, reach)]


def gaps(grants: Grants, reach: Reach) -> Iterator[Finding]:
    """What makes a build's result `incomplete`."""
    for path, (denial, builds) in sorted(_withheld_from_builds(grants, reach).items()):
        if denial.cause.leaves_a_gap:
            message = (
                f"{_described(grants, builds[0], path)} is kept out of {_builds(builds)} "
                f"({denial.rule}), whose result is therefore incomplete."
            )
            line = grants.lines.of(("builds", builds[0], "inputs"))
            yield Finding("warning", line, message, _FIXES[denial.cause], "kept-out", path)


def hard_links(grants: Grants, reach: Reach) -> Iterator[Finding]:
    """Those that no build would have had, and so are no gap."""
    in_builds = _withheld_from_builds(grants, reach)
    for path, denial in sorted(reach.withheld[READS].items()):
        if denial.cause == Cause.HARD_LINK and path not in in_builds:
            message = f"{path} cannot be read, being {denial.rule}."
            line = grants.lines.of(READS)
            yield Finding("warning", line, message, _FIXES[denial.cause], "kept-out", path)


def tracked_but_hidden(grants: Grants, reach: Reach) -> Iterator[Finding]:
    """Git ignores only what it does not track, so a checkout has files that a build lacks."""
    hidden = {
        grants.inputs[builds[0]].rules.host_path(nfc(path)): (path, denial, builds)
        for path, (denial, builds) in _withheld_from_builds(grants, reach).items()
        if denial.cause in (Cause.IGNORED, Cause.BY_PRODUCT, Cause.ENV_FILE)
    }
    if not hidden or not (top := repository_of(grants.file)):
        return
    try:
        tracked = fields(git(top, "ls-files", "-z", "--recurse-submodules"))
    except GitFailed as error:
        message = f"Files that git tracks may be kept out of builds by its ignore rules: {error}"
        yield Finding("note", None, message, "Run this where git works.", "tracked-but-hidden")
        return
    for file in tracked:
        above = real = nfc(f"{top}/{file}")
        while above and above not in hidden:
            above = above.rpartition("/")[0]
        if above:
            directory, denial, builds = hidden[above]
            path = moved(real, above, directory)
            message = (
                f"{path} is tracked by git, but kept out of {_builds(builds)} ({denial.rule})."
            )
            fix = "If a build needs it, name it or its ignored directory in `inputs`."
            if denial.cause == Cause.ENV_FILE:
                fix = "If a build needs it, add it to `not_secret` under [files]."
            line = grants.lines.of(("builds", builds[0], "inputs"))
            yield Finding("note", line, message, fix, "tracked-but-hidden", path)


def awaiting_return(reach: Reach) -> Iterator[Finding]:
    """What git no longer ignores, but the owner has not yet let back in."""
    if paths := sorted(p for p, denial in reach.all_withheld.items() if FORMER in denial.rule):
        message = f"Git no longer ignores {_some(paths)}, but they stay out of reach."
        fix = "To bring them back, run `fumehood policy approve`."
        yield Finding("warning", None, message, fix, "awaiting-approval")


def _withheld_from_builds(grants: Grants, reach: Reach) -> dict[str, tuple[Denial, list[str]]]:
    found: dict[str, tuple[Denial, list[str]]] = {}
    for name in grants.inputs:
        for path, denial in reach.withheld["builds", name, "inputs"].items():
            found.setdefault(path, (denial, []))[1].append(name)
    return found


def _described(grants: Grants, build: str, path: str) -> str:
    """The path, with where it leads or what it holds."""
    places = grants.inputs[build].places.items()
    real = next(moved(path, mount, place) for mount, place in places if is_within(path, mount))
    if os.path.islink(real):
        return f"{path} (to {os.path.relpath(os.path.realpath(real), grants.root)})"
    files = (
        join(moved(directory, real, path), name)
        for directory, _, names in os.walk(real)
        for name in sorted(names)
    )
    return f"{path} (with {held})" if (held := _some(files)) else path


def _some(paths: Iterable[str]) -> str:
    first = list(islice(paths, _EXAMPLES + 1))
    return ", ".join(first[:_EXAMPLES]) + " and more" * (len(first) > _EXAMPLES)


def _builds(names: list[str]) -> str:
    return f"the build{'s' * (len(names) > 1)} {', '.join(names)}"
