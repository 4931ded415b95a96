import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click

from fumehood.contract.errors import ERRORS
from fumehood.core.project import OwnerError, Project
from fumehood.core.state.audit import COUNTED, OWNER, AuditLog, Record, time_text
from fumehood.owner.cli._shared import state_of, with_json, with_project
from fumehood.owner.terminal import cell_text, print_json, print_table, safe, say
from fumehood_common.durations import read_amount


@click.group("audit")
def command() -> None:
    """Read and verify the record of all calls."""


def _moment(_context: object, _option: object, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        if (age := read_amount(text, r"(\d+)([smhd])")) is not None:
            moment = datetime.now(UTC) - timedelta(seconds=age)
        else:
            moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        advice = "write 2026-03-15, 2026-03-15T09:30+03:00, 30m, 2h or 7d"
        raise click.BadParameter(advice) from None
    return time_text(moment)


@command.command("list")
@with_project
@with_json
@click.option("--since", metavar="TIME", callback=_moment, help="In UTC, or an age such as 2h.")
@click.option("--until", metavar="TIME", callback=_moment, help="Only before this time.")
@click.option("--tool", metavar="NAME", help="Only this tool, or this action of the owner.")
@click.option("--kind", type=click.Choice(["read", "write"]), help="Only reads, or only writes.")
@click.option(
    "--outcome",
    metavar="CODE",
    type=click.Choice(["ok", COUNTED, *ERRORS], case_sensitive=False),
    help="ok, or an error code such as ACCESS_DENIED.",
)
@click.option("--failed", is_flag=True, default=None, help="Any outcome but ok.")
@click.option("--caller", metavar="NAME", help="local, owner, or a token's name.")
@click.option("--limit", default=50, show_default=True, type=click.IntRange(1), help="How many.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing; with --json, one a line.")
def list_records(
    project: Project, as_json: bool, limit: int, follow: bool, **wanted: object
) -> None:
    """Show the latest calls and owner's actions, oldest first.

    \b
    fumehood audit list --failed --since 2h
    fumehood audit list --tool read_file --follow
    """
    with state_of(project) as database:
        log = AuditLog(database)
        seen = log.newest_id()
        records = log.records({**wanted, "up_to": seen}, last=limit)
        if as_json and not follow:
            print_json(list(records))
        elif not follow:
            if rows := [*map(_row, records)]:
                print_table(("ID", "TIME", "CALLER", "TOOL", "OUTCOME", "ARGUMENTS"), rows)
            else:
                say("No record matches.")
        with suppress(KeyboardInterrupt):
            while follow:
                for record in records:
                    if as_json:
                        print_json(record)
                    else:
                        say(safe("{:>6}  {}  {:8}  {:21}  {:17}  {}".format(*_row(record))))
                time.sleep(0.2)
                after, seen = seen, log.newest_id()
                records = log.records({**wanted, "after": after, "up_to": seen})


@command.command()
@with_project
@with_json
@click.argument("number", metavar="ID", type=click.IntRange(1, 2**63 - 1))
def show(project: Project, as_json: bool, number: int) -> None:
    """Show one record whole."""
    with state_of(project) as database:
        record = next(AuditLog(database).records({"id": number}), None)
    if not record:
        raise OwnerError(f"There is no record {number}. `fumehood audit list` shows the latest.")
    if as_json:
        print_json(record)
    else:
        say(json.dumps(record, ensure_ascii=False, indent=2))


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
    when = record["time"][:19].replace("T", " ")
    return record["id"], when, record["caller"], record["tool"], record["outcome"], brief
