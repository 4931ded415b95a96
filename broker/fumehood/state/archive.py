"""One build's log and output, in a SQLite file that is read by name and never unpacked."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Final, NamedTuple

_SCHEMA: Final = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE log (text BLOB NOT NULL);
CREATE TABLE entries (directory TEXT, name TEXT, size INTEGER, data BLOB, UNIQUE (directory, name));
BEGIN;
"""


class OutputFile(NamedTuple):
    path: str
    size: int | None
    """None for a directory."""
    data: bytes | None = None
    """None for a file that was too large to keep."""


class ArchiveWriter:
    """Its methods block, and may run in any thread, one at a time."""

    def __init__(self, file: Path, log: bytes) -> None:
        self._file = file
        self._partial = file.with_suffix(".partial")
        self._directories = {""}
        self._database = sqlite3.connect(self._partial, check_same_thread=False)
        self._log = log

    def start(self) -> None:
        self._database.executescript(_SCHEMA)
        self._database.execute("INSERT INTO log VALUES (?)", (self._log,))

    def add(self, files: Iterable[OutputFile]) -> None:
        rows = []
        for file in files:
            directory, _, name = file.path.rpartition("/")
            rows.append((directory, name, file.size, file.data))
            while directory not in self._directories:
                self._directories.add(directory)
                directory, _, name = directory.rpartition("/")
                rows.append((directory, name, None, None))
        self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)", rows)

    def finish(self) -> int:
        self._database.commit()
        self._partial.replace(self._file)
        return self._file.stat().st_size

    def close(self) -> None:
        self._database.close()
        self._partial.unlink(missing_ok=True)


class Archive:
    def __init__(self, file: Path) -> None:
        self._uri = f"{file.as_uri()}?immutable=1&mode=ro"

    def log(self) -> bytes:
        return bytes(self._query("SELECT text FROM log")[0][0])

    def get(self, path: str) -> OutputFile | None:
        if not path:
            return OutputFile("", None)
        directory, _, name = path.rpartition("/")
        query = "SELECT size, data FROM entries WHERE directory = ? AND name = ?"
        return next((OutputFile(path, *row) for row in self._query(query, directory, name)), None)

    def children(self, directory: str, offset: int, count: int) -> list[OutputFile]:
        query = "SELECT name, size FROM entries WHERE directory = ? ORDER BY name LIMIT ? OFFSET ?"
        rows = self._query(query, directory, count, offset)
        return [OutputFile(f"{directory}/{name}".lstrip("/"), size) for name, size in rows]

    def _query(self, query: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            return database.execute(query, values).fetchall()
