"""Which run the owner is shown, and which revisions they have then seen."""

import time
from operator import itemgetter
from typing import Final

from fumehood.contract.builds import BuildResult, BuiltDraft
from fumehood.core.project import OwnerError
from fumehood.core.state.archive import Archive, partial_file
from fumehood.core.state.database import Database
from fumehood.core.state.drafts import DraftStore
from fumehood.core.state.runs import RunStore

_COPY_STARTS_SECONDS: Final = 1
_COPY_ENDS_SECONDS: Final = 30
_BUILD_AGAIN: Final = "Build with `fumehood call trigger_build_preview`."


def choose_run(runs: RunStore, run_id: str | None) -> tuple[BuildResult, Archive]:
    if run_id is None:
        succeeded = (run for run in runs.newest_first() if run.result.status == "succeeded")
        built = [run for run in succeeded if run.result.file_count]
        for run in built:
            if archive := _await_archive(runs, run.result.id) if run is built[0] else run.archive:
                return run.result, archive
        raise OwnerError(f"No build has output to show. {_BUILD_AGAIN}")
    if not (chosen := runs.get(run_id)):
        raise OwnerError(f"There is no build {run_id}. Leave out the id for the newest.")
    if (status := chosen.result.status) != "succeeded":
        state = "is still running or was interrupted" if status == "interrupted" else f"is {status}"
        raise OwnerError(f"Build {run_id} has no output: it {state}.")
    if not chosen.result.file_count:
        raise OwnerError(f"Build {run_id} left no files. Does the policy name its `output`?")
    if not (archive := _await_archive(runs, run_id)):
        raise OwnerError(f"The output of build {run_id} is no longer kept. {_BUILD_AGAIN}")
    return chosen.result, archive


def built_drafts(database: Database, result: BuildResult) -> list[tuple[BuiltDraft, int]]:
    """The run's drafts, the newest first, each with its latest revision."""
    store, found = DraftStore(database), []
    for built in result.drafts:
        draft = store.get(built.locale, built.slug, built.revision)
        if draft and (latest := store.get(built.locale, built.slug)):
            found.append((draft.time, built, latest.revision))
    return [(built, latest) for _, built, latest in sorted(found, key=itemgetter(0), reverse=True)]


def draft_on_page(result: BuildResult, page: str) -> BuiltDraft | None:
    """None too if several drafts claim the page, since it shows only one of them."""
    claims = [built for built in result.drafts if built.page == page]
    return claims[0] if len(claims) == 1 else None


def mark_shown(database: Database, built: BuiltDraft) -> None:
    store = DraftStore(database)
    with database.transaction():
        if draft := store.get(built.locale, built.slug, built.revision):
            store.mark_shown(draft)


def _await_archive(runs: RunStore, run_id: str) -> Archive | None:
    """Waits for the archive, which the broker writes only after it has replied to the agent."""
    start = last_seen_copying = time.monotonic()
    while (run := runs.get(run_id)) and not run.archive:
        now = time.monotonic()
        if partial_file(runs.archive_file(run_id)).exists():
            last_seen_copying = now
        if now - last_seen_copying > _COPY_STARTS_SECONDS or now - start > _COPY_ENDS_SECONDS:
            break
        time.sleep(0.02)
    return run.archive if run else None
