"""The owner's side of drafts. No agent can reach this."""

import hashlib
from typing import NamedTuple

from fumehood.core.approval import PolicyInForce
from fumehood.core.project import OwnerError, Project
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import Database
from fumehood.core.state.drafts import Draft, DraftKey, DraftStore
from fumehood.core.state.runs import RunStore
from fumehood.core.work_tree.site_file import NotAsExpected, SiteFile, remove_file_of
from fumehood.owner.policy_review.kept_out import gaps, survey_builds


class Earlier(NamedTuple):
    """The text that a diff starts from."""

    text: str
    why_partial: str | None = None
    """Why a diff from it leaves some of the revision unseen, if it does."""


class OwnerDrafts:
    def __init__(self, project: Project, database: Database) -> None:
        self.store = DraftStore(database)
        self._database = database
        self._runs = RunStore(database, project.archives)
        self._policy = PolicyInForce(project, search=True)

    def find(self, name: str, revision: int | None = None) -> Draft:
        locale, _, slug = name.partition("/")
        if not (latest := self.store.get(locale, slug)):
            raise OwnerError(f"There is no draft {name}. `fumehood drafts list` has their names.")
        if not (draft := self.store.get(locale, slug, revision)):
            raise OwnerError(f"{name} has revisions 1 to {self.store.last_revision(latest)}.")
        return draft

    def earlier(self, draft: Draft, revision: int | None) -> Earlier:
        """That revision; else the post that an edit would replace, or what was last shown."""
        if revision is None and draft.is_edit:
            return self._edited_post(draft)
        if revision is None:
            revision = draft.revision - 1 if draft.is_seen else draft.shown_revision
        if not revision:
            return Earlier("")
        other = self.find(draft.name, revision)
        text = self.store.content(other)
        if revision != draft.shown_revision:
            return Earlier(text, f"revision {revision} is not the last that you saw")
        # If the owner changed the post between the two revisions, even lines that they share
        # may undo that change.
        if draft.is_edit and draft.base_sha256 != other.base_sha256:
            return Earlier(text, f"the post has changed since revision {revision}")
        return Earlier(text)

    def _edited_post(self, draft: Draft) -> Earlier:
        try:
            data = SiteFile(self._policy.get(), draft.path).read()
        except NotAsExpected as error:
            raise OwnerError(f"{error}.") from error
        # An invalid byte becomes a character that no draft can hold, so the diff shows it.
        text = data.decode(errors="surrogateescape")
        if hashlib.sha256(data).hexdigest() != draft.base_sha256:
            return Earlier(text, f"{draft.path} has changed since the draft was saved")
        return Earlier(text)

    def build_states(self, drafts: list[Draft]) -> dict[str, str]:
        """How the newest build that held each draft's latest revision ended."""
        wanted = {draft.key: draft.name for draft in drafts}
        states: dict[str, str] = {}
        for run in self._runs.newest_first() if wanted else ():
            for built in run.result.drafts:
                if name := wanted.get(DraftKey(built.locale, built.slug, built.revision)):
                    has_no_page = run.result.status == "succeeded" and not built.page
                    state = "no page" if has_no_page else run.result.status
                    states.setdefault(name, state + ", incomplete" * bool(run.result.incomplete))
        return states

    def build_gaps(self) -> list[str]:
        """What makes builds incomplete, and so limits what a draft's build has shown."""
        if not (grants := self._policy.get_or_none()):
            return []
        return [finding.message for finding in gaps(grants, survey_builds(grants))]

    def accept(self, draft: Draft, allow_code: bool, chosen_as_latest: bool) -> bool:
        """Returns whether the post has the draft flag that automatic acceptance adds."""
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
                file = SiteFile(grants, draft.path)
                # Release 0.1.0 guessed such a file's encoding, and stored edits of that guess.
                if draft.is_edit and _is_garbled(file.read()):
                    raise NotAsExpected(f"{draft.path} is not valid UTF-8, so it cannot be edited")
                file.write(content, replaces)
            except NotAsExpected as error:
                raise OwnerError(f"Nothing was written: {error}.") from error
            self.store.set_accepted(draft)
            self.store.forget_shown(draft)
            self._record("drafts accept", draft, grants.sha256, allowCode=allow_code)
        posts = grants.policy.posts
        return bool(posts and posts.accept == "automatic" and not draft.is_edit)

    def discard(self, name: str) -> tuple[Draft, str | None]:
        """Returns the draft as it was, and why its file was not removed, if it has one."""
        grants = self._policy.get_or_none()
        with self._database.transaction(durable=True):
            draft = self.find(name)
            if not draft.is_open:
                raise OwnerError(f"{name} was {draft.state} already.")
            self.store.set_state(draft, "discarded")
            why_left = remove_file_of(draft, grants)
            # Only the owner's discard forgets what was shown. If the agent's did, it could
            # replace a revision that the owner has read, and --yes would accept the new one.
            self.store.forget_shown(draft)
            removed = bool(draft.own_file_sha256 and not why_left)
            policy = grants.sha256 if grants else None
            self._record("drafts discard", draft, policy, fileRemoved=removed)
        return draft, why_left

    def _record(self, action: str, draft: Draft, policy: str | None, **more: object) -> None:
        arguments = {"name": draft.name, "revision": draft.revision, "sha256": draft.sha256}
        AuditLog(self._database).append_owner_action(action, arguments | more, policy)


def _is_garbled(data: bytes) -> bool:
    return data.decode(errors="replace").encode() != data


def require_yes(draft: Draft, yes: bool) -> None:
    """Refuses an unseen revision, when the owner neither named it nor is asked about it."""
    if draft.is_seen:
        return
    read_it = f"Read it with `fumehood drafts show {draft.name}`"
    if draft.shown_revision is not None:
        raise OwnerError(
            f"{draft.name} has changed since you saw revision {draft.shown_revision}, which --yes "
            f"does not cover. {read_it}, or choose one with --revision."
        )
    if not yes:
        raise OwnerError(
            f"You have not seen revision {draft.revision} of {draft.name}, and there is no "
            f"terminal to ask on. {read_it}, or pass --yes or --revision."
        )
