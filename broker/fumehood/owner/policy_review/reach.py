"""Which of the host's files a policy puts within reach, by the walk that containers make."""

import os
from dataclasses import dataclass, field

from fumehood.core.policy.grants import Grants, RouteKey, View
from fumehood.core.policy.routes import Route, routes
from fumehood_common.paths import is_within, normalize
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Denied, RulesOutdated, Withheld


@dataclass
class Reach:
    by_route: dict[RouteKey, dict[str, str]] = field(default_factory=dict)
    """For each route, the files' real paths and their names in the site."""
    files: dict[str, str] = field(default_factory=dict)
    """The same for all routes together."""
    sizes: dict[str, int] = field(default_factory=dict)
    withheld: dict[RouteKey, Withheld] = field(default_factory=dict)
    """For each route, what lies below its allowed paths and is kept from it."""
    left_out: list[str] = field(default_factory=list)

    @property
    def all_withheld(self) -> Withheld:
        return {path: why for found in self.withheld.values() for path, why in found.items()}


def survey(grants: Grants, keys: list[RouteKey] | None = None) -> Reach:
    """Of these routes, or of all. It reads names and sizes, never content."""
    reach, unreadable = Reach(), dict[str, str]()
    for key in grants.views if keys is None else keys:
        try:
            _walk(reach, key, grants.views[key], unreadable)
        except Refusal as refusal:
            reach.left_out.append(f"{'.'.join(key)} was cut off: {refusal.message}")
        except RulesOutdated:
            reach.left_out.append(f"{'.'.join(key)} was cut off: an ignore file has just appeared.")
        reach.files |= reach.by_route[key]
    reach.left_out += sorted(unreadable.values())
    return reach


def _walk(reach: Reach, key: RouteKey, view: View, unreadable: dict[str, str]) -> None:
    files, withheld = reach.by_route.setdefault(key, {}), reach.withheld.setdefault(key, {})
    tree = view.tree()
    for path in view.settings["mounts"]:
        try:
            top = tree.entry(path)
        except Denied as denied:
            withheld[path] = denied.denial
            continue
        # A link that is followed leads to an allowed file, so it adds a name and no content.
        entries = tree.walk(path, withheld, False, unreadable) if top.is_directory else [top]
        place, start = view.places[path] + "/" * (not path), len(path)
        for entry in entries:
            if not entry.is_directory:
                real = place + entry.path[start:]
                files[real], reach.sizes[real] = entry.path, entry.size


def host_path(grants: Grants, path: str) -> str:
    """Takes a path as the agent would write it, or as the shell completed it."""
    in_site = os.path.join(grants.root, normalize(path) or path.lstrip("/"))
    try:
        on_host = os.path.realpath(path)
    except FileNotFoundError:  # The working directory has been deleted.
        return os.path.realpath(in_site)
    is_hosts = os.path.lexists(path) or (os.path.isabs(path) and is_within(on_host, grants.root))
    return on_host if is_hosts and not os.path.lexists(in_site) else os.path.realpath(in_site)


def explain(grants: Grants, real: str) -> list[Route]:
    """The routes to a file, and those to any hard link of it that is within reach."""
    found = list(routes(grants, real))
    if not os.path.isfile(real) or os.stat(real).st_nlink < 2:
        return found
    reach = survey(grants)
    for number, route in enumerate(found):
        if denial := reach.withheld[route.key].get(route.path):
            found[number] = route._replace(allowed=False, rule=denial.rule)
    for key, files in reach.by_route.items():
        for other, name in files.items():
            if other != real and os.path.samefile(other, real):
                found.append(Route(key, name, *grants.views[key].rules.judge(name)))
    return found


def rule_line(grants: Grants, rule: str) -> int | None:
    return grants.lines.of(grants.rule_keys.get(rule, ()))
