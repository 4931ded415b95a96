"""One run's log and output, in a SQLite file that is read by name and never unpacked."""

import hashlib
import sqlite3
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple, cast

from fumehood_common.paging import Bytes

_SCHEMA: Final = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE log (text BLOB NOT NULL);
CREATE TABLE entries (
    directory TEXT, name TEXT, size INTEGER, sha256 TEXT, data BLOB, UNIQUE (directory, name)
);
BEGIN;
"""


class OutputFile(NamedTuple):
    path: str
    size: int | None
    """None for a directory."""
    data: bytes | None = None
    """None for a file that was too large to keep."""


class Entry(NamedTuple):
    row: int
    size: int | None
    sha256: str | None
    """None for a directory, and for a file that was not kept."""


def partial_file(archive: Path) -> Path:
    """Where an archive lies while it is being written."""
    return archive.with_suffix(".partial")


class ArchiveWriter:
    """Its methods block, and may run in any thread, one at a time."""

    def __init__(self, file: Path, log: bytes) -> None:
        self._file = file
        self._partial = partial_file(file)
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
            sha256 = None if file.data is None else hashlib.sha256(file.data).hexdigest()
            rows.append((directory, name, file.size, sha256, file.data))
            while directory not in self._directories:
                self._directories.add(directory)
                directory, _, name = directory.rpartition("/")
                rows.append((directory, name, None, None, None))
        self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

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

    def log(self) -> AbstractContextManager[Bytes]:
        return self._blob("log", "text", 1)

    def look_up(self, path: str) -> Entry | None:
        directory, _, name = path.rpartition("/")
        query = "SELECT rowid, size, sha256 FROM entries WHERE directory = ? AND name = ?"
        rows = self._query(query, directory, name) if path else [(0, None, None)]
        return Entry(*rows[0]) if rows else None

    def open(self, entry: Entry) -> AbstractContextManager[Bytes]:
        """Gives a blob that can be sliced, so that a page of a large file is read alone."""
        return self._blob("entries", "data", entry.row)

    def get(self, path: str) -> OutputFile | None:
        if not (entry := self.look_up(path)):
            return None
        if not entry.sha256:
            return OutputFile(path, entry.size)
        with self.open(entry) as data:
            return OutputFile(path, entry.size, data[:])

    def children(self, directory: str, offset: int, count: int) -> list[OutputFile]:
        query = "SELECT name, size FROM entries WHERE directory = ? ORDER BY name LIMIT ? OFFSET ?"
        rows = self._query(query, directory, count, offset)
        return [OutputFile(f"{directory}/{name}".lstrip("/"), size) for name, size in rows]

    @contextmanager
    def _blob(self, table: str, column: str, row: int) -> Generator[Bytes]:
        with (
            closing(sqlite3.connect(self._uri, uri=True)) as database,
            database.blobopen(table, column, row, readonly=True) as blob,
        ):
            yield cast(Bytes, blob)  # The type stub wrongly says that a slice is an int.

    def _query(self, query: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._uri, uri=True)) as database:
            return database.execute(query, values).fetchall()
