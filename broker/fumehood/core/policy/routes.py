"""By which routes a file on the host can reach the agent, and the policy's claims about that.

A guest follows a link inside a mount only to what the same rules allow. So such links add names,
never content, and it is enough to ask where the mounts themselves lead.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.core.policy.grants import Grants, View, is_short_name
from fumehood.core.policy.parse import InvalidPolicy, mistake_at
from fumehood_common.paths import is_within, moved, nfc
from fumehood_common.rules import DEFAULT_DENY, Verdict


class Route(NamedTuple):
    key: tuple[str, ...]
    path: str
    """What the file is called on this route."""
    allowed: bool
    rule: str


def names_of(view: View, real: str) -> Iterator[str]:
    for path, place in view.places.items():
        if is_within(nfc(real), nfc(place)):
            yield moved(nfc(real), nfc(place), path)


def routes(grants: Grants, real: str) -> Iterator[Route]:
    for key, view in grants.views.items():
        names = list(names_of(view, real))
        yield from (Route(key, name, *_judge(view, name, real)) for name in names)
        if not names:
            name = os.path.relpath(real, grants.root)
            denial = view.rules.denial(name)
            yield Route(key, name, False, denial.rule if denial else DEFAULT_DENY)


def _judge(view: View, name: str, real: str) -> Verdict:
    """What is not there is allowed only if it would be both as a file and as a directory."""
    if is_short_name(real):
        return Verdict(False, "a short name, which its directory does not list")
    kinds = (os.path.isdir(real),) if os.path.lexists(real) else (False, True)
    verdicts = (view.rules.judge(name, is_directory) for is_directory in kinds)
    return min(verdicts, key=lambda verdict: verdict.allowed)


def require_expectations(grants: Grants) -> None:
    def is_seen(path: str, or_below: bool) -> bool:
        real = os.path.realpath(os.path.join(grants.root, path))
        below = [
            place
            for view in grants.views.values()
            for name, place in view.places.items()
            if or_below and (is_within(place, real) or is_within(name, path))
        ]
        return any(route.allowed for found in (real, *below) for route in routes(grants, found))

    advice = "`fumehood policy explain` says why. Change the rules or this assertion"
    mistakes = [
        mistake_at(("expect", key, index), grants.lines, f"entry {index + 1} {fault}; {advice}")
        for key, fault in (("allow", "is out of reach"), ("deny", "is within reach"))
        for index, path in enumerate(getattr(grants.policy.expect, key))
        if is_seen(path, or_below=key == "deny") != (key == "allow")
    ]
    if mistakes:
        raise InvalidPolicy(*mistakes)
