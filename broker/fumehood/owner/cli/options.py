"""Options that many commands share."""

from collections.abc import Generator
from contextlib import closing, contextmanager

import click

from fumehood.core.project import OwnerError, Project
from fumehood.core.state.database import Database, open_database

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


@contextmanager
def state_of(project: Project) -> Generator[Database]:
    if not project.policy_file.exists() and not project.database.exists():
        raise OwnerError(
            f"There is no {project.policy_file}. Name the policy with --policy, "
            "or write one with `fumehood init`."
        )
    with closing(open_database(project)) as database:
        yield database
