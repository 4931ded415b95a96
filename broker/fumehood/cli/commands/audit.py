import sys
from itertools import islice

import click

from fumehood.cli.options import state_of, with_json, with_project
from fumehood.cli.output import cell_text, print_json, print_table, say
from fumehood.project import Project
from fumehood.state.audit import OWNER, AuditLog, Record


@click.group("audit")
def command() -> None:
    """Read and verify the record of all calls."""


@command.command("list")
@with_project
@with_json
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1), help="How many.")
def list_records(project: Project, as_json: bool, limit: int) -> None:
    """Show the latest calls and owner's actions, oldest first."""
    with state_of(project) as database:
        records = list(islice(AuditLog(database).records(newest_first=True), limit))[::-1]
    if as_json:
        print_json(records)
    else:
        print_table(("ID", "TIME", "CALLER", "TOOL", "OUTCOME", "ARGUMENTS"), map(_row, records))


@command.command()
@with_project
@click.option("--all", "with_owner", is_flag=True, help="Include the owner's actions.")
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def export(project: Project, with_owner: bool) -> None:
    """Print every call as one line of JSON."""
    with state_of(project) as database:
        for record in AuditLog(database).records():
            if with_owner or record["caller"] != OWNER:
                print_json(record)


@command.command()
@with_project
@with_json
def verify(project: Project, as_json: bool) -> None:
    """Check that no record was edited, removed or moved. Exits 1 if one was."""
    with state_of(project) as database:
        count, head, broken = AuditLog(database).verify()
    if as_json:
        problem = broken and f"Record {broken.id} {broken.what}."
        print_json({"ok": not broken, "records": count, "head": head, "problem": problem})
    elif broken:
        say(f"Record {broken.id} {broken.what}. The {count} before it are whole.", "red")
    else:
        say(f"All {count} records are whole. The last one's hash is {head or 'empty'}.")
    sys.exit(int(bool(broken)))


def _row(record: Record) -> tuple[object, ...]:
    arguments = cell_text(record["arguments"])
    brief = arguments if len(arguments) <= 60 else arguments[:59] + "…"
    time = record["time"][:19].replace("T", " ")
    return record["id"], time, record["caller"], record["tool"], record["outcome"], brief
