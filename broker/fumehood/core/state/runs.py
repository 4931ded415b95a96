"""The results of runs, and which of them still have their archive."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from fumehood.contract.builds import BuildResult
from fumehood.core.state.archive import Archive
from fumehood.core.state.database import Database
from fumehood_common.refusal import ErrorCode, Refusal

RESULTS_KEPT: Final = 2000


class StoredRun(NamedTuple):
    caller: str
    exposure: str
    """A hash of the rules that chose its inputs."""
    result: BuildResult
    archive: Archive | None
    refusal: Refusal | None
    """Why its command never started."""


class RunStore:
    def __init__(self, database: Database, archives: Path) -> None:
        self._database = database
        self._archives = archives

    def add(self, caller: str, exposure: str, result: BuildResult) -> None:
        """A run is stored as interrupted until it ends, so the record is true after a crash."""
        reason = "The broker stopped during this build. Build again."
        unfinished = result.model_copy(update={"status": "interrupted", "reason": reason})
        self._database.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, NULL, NULL, ?)",
            (result.id, caller, exposure, unfinished.model_dump_json()),
        )

    def finish(self, exposure: str, result: BuildResult, refusal: Refusal | None = None) -> None:
        stored = refusal and json.dumps([refusal.code, refusal.message, refusal.hint])
        query = "UPDATE runs SET exposure = ?, refusal = ?, result = ? WHERE id = ?"
        self._database.execute(query, (exposure, stored, result.model_dump_json(), result.id))

    def archive_file(self, run_id: str) -> Path:
        return self._archives / f"{run_id}.sqlite"

    def keep_archive(self, run_id: str, size: int) -> None:
        self._database.execute("UPDATE runs SET archive_bytes = ? WHERE id = ?", (size, run_id))

    def get(self, run_id: str) -> StoredRun | None:
        return next(self._select("WHERE id = ?", run_id), None)

    def newest_first(self) -> Iterator[StoredRun]:
        return self._select("ORDER BY number DESC")

    def prune(self, count: int, size: int) -> None:
        """Keeps the newest archives: `count` for each caller, and `size` bytes in all."""
        kept: Counter[str] = Counter()
        for run_id, caller, archive_bytes in self._archived():
            kept[caller] += 1
            if kept[caller] > count or (archive_bytes > size and kept.total() > 1):
                query = "UPDATE runs SET archive_bytes = NULL WHERE id = ?"
                self._database.execute(query, (run_id,))
                self.archive_file(run_id).unlink(missing_ok=True)
            else:
                size -= archive_bytes
        self._database.execute(
            "DELETE FROM runs WHERE archive_bytes IS NULL"
            " AND number <= (SELECT max(number) FROM runs) - ?",
            (RESULTS_KEPT,),
        )

    def remove_unfinished_archives(self) -> None:
        self._archives.mkdir(0o700, exist_ok=True)
        known = {self.archive_file(run_id) for run_id, _, _ in self._archived()}
        for file in set(self._archives.iterdir()) - known:
            file.unlink()

    def _archived(self) -> list[tuple[str, str, int]]:
        return self._database.execute(
            "SELECT id, caller, archive_bytes FROM runs WHERE archive_bytes IS NOT NULL"
            " ORDER BY number DESC"
        ).fetchall()

    def _select(self, clause: str, *values: object) -> Iterator[StoredRun]:
        query = f"SELECT id, caller, exposure, archive_bytes, refusal, result FROM runs {clause}"
        rows = self._database.execute(query, values)
        for run_id, caller, exposure, size, stored_refusal, stored_result in rows:
            file = self.archive_file(run_id)
            archive = Archive(file) if size and file.exists() else None
            refusal = _refusal_from(stored_refusal) if stored_refusal else None
            result = BuildResult.model_validate_json(stored_result)
            yield StoredRun(caller, exposure, result, archive, refusal)


def _refusal_from(stored: str) -> Refusal:
    code, message, hint = json.loads(stored)
    return Refusal(ErrorCode(code), message, hint)
