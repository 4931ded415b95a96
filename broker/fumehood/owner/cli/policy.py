import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from fumehood.core import approval
from fumehood.core.engine_record import record_engine, recorded_socket
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.model import Policy
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.core.policy.routes import routes
from fumehood.core.project import OwnerError, Project, replace_file
from fumehood.core.state.audit import AuditLog, Record
from fumehood.owner.cli._shared import print_findings, state_of, with_json, with_project
from fumehood.owner.policy_review import reach, versions
from fumehood.owner.policy_review.check import Checked, check, check_grants
from fumehood.owner.policy_review.diff import Diff, diff, headline, markdown, sentences
from fumehood.owner.policy_review.history import Files, changed_inputs
from fumehood.owner.policy_review.replay import replay
from fumehood.owner.policy_review.report import report
from fumehood.owner.policy_review.sarif import sarif
from fumehood.owner.setup.prepare import changed_since_last_time
from fumehood.owner.terminal import print_json, print_result, print_table, safe, say
from fumehood_sandbox.engine import SandboxError

_COLORS = {"wider": "red", "narrower": "green", "changed": "yellow"}


@click.group("policy")
def command() -> None:
    """Review and approve the policy."""


@command.command("check")
@with_project
@with_json
@click.option("--sarif", "as_sarif", is_flag=True, help="Print SARIF 2.1.0.")
def check_policy(project: Project, as_json: bool, as_sarif: bool) -> None:
    """Find mistakes and risks. Exits 1 on anything worse than a note, or if a part cannot run.

    \b
    fumehood policy check --sarif > policy.sarif
    """
    checked = check(project)
    passes, count = checked.passes, len(checked.reach.files)
    if as_sarif:
        print_json(sarif(checked, project.policy_file))
    elif as_json:
        findings = [finding._asdict() | {"id": finding.id} for finding in checked.findings]
        result = {"ok": passes, "findings": findings, "files": count, "leftOut": checked.left_out}
        print_json(result)
    else:
        _print_checked(checked)
        if passes:
            say(f"The policy passes. Files within the agent's reach: {count:,}.", "green")
        elif checked.left_out:
            say("The check does not pass, since a part of it could not run.", "red")
    sys.exit(int(not passes))


@command.command()
@with_project
@with_json
@click.argument("path")
def explain(project: Project, as_json: bool, path: str) -> None:
    """Say whether the agent can learn a file, and how. Exits 1 if it cannot.

    \b
    fumehood policy explain notes/salary.md
    """
    grants, why_unapproved = approval.for_review(project)
    real = reach.host_path(grants, path)
    routes = [
        {
            "route": ".".join(key),
            "allowed": allowed,
            "path": name,
            "rule": rule,
            "line": reach.rule_line(grants, rule),
        }
        for key, name, allowed, rule in reach.explain(grants, real)
    ]
    exists = os.path.exists(real)
    is_special = exists and not os.path.isfile(real) and not os.path.isdir(real)
    learnable = any(route["allowed"] for route in routes) and not is_special
    if as_json:
        print_json({"learnable": learnable, "realPath": real, "exists": exists, "routes": routes})
    else:
        remark = " (not a regular file)" if is_special else "" if exists else " (not there now)"
        say(safe(f"The agent {'can' if learnable else 'cannot'} learn {real}{remark}."))
        print_table([key.upper() for key in routes[0]], ([*route.values()] for route in routes))
        if why_unapproved:
            say(f"That holds once you approve. Until then, calls are refused: {why_unapproved}")
    sys.exit(int(not learnable))


@command.command("diff")
@click.option("--policy", "file", metavar="FILE", help="The policy file.  [default: policy.toml]")
@with_json
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown for a pull request.")
@click.argument("old", default="approved")
@click.argument("new", required=False)
def diff_policies(
    file: str | None, as_json: bool, as_markdown: bool, old: str, new: str | None
) -> None:
    """Show what NEW grants and OLD does not, and the reverse. Exits 1 if NEW may grant more.

    Each is a file, a git revision, REVISION:PATH or `approved`. By default, the approved policy
    is compared with the policy file.

    \b
    fumehood policy diff origin/main HEAD --markdown
    """
    project = Project.of(file or "policy.toml")
    if not file and new and versions.is_file(project, old) and versions.is_file(project, new):
        # Paths in both files must start from one directory. Prefer that of a `policy.toml`.
        project = Project.of(max((new, old), key=lambda name: Path(name).name == "policy.toml"))
    left_out, file = [], os.path.abspath(os.path.expanduser(file or "policy.toml"))
    approval.PolicyInForce(project, search=True).get_or_none()  # It notes the rules in force.
    after = versions.version(project, new, file)
    try:
        is_approved = old == versions.APPROVED
        approved = versions.approved_version(project, after.grants) if is_approved else None
        before = approved or versions.version(project, old, file)
    except InvalidPolicy as invalid:
        before = versions.nothing(project)
        left_out.append(f"The old policy grants nothing, being invalid: {invalid.mistakes[0]}.")
    found = diff(before, after)
    if approved and not after.revision:
        found.files.extend(_changed_since_setup(project, after.grants))
    found.left_out.extend(left_out)
    verdict = found.verdict
    if as_json:
        changes = [change._asdict() for change in found.changes]
        files = [row._asdict() for row in found.files]
        result = {"verdict": verdict, "changes": changes, "files": files, "leftOut": found.left_out}
        print_json(result)
    elif as_markdown:
        say(markdown(found))
    else:
        say(headline(found), _COLORS.get(verdict))
        _print_changes(found)
    sys.exit(int(verdict == "wider"))


@command.command("replay")
@with_project
@with_json
@click.argument("proposed", required=False)
def replay_calls(project: Project, as_json: bool, proposed: str | None) -> None:
    """Show which recorded calls a policy would decide differently, and its unused grants.

    PROPOSED is a file or a git revision; by default, the policy file as it is now.

    \b
    fumehood policy replay stricter.toml
    """
    found = replay(versions.version(project, proposed).grants, _records(project, {}))
    if as_json:
        print_json(found)
        return
    say(f"Of {found['judged']:,} calls, {found['different']:,} would be decided differently.")
    titles = {"differences": "Differences", "notJudged": "Not judged", "unused": "Never used"}
    for key, title in titles.items():
        print_result({title: found[key]})


@command.command("report")
@with_project
@with_json
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Where to write it; - prints it.  [default: the state directory, which no site publishes]",
)
def write_report(project: Project, as_json: bool, output: str | None) -> None:
    """Write one HTML page with the files, tools, builds, findings and recent refusals."""
    grants, _ = approval.for_review(project)
    project.make_directory()
    file = Path(output or project.directory / "policy-report.html").resolve()
    if not file.parent.is_dir():
        raise OwnerError(f"There is no directory {file.parent}.")
    if output != "-" and any(route.allowed for route in routes(grants, str(file))):
        raise OwnerError(f"The agent could read {file}, which names denied files. Use --output.")
    page = report(project, grants, list(_records(project, {"refused": True}, last=15))).encode()
    if output == "-":
        click.echo(page)
        return
    replace_file(file, page)
    (print_json if as_json else print_result)({"report": str(file)})


@command.command()
@click.option("--policy", expose_value=False, hidden=True)
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def schema() -> None:
    """Print the JSON Schema of policy.toml, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    say(json.dumps(dialect | Policy.model_json_schema(), indent=2))


@command.command()
@with_project
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option(
    "--pin", metavar="SHA256", help="Approve only a file with this hash, and no edit of it."
)
def approve(project: Project, yes: bool, pin: str | None) -> None:
    """Show what the policy grants beyond the approved one, and put it in force.

    \b
    fumehood policy approve
    fumehood policy approve --pin "$POLICY_SHA256"
    """
    if not recorded_socket(project) and project.policy_file.exists():
        try:
            record_engine(project)
        except SandboxError as error:
            say(f"No engine was recorded, since {error}.", "yellow")
    if pin is not None:
        say(f"Pinned: {approval.pin(project, pin).sha256}")
        return
    grants = versions.version(project, None).grants
    _print_for_approval(project, grants)
    if not yes:
        if not sys.stdin.isatty():
            raise OwnerError("There is no terminal to ask on. To approve this, pass --yes.")
        click.confirm("Approve this policy?", abort=True)
    approval.approve_on_record(project, grants)
    say(f"Approved: {grants.sha256}")


def _changed_since_setup(project: Project, grants: Grants) -> Iterator[Files]:
    for name in grants.prepare_inputs:
        if changed := changed_since_last_time(project, grants, name):
            yield changed_inputs(name, changed)


def _records(project: Project, wanted: dict[str, object], last: int = 0) -> Iterator[Record]:
    if project.database.exists():
        with state_of(project) as database:
            yield from AuditLog(database).records(wanted, last)


def _print_for_approval(project: Project, grants: Grants) -> None:
    former = approval.approved(project)
    found = diff(versions.approved_version(project, grants), versions.Version(grants))
    found.files.extend(_changed_since_setup(project, grants))
    found.changes[:] = [change for change in found.changes if former or change.key != "root"]
    say(headline(found) if former else safe(f"On the site {grants.root}, this policy grants:"))
    _print_changes(found, with_effect=bool(former))
    _print_checked(check_grants(project, grants, with_content=False))
    if former and former.is_pinned:
        say("The approved policy is pinned. Approving without --pin lifts that.", "yellow")


def _print_changes(found: Diff, with_effect: bool = True) -> None:
    for effect, text in sentences(found, safe):
        label = click.style(f"{effect:10}", _COLORS.get(effect)) if with_effect else ""
        click.echo(f"  {label}{text}")


def _print_checked(checked: Checked) -> None:
    print_findings(checked.findings)
    for text in checked.left_out:
        say(f"left out {safe(text)}", "yellow")
