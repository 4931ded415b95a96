"""The audit log: each record's hash covers the record and the hash before it.

Every method that writes runs inside the caller's transaction.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Final, NamedTuple

from fumehood.core.state.abridge import abridge
from fumehood.core.state.database import Database
from fumehood_common.refusal import ErrorCode

LOCAL: Final = "local"
OWNER: Final = "owner"
ANONYMOUS: Final = "anonymous"
REFUSALS_PER_HOUR: Final = 1000
COUNTED: Final = "REFUSALS_COUNTED"
_REFUSALS: Final = frozenset(
    {
        ErrorCode.ACCESS_DENIED,
        ErrorCode.BUSY,
        ErrorCode.INVALID_ARGUMENTS,
        ErrorCode.POLICY_INVALID,
        ErrorCode.POLICY_NOT_APPROVED,
        ErrorCode.RATE_LIMITED,
        ErrorCode.TOO_LARGE,
        ErrorCode.UNKNOWN_TOOL,
        ErrorCode.UNAUTHORIZED,
    }
)
_FILTERS: Final = {
    "id": "id = :id",
    "after": "id > :after",
    "up_to": "id <= :up_to",
    "since": "json_extract(record, '$.time') >= :since",
    "until": "json_extract(record, '$.time') < :until",
    "failed": "(json_extract(record, '$.outcome') != 'ok') = :failed",
    "refused": """(json_extract(record, '$.outcome') IN ('ACCESS_DENIED', 'UNKNOWN_TOOL',
        'RATE_LIMITED', 'POLICY_INVALID', 'POLICY_NOT_APPROVED', 'UNAUTHORIZED',
        'REFUSALS_COUNTED')) = :refused""",
    **{
        name: f"json_extract(record, '$.{name}') = :{name} COLLATE NOCASE"
        for name in ("tool", "kind", "outcome", "caller")
    },
}
_json: Final = json.JSONEncoder(separators=(",", ":")).encode
Record = dict[str, Any]


class Break(NamedTuple):
    id: int
    what: str


def new_record(
    caller: str, tool: str, kind: str, arguments: dict[str, Any], policy: str | None
) -> Record:
    """It says "interrupted" until the outcome is filled in, so it is true after a crash."""
    return {
        "time": time_text(datetime.fromtimestamp(time.time(), UTC)),
        "caller": caller,
        "tool": tool,
        "kind": kind,
        "arguments": abridge(arguments),
        "outcome": ErrorCode.TOOL_EXECUTION_FAILED,
        "result": {"message": "The broker was interrupted during this call."},
        "rule": None,
        "policy": policy,
        "durationMs": None,
    }


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open_call(self, record: Record) -> int:
        """Notes a call before it runs, so that a crash cannot hide it."""
        row = self._database.execute("INSERT INTO open_calls VALUES (NULL, ?)", (_json(record),))
        return row.lastrowid or 0

    def close_call(self, ticket: int, record: Record, bucket: str) -> int | None:
        """Returns the record's id, or None for a refusal that was only counted."""
        self._database.execute("DELETE FROM open_calls WHERE id = ?", (ticket,))
        if record["outcome"] in _REFUSALS and self._is_flood(record["caller"]):
            self._database.execute(
                "INSERT INTO counted_refusals VALUES (?, ?, ?, ?, ?, 1)"
                " ON CONFLICT DO UPDATE SET count = count + 1",
                (record["caller"], time.time() // 60, bucket, record["outcome"], record["policy"]),
            )
            return None
        return self.append(record)

    def close_interrupted_calls(self) -> None:
        for (record,) in self._database.execute("SELECT record FROM open_calls").fetchall():
            self.append(json.loads(record))
        self._database.execute("DELETE FROM open_calls")

    def append_counts(self, before: float) -> None:
        """One record for each caller and minute of counted refusals, up to a time."""
        rows = self._database.execute(
            "DELETE FROM counted_refusals WHERE (minute + 1) * 60 <= ? RETURNING *", (before,)
        ).fetchall()
        minutes: dict[tuple[str, int], list[Record]] = defaultdict(list)
        policies = {}
        for caller, minute, tool, outcome, policy, count in rows:
            minutes[caller, minute].append({"tool": tool, "outcome": outcome, "count": count})
            policies[caller, minute] = policy
        for (caller, minute), by_tool in sorted(minutes.items()):
            result = {"count": sum(row["count"] for row in by_tool), "refusals": by_tool}
            record = new_record(caller, "*", "read", {}, policies[caller, minute])
            start = time_text(datetime.fromtimestamp(minute * 60, UTC))
            self.append(record | {"time": start, "outcome": COUNTED, "result": result})

    def append(self, record: Record) -> int:
        last_id, last_hash = self._database.execute("SELECT * FROM audit_head").fetchone()
        text = _json(record)
        head = (last_id + 1, _chain(last_hash, last_id + 1, text))
        query = "INSERT INTO audit (id, hash, record) VALUES (?, ?, ?)"
        self._database.execute(query, (*head, text))
        self._database.execute("UPDATE audit_head SET id = ?, hash = ?", head)
        return int(head[0])

    def append_owner_action(self, action: str, arguments: Record, policy: str | None) -> None:
        record = new_record(OWNER, action, "write", arguments, policy)
        self.append(record | {"outcome": "ok", "result": {}})

    def records(self, wanted: Record | None = None, last: int = 0) -> Iterator[Record]:
        """Oldest first. `wanted` gives values to `_FILTERS`; one that is None is not applied.

        SQLite does the selecting, so that a large log is never held in memory.
        """
        given = {name: value for name, value in (wanted or {}).items() if value is not None}
        where = " AND ".join(_FILTERS[name] for name in given) or "1"
        query = f"SELECT id, record, hash FROM audit WHERE {where} ORDER BY id"
        if last:
            query = f"SELECT * FROM ({query} DESC LIMIT {min(last, 2**62):d}) ORDER BY id"
        for number, record, digest in self._database.execute(query, given):
            yield {"id": number, **json.loads(record), "hash": digest}

    def newest_id(self) -> int:
        return int(self._database.execute("SELECT max(id) FROM audit").fetchone()[0] or 0)

    def verify(self) -> tuple[int, str, Break | None]:
        """How many records are whole, the last of their hashes, and the first break."""
        count, last_hash = 0, ""
        self._database.execute("BEGIN")  # One snapshot, though the broker goes on writing.
        with self._database:
            head = self._database.execute("SELECT * FROM audit_head").fetchone()
            for number, record, digest in self._database.execute("SELECT * FROM audit ORDER BY id"):
                if number != count + 1:
                    return count, last_hash, Break(count + 1, "is missing")
                if digest != _chain(last_hash, number, record):
                    return count, last_hash, Break(number, "was edited or moved")
                count, last_hash = number, digest
        if head != (count, last_hash):
            return count, last_hash, Break(count + 1, "is missing, or the log's end was rewritten")
        return count, last_hash, None

    def _is_flood(self, caller: str) -> bool:
        (count,) = self._database.execute(
            "INSERT INTO refusals VALUES (:caller, :now, 1) ON CONFLICT DO UPDATE SET"
            " count = iif(abs(:now - hour_start) < 3600, count + 1, 1),"
            " hour_start = iif(abs(:now - hour_start) < 3600, hour_start, :now) RETURNING count",
            {"caller": caller, "now": time.time()},
        ).fetchall()[0]
        return bool(count > REFUSALS_PER_HOUR)


def _chain(last_hash: str, number: int, record: str) -> str:
    return hashlib.sha256(f"{last_hash}\n{number}\n{record}".encode()).hexdigest()


def time_text(moment: datetime) -> str:
    """A moment in UTC, as records hold it. These texts sort in the order of time."""
    return moment.isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"
