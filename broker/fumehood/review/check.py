"""What is wrong with a policy, or worth a second look."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Final, Literal, NamedTuple, get_args

from fumehood.bundle import image_files
from fumehood.policy import approval
from fumehood.policy.decide import offered, rate_of
from fumehood.policy.grants import Grants
from fumehood.policy.lines import Key
from fumehood.policy.parse import InvalidPolicy
from fumehood.policy.routes import routes
from fumehood.project import Project
from fumehood.review import secrets
from fumehood.review.reach import Reach, Surveyor, rule_line
from fumehood.review.scan import scan
from fumehood_common.paths import is_within
from fumehood_sandbox.spec import MIB

Rank = Literal["error", "danger", "warning", "note"]
_LOOSE_BUILD: Final = {
    "timeout": (1800, '"30m"'),
    "memory": (8192 * MIB, '"8GiB"'),
    "disk": (8192 * MIB, '"8GiB"'),
    "processes": (4096, "4096"),
}
_LOOSE_PER_MINUTE: Final = {"read": 1200, "write": 60}
_MAX_NAMES: Final = 50


class Finding(NamedTuple):
    rank: Rank
    line: int | None
    message: str
    fix: str
    code: str


class Checked(NamedTuple):
    findings: list[Finding]
    left_out: list[str]
    reach: Reach

    @property
    def passes(self) -> bool:
        return all(finding.rank == "note" for finding in self.findings)


def findings(project: Project) -> list[Finding]:
    """Worst first. Only an `error` keeps the policy from working."""
    checked = check(project)
    fix = "Run `fumehood policy check` again once that is mended."
    return checked.findings + [Finding("note", None, x, fix, "left-out") for x in checked.left_out]


def check(project: Project) -> Checked:
    try:
        return check_grants(project, approval.load(project))
    except InvalidPolicy as invalid:
        errors = []
        for key, line, text in invalid.mistakes:
            fault, _, fix = text.rpartition("; ")
            message = ": ".join(filter(None, (key, fault or "this is not valid")))
            errors.append(
                Finding("error", line, f"{message}.", f"{fix[:1].upper()}{fix[1:]}", "invalid")
            )
        return Checked(errors, [], Reach())


def check_grants(project: Project, grants: Grants, with_content: bool = True) -> Checked:
    with ThreadPoolExecutor(1) as pool:  # The container starts while the site is walked.
        survey = pool.submit(Surveyor().reach, grants)
        hits, unscanned = scan(project, grants, survey.result) if with_content else ([], [])
        reach = survey.result()
    found = [*_places(grants), *_idle_rules(grants, reach), *_builds(grants), *_settings(grants)]
    left_out = reach.left_out + unscanned
    suspects = sorted(real for real in reach.files if secrets.has_secret_name(real))
    for real in suspects[:_MAX_NAMES]:
        message = f"{reach.files[real]} is within reach, and its name suggests a secret."
        fix = "Add it to `deny` under [files], or move it."
        found.append(Finding("warning", _line_to(grants, real), message, fix, "secret-name"))
    if len(suspects) > _MAX_NAMES:
        left_out.append(f"{len(suspects) - _MAX_NAMES:,} more names suggest a secret.")
    for real, line, kind in hits:
        message = f"{reach.files[real]}:{line} is within reach, and seems to hold {kind}."
        fix = f"Remove it or deny the file. Mark an example's line `{secrets.NOT_A_SECRET}`."
        found.append(Finding("danger", _line_to(grants, real), message, fix, "secret-content"))
    found = sorted(dict.fromkeys(found), key=lambda f: (get_args(Rank).index(f.rank), f.line or 0))
    return Checked(found, left_out, reach)


def _line_to(grants: Grants, real: str) -> int | None:
    return next((rule_line(grants, r.rule) for r in routes(grants, real) if r.allowed), None)


def _places(grants: Grants) -> Iterator[Finding]:
    home, narrow = os.path.realpath(os.path.expanduser("~")), "Name only what the site needs."
    for view in grants.views.values():
        for path, real, _ in view.mounts:
            rule = view.rules.judge(path).rule
            line = rule_line(grants, rule)
            if is_within(home, real):
                message = f"`{rule}` exposes the whole home directory."
                yield Finding("danger", line, message, narrow, "home-exposed")
            # Below the root, a repository is a submodule such as a theme.
            elif is_within(str(grants.file), real) or (
                os.path.exists(f"{real}/.git") and not real.startswith(grants.root + "/")
            ):
                message = f"`{rule}` exposes the whole repository, and all that is added to it."
                yield Finding("danger", line, message, narrow, "repository-exposed")
            elif not is_within(real, grants.root):
                message = f"`{rule}` is a link that leaves the site, to {real}."
                yield Finding(
                    "warning", line, message, "Move it into the site.", "link-leaves-site"
                )


def _idle_rules(grants: Grants, reach: Reach) -> Iterator[Finding]:
    posts = grants.policy.posts
    for_drafts = [posts.directory(locale) for locale in posts.locales] if posts else []
    for view in grants.views.values():
        for path, rule in view.rules.allow.items():
            line = rule_line(grants, rule)
            if denial := view.rules.denial(path):
                message = f"`{rule}` grants nothing, because of `{denial}`."
                yield Finding("warning", line, message, "Remove it.", "always-denied")
            elif not os.path.exists(named := os.path.join(grants.root, path)) and (
                # The rules hold names in NFC, and the disk may not.
                path.isascii() or not any(view.rules.judge(m[0]).rule == rule for m in view.mounts)
            ):
                message = f"`{rule}` matches nothing: {named} does not exist."
                # A new site has no posts yet.
                rank: Rank = "note" if any(is_within(d, path) for d in for_drafts) else "warning"
                yield Finding(rank, line, message, "Correct or create it.", "missing-path")
    for view in grants.metrics.values():
        for path, real in view.places.items():
            if not os.path.exists(real):
                rule = view.rules.judge(path).rule
                message, fix = f"`{rule}` does not exist yet.", "Check its spelling."
                yield Finding("note", rule_line(grants, rule), message, fix, "missing-path")
    used = {*reach.denied.values(), "files.deny: node_modules/"}  # As `init` writes it, in case.
    for rule, key in grants.rule_keys.items():
        if key[:2] == ("files", "deny") and rule not in used:
            message = f"`{rule}` hides nothing that would be within reach today."
            yield Finding("note", grants.lines.of(key), message, "Check its spelling.", "idle-deny")


def _builds(grants: Grants) -> Iterator[Finding]:
    for name, build in grants.policy.builds.items():
        key = ("builds", name)
        if not image_files(build.image) and "@sha256:" not in build.image:
            fault = f"{build.image} is not pinned, so what it runs can change"
            fix = "Add the @sha256: digest that `docker images --digests` shows."
            yield _at(grants, "warning", (*key, "image"), fault, fix, "image-not-pinned")
        for limit, (most, text) in _LOOSE_BUILD.items():
            if getattr(build, limit) > most:
                fault, fix = "one build can hold up the machine", f"Lower it to {text} or less."
                yield _at(grants, "warning", (*key, limit), fault, fix, "loose-limit")
        suspects: list[Key] = [
            (*key, "stand_ins", p) for p, t in build.stand_ins.items() if secrets.kind_of(t)
        ]
        for at, step in ((key, build), ((*key, "prepare"), build.prepare)):
            if step:
                suspects += [
                    (*at, "env", n)
                    for n, v in step.env.items()
                    if secrets.is_secret_variable(n, v) or secrets.kind_of(v)
                ]
                suspects += [(*at, "command")] if secrets.kind_of(" ".join(step.command)) else []
        for suspect in suspects:
            fault, fix = (
                "this looks like a secret, and the agent can learn it",
                "Use a dummy value.",
            )
            yield _at(grants, "danger", suspect, fault, fix, "secret-in-policy")
        if build.prepare:
            fault, fix = "`fumehood setup` runs this with a network", "Read the command."
            yield _at(grants, "note", (*key, "prepare", "command"), fault, fix, "network")


def _settings(grants: Grants) -> Iterator[Finding]:
    policy = grants.policy
    for operation in offered(policy):
        rate, most = rate_of(policy, operation), _LOOSE_PER_MINUTE[operation.kind]
        if rate.calls * 60 > most * rate.seconds or rate.calls > most * 60:
            key = ("limits", operation.name if operation.name in policy.limits else "default")
            fault = f"{rate} barely slows a loop of {operation.kind}s"
            yield _at(grants, "warning", key, fault, f'Use "{most}/minute" or less.', "loose-limit")
    if policy.posts and policy.posts.accept == "automatic":
        fault, fix = "drafts enter the site unseen", "Make sure that `draft_flag` hides them."
        yield _at(grants, "note", ("posts", "accept"), fault, fix, "automatic-accept")
    if policy.review.webhook:
        fault, fix = "the agent's words leave this machine", "Check who receives them."
        yield _at(grants, "note", ("review", "webhook"), fault, fix, "network")


def _at(grants: Grants, rank: Rank, key: Key, fault: str, fix: str, code: str) -> Finding:
    return Finding(rank, grants.lines.of(key), f"{'.'.join(map(str, key))}: {fault}.", fix, code)
