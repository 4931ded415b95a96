import click

from fumehood.core.project import Project
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.tokens import TokenStore
from fumehood.owner.cli._shared import state_of, with_json, with_project
from fumehood.owner.terminal import print_json, print_table, say, utc_text


@click.group("token")
def command() -> None:
    """Manage the bearer tokens that `serve --http` requires."""


@command.command()
@click.argument("name")
@with_project
def add(project: Project, name: str) -> None:
    """Make a token for one caller, and print it. It cannot be shown again.

    \b
    export FUMEHOOD_TOKEN=$(fumehood token add docs-agent)
    """
    with state_of(project) as database, database.transaction(durable=True):
        token = TokenStore(database).add(name)
        AuditLog(database).append_owner_action("token add", {"name": name}, None)
    click.echo(token)


@command.command("list")
@with_project
@with_json
def list_tokens(project: Project, as_json: bool) -> None:
    """Show the tokens' names."""
    with state_of(project) as database:
        rows = [(name, utc_text(time)) for name, time in TokenStore(database).names().items()]
    if as_json:
        print_json([{"name": name, "created": created} for name, created in rows])
    elif rows:
        print_table(("NAME", "CREATED"), rows)
    else:
        say("There are no tokens, so HTTP admits nobody.")


@command.command()
@click.argument("name")
@with_project
def revoke(project: Project, name: str) -> None:
    """End a token, from its next request on."""
    with state_of(project) as database, database.transaction(durable=True):
        TokenStore(database).revoke(name)
        AuditLog(database).append_owner_action("token revoke", {"name": name}, None)
    say(f"Revoked {name}.")
