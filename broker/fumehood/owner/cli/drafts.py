import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import click

from fumehood.core.project import OwnerError, Project
from fumehood.core.state.drafts import Draft
from fumehood.owner.cli._shared import state_of, with_json, with_project
from fumehood.owner.drafts.decisions import Earlier, OwnerDrafts, require_yes
from fumehood.owner.drafts.display import print_diff, print_lines
from fumehood.owner.terminal import print_json, print_table, safe, say, utc_text

_GAPS_SHOWN = 10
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
        table = (_row(draft, built.get(draft.name, "not yet")) for draft in drafts)
        print_table(("NAME", "REVISION", "STATE", "BUILT", "CODE", "TITLE"), table)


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
        if as_json:
            more = {"content": owner.store.content(draft), "keptOut": owner.build_gaps()}
            print_json(_facts(draft) | more)
            owner.store.mark_shown(draft)
        elif diff or against or (draft.is_edit and draft.is_open and not whole):
            _show(owner, draft, owner.earlier(draft, against))
        else:
            _show(owner, draft, None)


@command.command()
@with_name
@with_project
@with_revision
@click.option("--yes", "-y", is_flag=True, help="Accept a draft that you have not seen, unasked.")
@click.option("--allow-code", is_flag=True, help="Accept lines that may hold code, without asking.")
def accept(project: Project, name: str, revision: int | None, yes: bool, allow_code: bool) -> None:
    """Write a draft to the site.

    A revision that you have not seen is shown first, and you are asked. Without a terminal it
    needs --yes or --revision. If you saw an earlier revision, --yes is not enough.
    """
    with _owner(project) as owner:
        draft = owner.find(name, revision)
        if not draft.is_open and revision is None:
            raise OwnerError(f"{name} was {draft.state}. To write it anyway, give its --revision.")
        can_ask = sys.stdin.isatty() and sys.stdout.isatty()
        asks_about_text = can_ask and not yes and not draft.is_seen
        if asks_about_text:
            earlier = owner.earlier(draft, None) if draft.is_edit else None
            if earlier and earlier.why_partial:
                raise OwnerError(f"Nothing was written: {earlier.why_partial}.")
            _show(owner, draft, earlier)
            click.echo()
        elif revision is None:
            require_yes(draft, yes)
        if can_ask and draft.code_lines and not allow_code:
            # A diff has just ended with the marked lines. After a whole text they may have
            # scrolled out of sight, so they are printed again.
            if not (asks_about_text and draft.is_edit):
                print_lines(owner.store.content(draft), draft.code_lines, only_code=True)
            question = "The site's own build may run these lines. Accept?"
            allow_code = click.confirm(question, abort=True)
        elif asks_about_text:
            click.confirm(safe(f"Accept revision {draft.revision} of {draft.name}?"), abort=True)
        is_flagged = owner.accept(draft, allow_code, chosen_as_latest=revision is None)
        dropped = owner.store.last_revision(draft) - draft.revision
    say(f"Wrote revision {draft.revision} of {draft.name} to {draft.path}.")
    if is_flagged:
        say("To publish it, remove the draft flag from its header.")
    if dropped:
        say("Its later revisions no longer wait. `fumehood drafts show --revision` has them.")


@command.command()
@with_name
@with_project
def discard(project: Project, name: str) -> None:
    """Drop a draft. `show` still has its revisions."""
    with _owner(project) as owner:
        draft, why_left = owner.discard(name)
    say(f"Discarded {draft.name}.")
    if why_left:
        say(f"Its file was not removed: {why_left}.", "yellow")
    elif draft.own_file_sha256:
        say(f"Removed {draft.path}.")


@contextmanager
def _owner(project: Project) -> Generator[OwnerDrafts]:
    with state_of(project) as database:
        yield OwnerDrafts(project, database)


def _show(owner: OwnerDrafts, draft: Draft, earlier: Earlier | None) -> None:
    content = owner.store.content(draft)
    click.secho(safe(f"{draft.name}, revision {draft.revision}, {_state(draft)}"), bold=True)
    click.echo(safe(f"{draft.path}, saved by {draft.caller} at {utc_text(draft.time)}"))
    if draft.review_note:
        click.echo(f"The agent's note: {safe(draft.review_note)}")
    click.echo()
    if earlier:
        print_diff(earlier.text, content)
    print_lines(content, draft.code_lines, only_code=earlier is not None)
    for gap in owner.build_gaps()[:_GAPS_SHOWN]:
        say(safe(gap), "yellow")
    # Marked as seen only now, so that output which broke off midway does not count.
    if not (earlier and earlier.why_partial):
        owner.store.mark_shown(draft)
    elif draft.is_open and not draft.is_seen:
        why = earlier.why_partial
        say(safe(f"This does not count as seeing revision {draft.revision}: {why}."))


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
        "time": utc_text(draft.time),
        "codeLines": list(draft.code_lines),
        "reviewRequested": draft.review_note is not None,
        "note": draft.review_note or None,
    }


def _row(draft: Draft, built: str) -> tuple[object, ...]:
    return draft.name, draft.revision, _state(draft), built, bool(draft.code_lines), draft.title


def _state(draft: Draft) -> str:
    asked = draft.is_open and draft.review_note is not None
    return draft.state + " edit" * bool(draft.is_edit) + ", ready for review" * asked
