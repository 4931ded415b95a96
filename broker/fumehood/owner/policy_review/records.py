"""Selects audit records inside SQLite, so that a large log is never held in memory."""

import json
from collections.abc import Iterator, Mapping
from typing import Final

from fumehood.core.state.audit import Record
from fumehood.core.state.database import Database

_CONDITIONS: Final = {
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


def select(database: Database, wanted: Mapping[str, object], last: int = 0) -> Iterator[Record]:
    """Oldest first. A filter whose value is None is not applied."""
    where = " AND ".join(["1", *(_CONDITIONS[k] for k, v in wanted.items() if v is not None)])
    query = f"SELECT id, record, hash FROM audit WHERE {where} ORDER BY id"
    if last:
        query = f"SELECT * FROM ({query} DESC LIMIT {min(last, 2**62):d}) ORDER BY id"
    for number, record, digest in database.execute(query, dict(wanted)):
        yield {"id": number, **json.loads(record), "hash": digest}


def newest_id(database: Database) -> int:
    return int(database.execute("SELECT max(id) FROM audit").fetchone()[0] or 0)
