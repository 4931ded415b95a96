"""What is wrong with a policy, or worth a second look."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Final, NamedTuple, get_args

from fumehood.core import approval
from fumehood.core.bundle import image_files
from fumehood.core.policy.decide import offered, rate_of
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.lines import Key
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.core.project import Project
from fumehood.owner.policy_review import kept_out, secrets
from fumehood.owner.policy_review.copies import copies
from fumehood.owner.policy_review.finding import Finding, Rank, line_to
from fumehood.owner.policy_review.reach import Reach, rule_line, survey
from fumehood.owner.policy_review.scan import Hit, scan
from fumehood_common.gitignore import GitIgnore
from fumehood_common.paths import is_within, nfc
from fumehood_common.rules import Cause
from fumehood_sandbox.spec import MIB

_LOOSE_BUILD: Final = {
    "timeout": (1800, '"30m"'),
    "memory": (8192 * MIB, '"8GiB"'),
    "disk": (8192 * MIB, '"8GiB"'),
    "processes": (4096, "4096"),
}
_LOOSE_PER_MINUTE: Final = {"read": 1200, "write": 60}
_MAX_OF_A_KIND: Final = 50
_PINNED_IMAGE: Final = re.compile(r"(?:^|(?:^|@)sha256:)[0-9a-f]{64}$")


class Checked(NamedTuple):
    findings: list[Finding]
    """Worst first. Only an `error` keeps the policy from working."""
    left_out: list[str]
    """What could not be checked."""
    reach: Reach

    @property
    def passes(self) -> bool:
        return not self.left_out and all(finding.rank == "note" for finding in self.findings)


def check(project: Project) -> Checked:
    try:
        grants, why_unapproved = approval.for_review(project)
    except InvalidPolicy as invalid:
        errors = []
        for key, line, text in invalid.mistakes:
            fault, _, fix = text.rpartition("; ")
            message = ": ".join(filter(None, (key, fault or "this is not valid")))
            fix = fix[:1].upper() + fix[1:]
            errors.append(Finding("error", line, f"{message}.", fix, "invalid"))
        return Checked(errors, [], Reach())
    checked = check_grants(project, grants)
    if why_unapproved:
        message, fix = f"Calls are refused. {why_unapproved}", "Run `fumehood policy approve`."
        checked.findings.append(Finding("note", None, message, fix, "awaiting-approval"))
    return checked


def check_grants(project: Project, grants: Grants, with_content: bool = True) -> Checked:
    with ThreadPoolExecutor(1) as pool:  # The container starts while the site is walked.
        surveying = pool.submit(survey, grants)
        copied = pool.submit(lambda: list(copies(grants, surveying.result())))
        hits, unscanned = scan(project, grants, surveying.result) if with_content else ([], [])
        reach = surveying.result()
    found = [
        *_places(grants),
        *_idle_rules(grants, reach),
        *_lost_expectations(grants),
        *_builds(grants),
        *_settings(grants),
        *_secrets(grants, reach, hits),
        *copied.result(),
        *kept_out.gaps(grants, reach),
        *kept_out.hard_links(grants, reach),
        *kept_out.tracked_but_hidden(grants, reach),
        *kept_out.awaiting_return(reach),
    ]
    left_out = reach.left_out + unscanned
    weighed = _with_acknowledgements(grants, found, is_whole=with_content and not left_out)
    return Checked(worst_first(weighed), left_out, reach)


def worst_first(found: list[Finding]) -> list[Finding]:
    """Where there are many of one kind, the last stands for the rest."""
    by_kind = defaultdict(list)
    for finding in dict.fromkeys(found):
        by_kind[finding.code, finding.rank].append(finding)
    kept = []
    for (code, rank), alike in sorted(by_kind.items()):
        kept += alike[:_MAX_OF_A_KIND]
        if rest := alike[_MAX_OF_A_KIND:]:
            message = f"There are {len(rest):,} more findings of the kind {code}."
            kept.append(Finding(rank, rest[-1].line, message, rest[0].fix, code))
    return sorted(kept, key=lambda finding: (get_args(Rank).index(finding.rank), finding.line or 0))


def _with_acknowledgements(grants: Grants, found: list[Finding], is_whole: bool) -> list[Finding]:
    reasons, weighed = grants.policy.acknowledged, []
    for finding in found:
        if finding.may_be_acknowledged and (reason := reasons.get(finding.id)):
            finding = finding._replace(rank="note", fix=f"Acknowledged: {reason}")
        weighed.append(finding)
    for unused in reasons.keys() - {finding.id for finding in found} if is_whole else ():
        key, fault = ("acknowledged", unused), "there is no such finding"
        weighed.append(_at(grants, "note", key, fault, "Remove it.", "idle-acknowledgement"))
    return weighed


def _secrets(grants: Grants, reach: Reach, hits: list[Hit]) -> Iterator[Finding]:
    for real in sorted(filter(secrets.has_secret_name, reach.files)):
        path, fix = reach.files[real], "Add it to `deny` under [files], or move it."
        message = f"{path} is within reach, and its name suggests a secret."
        yield Finding("warning", line_to(grants, real), message, fix, "secret-name", path)
    for hit in hits:
        place, line = f"{reach.files[hit.real]}:{hit.line}", line_to(grants, hit.real)
        if hit.is_exempt:
            message = f"{place} seems to hold {hit.kind}, but is marked `{secrets.NOT_A_SECRET}`."
            yield Finding("note", line, message, "See that it is none.", "secret-marked", place)
        else:
            message = f"{place} is within reach, and seems to hold {hit.kind}."
            fix = f"Remove it or deny the file. Mark an example's line `{secrets.NOT_A_SECRET}`."
            subject = f"{reach.files[hit.real]}:{hit.digest:012x}"
            yield Finding("danger", line, message, fix, "secret-content", subject)


def _lost_expectations(grants: Grants) -> Iterator[Finding]:
    """An assertion about a path that was renamed holds for ever, and proves nothing."""
    for kind in ("allow", "deny"):
        for index, path in enumerate(getattr(grants.policy.expect, kind)):
            if not os.path.lexists(real := os.path.join(grants.root, path)):
                # A fresh checkout has none of the files that are kept out of git.
                rank: Rank = "note" if kind == "deny" and _is_untracked(grants, real) else "warning"
                message = f"expect.{kind}: {path} does not exist, so this asserts nothing."
                line, fix = grants.lines.of(("expect", kind, index)), "If it has moved, follow it."
                yield Finding(rank, line, message, fix, "expected-path-gone", path)


def _is_untracked(grants: Grants, real: str) -> bool:
    is_env_file = os.path.basename(real).lower().startswith(".env")
    return is_env_file or bool(GitIgnore.of(grants.ignored[-1], ()).pattern_for(real, True))


def _places(grants: Grants) -> Iterator[Finding]:
    home, narrow = os.path.realpath(os.path.expanduser("~")), "Name only what the site needs."
    for view in grants.views.values():
        for path, real, _ in view.mounts:
            rule = view.rules.judge(path, True).rule
            line = rule_line(grants, rule)
            if is_within(home, real):
                message = f"`{rule}` exposes the whole home directory."
                yield Finding("danger", line, message, narrow, "home-exposed", rule)
            # Below the root, a repository is a submodule such as a theme.
            elif is_within(str(grants.file), real) or (
                os.path.exists(f"{real}/.git") and not real.startswith(grants.root + "/")
            ):
                message = f"`{rule}` exposes the whole repository, and all that is added to it."
                yield Finding("danger", line, message, narrow, "repository-exposed", rule)
            elif not is_within(real, grants.root):
                message = f"`{rule}` is a link that leaves the site, to {real}."
                fix = "Move it into the site."
                yield Finding("warning", line, message, fix, "link-leaves-site", rule)


def _idle_rules(grants: Grants, reach: Reach) -> Iterator[Finding]:
    posts = grants.policy.posts
    for_drafts = [posts.directory(locale) for locale in posts.locales] if posts else []
    git = GitIgnore.of(grants.ignored[-1], ())
    for view in grants.views.values():
        for path, rule in view.rules.allow.items():
            line = rule_line(grants, rule)
            if denial := view.rules.denial(path, True):
                message = f"`{rule}` grants nothing, because of `{denial.rule}`."
                fix = "Remove it" + ", or add it to `not_secret`" * (denial.cause != Cause.DENIED)
                yield Finding("warning", line, message, f"{fix}.", "always-denied", rule)
            elif not os.path.exists(named := os.path.join(grants.root, path)) and (
                # The rules hold names in NFC, and the disk may not.
                path.isascii() or not any(view.rules.judge(m[0]).rule == rule for m in view.mounts)
            ):
                message = f"`{rule}` matches nothing: {named} does not exist."
                # A new site has no posts yet.
                rank: Rank = "note" if any(is_within(d, path) for d in for_drafts) else "warning"
                yield Finding(rank, line, message, "Correct or create it.", "missing-path", rule)
            elif ignored := git.pattern_for(nfc(named), os.path.isdir(named)):
                message = f"`{rule}` is within reach, though git ignores it (`{ignored.line}`)."
                fix = "See that it holds nothing private."
                yield Finding("note", line, message, fix, "named-but-ignored", rule)
    for view in grants.metrics.values():
        for path, real in view.places.items():
            if not os.path.exists(real):
                rule = view.rules.judge(path).rule
                message, fix = f"`{rule}` does not exist yet.", "Check its spelling."
                yield Finding("note", rule_line(grants, rule), message, fix, "missing-path")
    used = {denial.rule for denial in reach.all_withheld.values()}
    used.add("files.deny: node_modules/")  # `init` writes this even where there is none.
    for rule, key in grants.rule_keys.items():
        pattern = rule.removeprefix("files.deny: ")
        # One that names something beside the allowed paths is a precaution, and no misspelling.
        is_there = os.path.lexists(os.path.join(grants.root, pattern.strip("/")))
        if pattern != rule and rule not in used and not is_there:
            message = f"`{rule}` hides nothing that would be within reach today."
            yield Finding("note", grants.lines.of(key), message, "Check its spelling.", "idle-deny")


def _builds(grants: Grants) -> Iterator[Finding]:
    for name, build in grants.policy.builds.items():
        key = ("builds", name)
        if not image_files(build.image) and not _PINNED_IMAGE.search(build.image):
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
                    if secrets.is_secret_variable(n, v) or secrets.masked(v) != v
                ]
                suspects += [(*at, "command")] if secrets.kind_of(" ".join(step.command)) else []
        for suspect in suspects:
            fault = "this looks like a secret, and the agent can learn it"
            yield _at(grants, "danger", suspect, fault, "Use a dummy value.", "secret-in-policy")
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
        if "status" in map(str.lower, policy.posts.draft_flag):
            fix += ' Pelican also needs `DRAFT_SAVE_AS = ""`, or it gives each a page.'
        yield _at(grants, "note", ("posts", "accept"), fault, fix, "automatic-accept")
    if policy.review.webhook:
        fault, fix = "the agent's words leave this machine", "Check who receives them."
        yield _at(grants, "note", ("review", "webhook"), fault, fix, "network")


def _at(grants: Grants, rank: Rank, key: Key, fault: str, fix: str, code: str) -> Finding:
    subject = ".".join(map(str, key))
    return Finding(rank, grants.lines.of(key), f"{subject}: {fault}.", fix, code, subject)
