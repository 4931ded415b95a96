"""Tells the owner what the new policy grants, from the policy as the broker reads it."""

import os
import shlex
import textwrap
from collections.abc import Iterable, Iterator

from fumehood.core.policy.grants import Grants
from fumehood.owner.init.repository import Repository
from fumehood.owner.terminal import safe
from fumehood_common.paths import is_within

_ALWAYS_HIDDEN = ("common secret files", "editors' backups", "what git ignores")


def summary(site: Repository, grants: Grants, notes: list[str]) -> Iterator[str]:
    policy = grants.policy
    build = policy.builds.get("preview")
    step = build.prepare if build else None
    inputs = sorted({*(build.inputs if build else ()), *(step.inputs if step else ())})
    reports = policy.metrics.pagespeed if policy.metrics else []
    named = [*policy.readable, *inputs, *reports, grants.file.name]
    unseen = [
        name
        for name in sorted(os.listdir(site.root))
        if name[0] != "." and not any(is_within(path, name) for path in named)
    ]
    locales = policy.posts.locales if policy.posts else {}
    yield from _part("The agent can read", [", ".join(policy.readable) or "nothing yet"])
    yield from _part("It can also learn all that the build sees", [", ".join(inputs)])
    yield from _part("It gets summaries of", [", ".join(reports)])
    yield from _part("It does not see", [", ".join([*unseen, ".git", *_ALWAYS_HIDDEN])])
    yield from _part(
        "Git ignores these, but the policy names them, so the agent can learn them",
        [", ".join([path for path in grants.named if site.is_ignored(path)])],
    )
    yield from _part(
        "These are links, and were left out; add any that you trust to the policy",
        (f"{link} -> {os.path.realpath(site.root / link)}" for link in sorted(site.links)),
    )
    yield from _part(
        "Its drafts wait for your yes, and then go to",
        (f"{locale}: {pattern}" for locale, pattern in locales.items()),
    )
    yield from _part(
        "A preview runs, with no network", [shlex.join(build.command if build else ())]
    )
    yield from _part("Setup runs, with a network", [shlex.join(step.command if step else ())])
    yield from _part("Good to know", notes)


def _part(heading: str, entries: Iterable[str]) -> Iterator[str]:
    lines = [
        line
        for entry in entries
        for line in textwrap.wrap(
            safe(entry), 96, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    ]
    if lines:
        yield f"\n{heading}:"
        yield from (f"  {line}" for line in lines)
