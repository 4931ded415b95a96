import sys
from collections.abc import Generator
from contextlib import closing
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
    checks = []
    with closing(_checks(project)) as found:
        for check in found:
            checks.append(check)
            if not as_json:
                status = click.style(f"{check.status:8}", fg=_COLORS[check.status])
                click.echo(f"{status} {check.name:13} {safe(check.detail)}")
                if check.fix:
                    click.echo(f"{'':22} Fix: {safe(check.fix)}")
    is_well = all(check.status != "failed" for check in checks)
    if as_json:
        print_json({"ok": is_well, "checks": [check._asdict() for check in checks]})
    sys.exit(0 if is_well else 1)


def _checks(project: Project) -> Generator[Check]:
    policy, grants = installation.check_policy(project)
    yield policy
    yield from installation.review_policy(project) if grants else ()
    yield installation.check_state(project)
    yield installation.check_confinement(project)
    if recorded_cluster(project):
        fix = "See `kubectl logs deployment/fumehood` for what the cluster's canary found."
        yield Check("promises", "warning", "On a cluster, the broker tries them itself.", fix)
        return
    engine = installation.check_engine(project, grants)
    yield from engine
    # The engine's own check comes first, and the guest image's second.
    if [check.status for check in engine[:2]] == ["ok", "ok"]:
        yield from try_promises(project, grants.policy.sandbox.runtime if grants else None)
    else:
        yield Check("promises", "warning", "They cannot be tried without the engine and image.")
