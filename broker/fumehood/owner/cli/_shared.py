"""Options and helpers that several commands share. It imports nothing slow."""

import json
from collections.abc import Generator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from fumehood.core.project import Project
from fumehood.core.state.database import Database, open_database
from fumehood.owner.terminal import safe, say

if TYPE_CHECKING:
    from fumehood.owner.policy_review.finding import Finding

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_RANK_COLORS = {"error": "red", "danger": "red", "warning": "yellow"}

with_project = click.option(
    "--policy",
    "project",
    metavar="FILE",
    default="policy.toml",
    show_default=True,
    type=click.Path(),
    callback=lambda _context, _option, file: Project.of(file),
    help="The policy file.",
)
with_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
with_host_network = click.option(
    "--host-network", is_flag=True, help="For engines whose containers have no network."
)


@contextmanager
def state_of(project: Project) -> Generator[Database]:
    if not project.policy_file.exists() and not project.database.exists():
        raise project.no_policy_error()
    with closing(open_database(project)) as database:
        yield database


def print_findings(findings: "list[Finding]") -> None:
    for found in findings:
        rank = click.style(f"{found.rank:9}", _RANK_COLORS.get(found.rank))
        click.echo(f"{rank}{f'line {found.line}: ' if found.line else ''}{safe(found.message)}")
        say(f"{'':9}{safe(found.fix)}")
        if found.may_be_acknowledged and found.rank != "note":
            entry = f'{json.dumps(found.id, ensure_ascii=False)} = "WHY"'
            click.secho(f"{'':9}Or accept it under [acknowledged]: {safe(entry)}", dim=True)
