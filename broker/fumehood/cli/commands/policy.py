import click

from fumehood.cli.options import state_of, with_project
from fumehood.cli.output import say
from fumehood.project import Project


@click.group("policy")
def command() -> None:
    """Review and approve the policy."""


@command.command()
@with_project
@click.option("--yes", is_flag=True, help="Do not ask.")
def approve(project: Project, yes: bool) -> None:
    """Show the policy, and put it in force."""
    from fumehood.engine_record import record_engine, recorded_socket
    from fumehood.policy import approval
    from fumehood.policy.parse import policy_text
    from fumehood.state.audit import AuditLog

    grants = approval.load(project)
    if not yes:
        say(policy_text(grants.source))
        click.confirm("Approve this policy?", abort=True)
    if not recorded_socket(project):
        record_engine(project)
    with state_of(project) as database, database.transaction(durable=True):
        AuditLog(database).append_owner_action("policy approve", {}, grants.sha256)
        approval.approve(project, grants)
    say(f"Approved: {grants.sha256}")
