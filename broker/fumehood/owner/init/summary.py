"""Tells the owner what the new policy grants, from the policy as the broker reads it."""

import os
import shlex
from textwrap import TextWrapper

from fumehood.core.policy.grants import Grants
from fumehood.owner.init.repository import Repository
from fumehood.owner.terminal import safe, say
from fumehood_common.paths import is_within

_ALWAYS_HIDDEN = ("common secret files", "editors' backups", "what git ignores")
_WRAPPER = TextWrapper(96, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def print_summary(site: Repository, grants: Grants, notes: list[str]) -> None:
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
    ignored = [path for path in grants.named if site.is_ignored(path)]
    links = [f"{link} -> {os.path.realpath(site.root / link)}" for link in sorted(site.links)]
    homes = [f"{locale}: {pattern}" for locale, pattern in locales.items()]
    _say_part("The agent can read", ", ".join(policy.readable) or "nothing yet")
    _say_part("It can also learn all that the build sees", ", ".join(inputs))
    _say_part("It gets summaries of", ", ".join(reports))
    _say_part("It does not see", ", ".join([*unseen, ".git", *_ALWAYS_HIDDEN]))
    heading = "Git ignores these, but the policy names them, so the agent can learn them"
    _say_part(heading, ", ".join(ignored))
    _say_part("These are links, and were left out; add any that you trust to the policy", *links)
    _say_part("Its drafts wait for your yes, and then go to", *homes)
    _say_part("A preview runs, with no network", shlex.join(build.command if build else ()))
    _say_part("Setup runs, with a network", shlex.join(step.command if step else ()))
    _say_part("Good to know", *notes)


def _say_part(heading: str, *entries: str) -> None:
    if lines := [line for entry in entries for line in _WRAPPER.wrap(safe(entry))]:
        say("\n  ".join([f"\n{heading}:", *lines]))
