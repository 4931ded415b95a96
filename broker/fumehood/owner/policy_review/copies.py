"""Finds files within reach that are copies of denied ones, and hard links to those."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from fumehood.core.policy.grants import Grants
from fumehood.owner.policy_review.finding import Finding, line_to
from fumehood.owner.policy_review.git import repository_of
from fumehood.owner.policy_review.reach import Reach
from fumehood_common.gitignore import GitIgnore
from fumehood_common.paths import nfc
from fumehood_common.rules import Cause

# Shorter files, such as empty ones, are alike by chance.
_MIN_BYTES: Final = 8
# These hold other people's files, or copies of the site's own.
_NOT_SEARCHED: Final = (".git", ".hg", ".svn", ".jj", "node_modules")
_OUTPUTS: Final = ("_site", ".next", "build", "dist", "out", "output", "public", "site", "target")
_TEMPLATE: Final = re.compile(r"(?:^|[._-])(?:example|sample|template|dist|defaults?)\b", re.I)


def copies(grants: Grants, reach: Reach) -> Iterator[Finding]:
    by_size = defaultdict(list)
    for real, size in reach.sizes.items():
        by_size[size].append(real)
    linked = _hard_links(grants, reach)
    for secret in _denied_files(grants, reach):
        name, status = os.path.relpath(secret.path, grants.root), secret.stat(follow_symlinks=False)
        for path in linked.get((status.st_dev, status.st_ino), ()):
            message = f"{path} is a hard link to {name}, which is denied. The agent cannot read it."
            yield Finding("danger", None, message, "Remove the link.", "secret-copy", path)
        for real in by_size[status.st_size] if status.st_size >= _MIN_BYTES else ():
            if _is_copy(real, secret):
                path, line = reach.files[real], line_to(grants, real)
                message = f"{path} is within reach, and is a copy of {name}, which is denied."
                yield Finding("danger", line, message, "Remove or deny it.", "secret-copy", path)


def _is_copy(real: str, secret: os.DirEntry[str]) -> bool:
    """`env.example` is where `.env` came from, and not a copy of it."""
    name, stem = os.path.basename(real), secret.name.lstrip(".").partition(".")[0]
    if stem in name and _TEMPLATE.search(name):
        return False
    with suppress(OSError):
        return filecmp.cmp(real, secret.path, shallow=False)
    return False


def _hard_links(grants: Grants, reach: Reach) -> dict[tuple[int, int], set[str]]:
    found = defaultdict(set)
    for key, withheld in reach.withheld.items():
        for path in (path for path, why in withheld.items() if why.cause == Cause.HARD_LINK):
            with suppress(OSError):
                status = os.stat(grants.views[key].rules.host_path(path) or "")
                found[status.st_dev, status.st_ino].add(path)
    return found


def _denied_files(grants: Grants, reach: Reach) -> Iterator[os.DirEntry[str]]:
    """All over the repository, not only below the allowed paths."""
    git = GitIgnore.of(grants.ignored[-1], ())
    built = (build.output_directories.values() for build in grants.policy.builds.values())
    outputs = {*_OUTPUTS, *(path for served in built for paths in served for path in paths)}
    pending = [repository_of(grants.file) or grants.scope.top]
    while pending:
        directory = pending.pop()
        prefix = (os.path.relpath(directory, grants.root) + "/").removeprefix("./")
        with suppress(OSError), os.scandir(directory) as listing:
            for entry in listing:
                if entry.path in reach.files or entry.name in _NOT_SEARCHED:
                    continue
                is_directory = entry.is_dir(follow_symlinks=False)
                denial = grants.scope.rules.denial(prefix + entry.name, is_directory)
                is_ignored = git.pattern_for(nfc(entry.path), is_directory)
                is_output = is_directory and entry.name in outputs and (denial or is_ignored)
                if is_output or (denial and denial.cause == Cause.BY_PRODUCT):
                    continue
                if is_directory and (denial or not is_ignored):
                    pending.append(entry.path)
                elif (denial or is_ignored) and entry.is_file(follow_symlinks=False):
                    yield entry
