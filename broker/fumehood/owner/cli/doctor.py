import sys
from typing import Final

import click

from fumehood.core.engine_record import recorded_cluster
from fumehood.core.project import Project
from fumehood.owner.cli._shared import with_json, with_project
from fumehood.owner.doctor import installation
from fumehood.owner.doctor.canaries import try_promises
from fumehood.owner.doctor.installation import Check
from fumehood.owner.terminal import print_json, safe

_COLORS: Final = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("doctor")
@with_project
@with_json
def command(project: Project, as_json: bool) -> None:
    """Check the set-up, then try the promises on this machine. Exits 1 if a check fails."""
    checks: list[Check] = []

    def found(*new: Check) -> None:
        checks.extend(new)
        for check in () if as_json else new:
            status = click.style(f"{check.status:8}", fg=_COLORS[check.status])
            click.echo(f"{status} {check.name:13} {safe(check.detail)}")
            if check.fix:
                click.echo(f"{'':22} Fix: {safe(check.fix)}")

    policy, grants = installation.check_policy(project)
    found(
        policy,
        *(installation.review_policy(project) if grants else ()),
        installation.check_state(project),
    )
    found(installation.check_confinement(project))
    on_cluster = recorded_cluster(project)
    found(*(engine := [] if on_cluster else installation.check_engine(project, grants)))
    if on_cluster:
        fix = "See `kubectl logs deployment/fumehood` for what the cluster's canary found."
        found(Check("promises", "warning", "On a cluster, the broker tries them itself.", fix))
    elif installation.can_run_guests(engine):
        try_promises(project, grants.policy.sandbox.runtime if grants else None, found)
    else:
        found(Check("promises", "warning", "They cannot be tried without the engine and image."))
    is_well = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": is_well, "checks": [check._asdict() for check in checks]})
    sys.exit(0 if is_well else 1)
