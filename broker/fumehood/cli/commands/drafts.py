import sys
from collections.abc import Generator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from fumehood.cli.options import state_of, with_json, with_project
from fumehood.cli.output import print_json, print_table, safe, say
from fumehood.project import Project
from fumehood.state.drafts import Draft
from fumehood_common.code_lines import MAX_CODE_LINES

if TYPE_CHECKING:
    from fumehood.drafts.owner import OwnerDrafts

with_name = click.argument("name", metavar="LOCALE/SLUG")
with_revision = click.option("--revision", type=click.IntRange(1, 2**31), help="Not the latest.")


@click.group("drafts")
def command() -> None:
    """Review, accept or discard what agents have written."""


@command.command("list")
@with_project
@with_json
@click.option("--all", "with_closed", is_flag=True, help="Include accepted and discarded drafts.")
def list_drafts(project: Project, as_json: bool, with_closed: bool) -> None:
    """Show what waits, and whether its latest revision built."""
    with _owner(project) as owner:
        drafts = [draft for draft in owner.store.all() if with_closed or draft.is_open]
        built = owner.build_states(drafts)
    rows = [_facts(draft) | {"built": built.get(draft.name)} for draft in drafts]
    if as_json:
        print_json(rows)
    elif not rows:
        say("No draft is waiting.")
    else:
        print_table(
            ("NAME", "REVISION", "STATE", "BUILT", "CODE", "TITLE"),
            (
                (
                    d.name,
                    d.revision,
                    _state(d),
                    built.get(d.name, "not yet"),
                    bool(d.code_lines),
                    d.title,
                )
                for d in drafts
            ),
        )


@command.command()
@with_name
@with_project
@with_json
@with_revision
@click.option(
    "--diff", is_flag=True, help="Only what changed: from the post, or since you last saw it."
)
@click.option("--whole", is_flag=True, help="All of an edit's text, not its diff from the post.")
@click.option(
    "--against", type=click.IntRange(1, 2**31), help="Only what changed since this revision."
)
def show(
    project: Project,
    name: str,
    as_json: bool,
    revision: int | None,
    diff: bool,
    whole: bool,
    against: int | None,
) -> None:
    """Print a draft, with a ! at each line that may hold code.

    \b
    fumehood drafts show en/my-post
    fumehood drafts show en/my-post --against 2
    """
    with _owner(project) as owner:
        draft = owner.find(name, revision)
        content = owner.store.content(draft)
        as_diff = diff or against or (draft.is_edit and draft.is_open and not whole)
        earlier = owner.earlier_text(draft, against) if as_diff and not as_json else None
        # A diff from a revision that the owner has not read leaves some of this one unread.
        if earlier is None or against in (None, draft.shown_revision):
            owner.store.mark_shown(draft)
    if as_json:
        print_json(_facts(draft) | {"content": content})
        return
    click.secho(safe(f"{draft.name}, revision {draft.revision}, {_state(draft)}"), bold=True)
    click.echo(safe(f"{draft.path}, saved by {draft.caller} at {_time(draft)}"))
    if draft.review_note:
        click.echo(f"The agent's note: {safe(draft.review_note)}")
    click.echo()
    if earlier is None:
        _print_lines(draft, content)
    else:
        _print_diff(earlier, content)
        _print_lines(draft, content, only_code=True)


@command.command()
@with_name
@with_project
@with_revision
@click.option("--allow-code", is_flag=True, help="Accept lines that may hold code, without asking.")
def accept(project: Project, name: str, revision: int | None, allow_code: bool) -> None:
    """Write a draft to the site.

    It is refused if the draft has changed since you last saw it, unless you name a revision.
    """
    with _owner(project) as owner:
        draft = owner.to_accept(name, revision)
        if draft.code_lines and not allow_code and sys.stdin.isatty():
            _print_lines(draft, owner.store.content(draft), only_code=True)
            allow_code = click.confirm(
                "The site's own build may run these lines. Accept?", abort=True
            )
        owner.accept(draft, allow_code, chosen_as_latest=revision is None)
        dropped = owner.store.last_revision(draft) - draft.revision
    say(f"Wrote revision {draft.revision} of {draft.name} to {draft.path}.")
    if dropped:
        say("Its later revisions no longer wait. `fumehood drafts show --revision` has them.")


@command.command()
@with_name
@with_project
def discard(project: Project, name: str) -> None:
    """Drop a draft. `show` still has its revisions."""
    with _owner(project) as owner:
        say(f"Discarded {owner.discard(name).name}.")


@contextmanager
def _owner(project: Project) -> Generator["OwnerDrafts"]:
    from fumehood.drafts.owner import OwnerDrafts

    with state_of(project) as database:
        yield OwnerDrafts(project, database)


def _facts(draft: Draft) -> dict[str, Any]:
    return {
        "name": draft.name,
        "locale": draft.locale,
        "slug": draft.slug,
        "title": draft.title,
        "path": draft.path,
        "revision": draft.revision,
        "state": draft.state,
        "isEdit": bool(draft.is_edit),
        "caller": draft.caller,
        "time": _time(draft),
        "codeLines": list(draft.code_lines),
        "reviewRequested": draft.review_note is not None,
        "note": draft.review_note or None,
    }


def _state(draft: Draft) -> str:
    asked = draft.is_open and draft.review_note is not None
    return draft.state + " edit" * bool(draft.is_edit) + ", ready for review" * asked


def _time(draft: Draft) -> str:
    return datetime.fromtimestamp(draft.time, UTC).isoformat(timespec="seconds")


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _print_lines(draft: Draft, content: str, only_code: bool = False) -> None:
    code_lines, lines = draft.code_lines, _lines(content)
    if len(code_lines) >= MAX_CODE_LINES:
        code_lines |= dict.fromkeys(range(max(code_lines) + 1, len(lines) + 1), "not checked")
    for number, line in enumerate(lines, 1):
        if number in code_lines:
            say(f"{number:>4} ! {line}    <- may be code: {code_lines[number]}", "yellow")
        elif not only_code:
            say(f"{number:>4}   {line}")


def _print_diff(earlier: str, content: str) -> None:
    from difflib import unified_diff

    lines = list(unified_diff(_lines(earlier), _lines(content), "before", "draft", lineterm=""))
    for line in lines or ["Nothing has changed."]:
        say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[0]))
