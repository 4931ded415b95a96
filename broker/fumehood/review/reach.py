"""Which of the host's files a policy puts within reach. It reads names, never content."""

import os
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from fumehood.policy.compare import Key
from fumehood.policy.grants import Grants
from fumehood.policy.routes import Route, routes
from fumehood_common.paths import PathRules, is_within, join, normalize

MAX_FILES: Final = 200_000
READS: Final = ("files", "read")


class _Listing(NamedTuple):
    files: dict[str, str]
    directories: dict[str, str]
    denied: dict[str, str]


@dataclass
class Reach:
    by_route: dict[Key, dict[str, str]] = field(default_factory=dict)
    """For each route, the files' real paths and their names in the site."""
    files: dict[str, str] = field(default_factory=dict)
    """The same for all routes together."""
    denied: dict[str, str] = field(default_factory=dict)
    """Names below the allowed paths, and the rules that hide them."""
    left_out: list[str] = field(default_factory=list)


class Surveyor:
    """Routes and versions of a policy mostly share their rules, so listings are remembered."""

    def __init__(self) -> None:
        self._listings: dict[object, dict[tuple[str, str], _Listing]] = {}

    def reach(self, grants: Grants) -> Reach:
        reach = Reach()
        for key, view in grants.views.items():
            rules = view.rules
            listings = self._listings.setdefault((*rules.deny, *rules.links.items()), {})
            files = {real: path for path, real, _ in view.mounts if os.path.isfile(real)}
            pending = [(real, path) for path, real, _ in view.mounts if real not in files]
            reach.denied |= {path: rule for path in rules.allow if (rule := rules.denial(path))}
            while pending and len(files) <= MAX_FILES:
                directory = pending.pop()
                try:
                    listing = listings[directory] = listings.get(directory) or _list(
                        rules, *directory
                    )
                except OSError as error:
                    reach.left_out.append(f"{directory[1]} cannot be listed: {error.strerror}.")
                    continue
                files |= listing.files
                reach.denied |= listing.denied
                pending += listing.directories.items()
            if pending:
                reach.left_out.append(f"{'.'.join(key)} was cut off after {MAX_FILES:,} files.")
            reach.by_route[key] = files
            reach.files |= files
        reach.left_out = sorted(set(reach.left_out))
        return reach


def host_path(grants: Grants, path: str) -> str:
    """Takes a path as the agent would write it, or as the shell completed it."""
    in_site = os.path.join(grants.root, normalize(path) or path.lstrip("/"))
    on_host = os.path.realpath(path)
    is_hosts = os.path.lexists(path) or (os.path.isabs(path) and is_within(on_host, grants.root))
    return on_host if is_hosts and not os.path.lexists(in_site) else os.path.realpath(in_site)


def explain(grants: Grants, real: str) -> list[Route]:
    """The routes to a file, and those to any hard link of it that is within reach."""
    found = list(routes(grants, real))
    if os.path.isfile(real) and os.stat(real).st_nlink > 1:
        for other in Surveyor().reach(grants).files:
            if other != real and os.path.samefile(other, real):
                found += [route for route in routes(grants, other) if route.allowed]
    return found


def rule_line(grants: Grants, rule: str) -> int | None:
    return grants.lines.of(grants.rule_keys.get(rule, ()))


def _list(rules: PathRules, real: str, path: str) -> _Listing:
    listing = _Listing({}, {}, {})
    with os.scandir(real) as entries:
        for entry in entries:
            name = join(path, entry.name)
            if rule := rules.denial(name):
                listing.denied[name] = rule
            elif entry.is_file(follow_symlinks=False):
                listing.files[entry.path] = name
            elif entry.is_dir(follow_symlinks=False):
                listing.directories[entry.path] = name
    return listing
