"""Drafts and all their revisions. A revision is never changed or removed."""

import json
from typing import Final, Literal, NamedTuple

from fumehood.core.state.database import Database

State = Literal["waiting", "written", "accepted", "discarded"]
_SELECT: Final = """
SELECT locale, slug, r.revision, r.caller, time, path, title, sha256, base_sha256, is_edit,
       code_lines, size, state, shown_revision, review_note
FROM drafts AS d JOIN revisions AS r USING (locale, slug)
"""


class DraftKey(NamedTuple):
    """Names one revision of a draft."""

    locale: str
    slug: str
    revision: int


class Draft(NamedTuple):
    """One revision of a draft, with the draft's present state."""

    locale: str
    slug: str
    revision: int
    caller: str
    time: float
    path: str
    title: str
    sha256: str
    base_sha256: str | None
    """The hash of the file that it may replace; None if there must be no file."""
    is_edit: bool
    code_lines_json: str
    size: int
    state: State = "waiting"
    shown_revision: int | None = None
    """The highest revision whose whole text or diff the owner was shown."""
    review_note: str | None = None
    """Not None once the agent has asked for a review of the latest revision."""

    @property
    def key(self) -> DraftKey:
        return DraftKey(self.locale, self.slug, self.revision)

    @property
    def name(self) -> str:
        return f"{self.locale}/{self.slug}"

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "written")

    @property
    def is_seen(self) -> bool:
        return self.shown_revision == self.revision

    @property
    def own_file_sha256(self) -> str | None:
        """The hash of the file that automatic acceptance wrote for this draft, if any."""
        if self.is_edit or not self.is_open:
            return None
        return self.sha256 if self.state == "written" else self.base_sha256

    @property
    def code_lines(self) -> dict[int, str]:
        return {int(line): kind for line, kind in json.loads(self.code_lines_json).items()}


class DraftStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, locale: str, slug: str, revision: int | None = None) -> Draft | None:
        where = "locale = ? AND slug = ? AND r.revision = coalesce(?, d.revision)"
        return next(iter(self._select(where, locale, slug, revision)), None)

    def waiting(self, caller: str) -> list[Draft]:
        where = "d.caller = ? AND state = 'waiting' AND r.revision = d.revision"
        return self._select(where, caller)

    def written_since(self, caller: str, time: float) -> list[Draft]:
        where = "d.caller = ? AND state = 'written' AND r.revision = d.revision AND time > ?"
        return self._select(where, caller, time)

    def all(self) -> list[Draft]:
        return self._select("r.revision = d.revision")

    def content(self, draft: Draft) -> str:
        query = "SELECT content FROM revisions WHERE locale = ? AND slug = ? AND revision = ?"
        return str(self._database.execute(query, draft.key).fetchone()[0])

    def last_revision(self, draft: Draft) -> int:
        """Higher than the draft's own if the owner accepted an earlier one."""
        query = "SELECT max(revision) FROM revisions WHERE locale = ? AND slug = ?"
        return int(self._database.execute(query, (draft.locale, draft.slug)).fetchone()[0])

    def bytes_since(self, caller: str, time: float) -> int:
        query = "SELECT total(size) FROM revisions WHERE caller = ? AND time > ?"
        return int(self._database.execute(query, (caller, time)).fetchone()[0])

    def add(self, draft: Draft, content: str) -> None:
        self._database.execute(
            "INSERT INTO revisions VALUES (:locale, :slug, :revision, :caller, :time, :path,"
            " :title, :sha256, :base_sha256, :is_edit, :code_lines_json, :size, :content)",
            draft._asdict() | {"content": content},
        )
        self._database.execute(
            "REPLACE INTO drafts VALUES (:locale, :slug, :caller, :state, :revision,"
            " :shown_revision, :review_note)",
            draft._asdict(),
        )

    def set_state(self, draft: Draft, state: State) -> None:
        self._update(draft, "state", state)

    def set_accepted(self, draft: Draft) -> None:
        self._update(draft, "state", "accepted")
        self._update(draft, "revision", draft.revision)

    def mark_shown(self, draft: Draft) -> None:
        self._update(draft, "shown_revision", max(draft.revision, draft.shown_revision or 0))

    def forget_shown(self, draft: Draft) -> None:
        self._update(draft, "shown_revision", None)

    def mark_for_review(self, draft: Draft, note: str) -> None:
        self._update(draft, "review_note", note)

    def _update(self, draft: Draft, column: str, value: object) -> None:
        query = f"UPDATE drafts SET {column} = ? WHERE locale = ? AND slug = ?"
        self._database.execute(query, (value, draft.locale, draft.slug))

    def _select(self, where: str, *values: object) -> list[Draft]:
        rows = self._database.execute(f"{_SELECT} WHERE {where} ORDER BY time", values)
        return [Draft(*row) for row in rows]
