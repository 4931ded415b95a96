"""The owner's side of drafts. No agent can reach this."""

from contextlib import suppress

from fumehood.drafts.site_file import NotAsExpected, SiteFile
from fumehood.policy.approval import PolicyInForce
from fumehood.policy.grants import Grants
from fumehood.project import OwnerError, Project
from fumehood.state.audit import AuditLog
from fumehood.state.database import Database
from fumehood.state.drafts import Draft, DraftStore
from fumehood.state.runs import RunStore


class OwnerDrafts:
    def __init__(self, project: Project, database: Database) -> None:
        self.store = DraftStore(database)
        self._database = database
        self._runs = RunStore(database, project.archives)
        self._policy = PolicyInForce(project)

    def find(self, name: str, revision: int | None = None) -> Draft:
        locale, _, slug = name.partition("/")
        if not (latest := self.store.get(locale, slug)):
            raise OwnerError(f"There is no draft {name}. `fumehood drafts list` has their names.")
        if not (draft := self.store.get(locale, slug, revision)):
            raise OwnerError(f"{name} has revisions 1 to {self.store.last_revision(latest)}.")
        return draft

    def earlier_text(self, draft: Draft, revision: int | None) -> str:
        """That revision; else the post that an edit would replace, or what was last shown."""
        if revision is None and draft.is_edit:
            try:
                return SiteFile(self._policy.get(), draft.path).read().decode(errors="replace")
            except NotAsExpected as error:
                raise OwnerError(f"{error}.") from error
        if revision is None and draft.shown_revision == draft.revision:
            revision = draft.revision - 1
        revision = draft.shown_revision if revision is None else revision
        return self.store.content(self.find(draft.name, revision)) if revision else ""

    def build_states(self, drafts: list[Draft]) -> dict[str, str]:
        """How the newest build that held each draft's latest revision ended."""
        wanted = {draft[:3]: draft.name for draft in drafts}
        states: dict[str, str] = {}
        for run in self._runs.newest_first() if wanted else ():
            for built in run.result.drafts:
                if name := wanted.get((built.locale, built.slug, built.revision)):
                    has_no_page = run.result.status == "succeeded" and not built.page
                    states.setdefault(name, "no page" if has_no_page else run.result.status)
        return states

    def to_accept(self, name: str, revision: int | None) -> Draft:
        draft = self.find(name, revision)
        if not draft.is_open and revision is None:
            raise OwnerError(f"{name} was {draft.state}. To write it anyway, give its --revision.")
        if revision is None and draft.shown_revision not in (None, draft.revision):
            raise OwnerError(
                f"{name} has changed since you saw revision {draft.shown_revision}. Read the "
                f"latest with `fumehood drafts show {name}`, or choose one with --revision."
            )
        return draft

    def accept(self, draft: Draft, allow_code: bool, chosen_as_latest: bool) -> None:
        if draft.code_lines and not allow_code:
            lines = ", ".join(map(str, list(draft.code_lines)[:20]))
            raise OwnerError(
                f"{draft.name} may hold code on line {lines}, which the site's own build would run "
                "outside any sandbox. Read it with `fumehood drafts show`, then pass --allow-code."
            )
        grants = self._policy.get()
        with self._database.transaction(durable=True):
            latest = self.find(draft.name)
            if chosen_as_latest and latest.revision != draft.revision:
                raise OwnerError(f"{draft.name} was saved again just now. Nothing was written.")
            try:
                content = self.store.content(draft).encode()
                replaces = draft.base_sha256 if draft.is_edit else latest.own_file_sha256
                SiteFile(grants, draft.path).write(content, replaces)
            except NotAsExpected as error:
                raise OwnerError(f"Nothing was written: {error}.") from error
            self.store.set_accepted(draft)
            self._record("drafts accept", draft, grants.sha256, allowCode=allow_code)

    def discard(self, name: str) -> Draft:
        grants = self._policy.get_or_none()
        with self._database.transaction(durable=True):
            draft = self.find(name)
            if not draft.is_open:
                raise OwnerError(f"{name} was {draft.state} already.")
            discard(self.store, grants, draft)
            self._record("drafts discard", draft, grants.sha256 if grants else None)
        return draft

    def _record(self, action: str, draft: Draft, policy: str | None, **more: object) -> None:
        arguments = {"name": draft.name, "revision": draft.revision, "sha256": draft.sha256}
        AuditLog(self._database).append_owner_action(action, arguments | more, policy)


def discard(store: DraftStore, grants: Grants | None, draft: Draft) -> None:
    """A file that Fumehood wrote goes too, unless the owner has edited it."""
    if grants and draft.own_file_sha256:
        with suppress(NotAsExpected):
            SiteFile(grants, draft.path).remove(draft.own_file_sha256)
    store.set_state(draft, "discarded")
