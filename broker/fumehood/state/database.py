"""Opens the state file, which the broker and the owner's commands share."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from typing import Final

from fumehood.project import OwnerError, Project

FORMAT: Final = 1
_SCHEMA: Final = """
CREATE TABLE audit (id INTEGER PRIMARY KEY, record TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TABLE audit_head (id INTEGER NOT NULL, hash TEXT NOT NULL);
INSERT INTO audit_head VALUES (0, '');
CREATE TABLE open_calls (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE refusals (
    caller TEXT PRIMARY KEY, hour_start REAL NOT NULL, count INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE counted_refusals (
    caller TEXT, minute INTEGER, tool TEXT, outcome TEXT, policy TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (caller, minute, tool, outcome)
);
CREATE TABLE buckets (
    caller TEXT, tool TEXT, used REAL NOT NULL, time REAL NOT NULL, PRIMARY KEY (caller, tool)
) WITHOUT ROWID;
CREATE TABLE drafts (
    locale TEXT, slug TEXT, caller TEXT NOT NULL, state TEXT NOT NULL, revision INTEGER NOT NULL,
    shown_revision INTEGER, review_note TEXT,
    PRIMARY KEY (locale, slug)
);
CREATE INDEX drafts_by_state ON drafts (caller, state);
CREATE TABLE revisions (
    locale TEXT, slug TEXT, revision INTEGER, caller TEXT NOT NULL, time REAL NOT NULL,
    path TEXT NOT NULL, title TEXT NOT NULL, sha256 TEXT NOT NULL, base_sha256 TEXT,
    is_edit INTEGER NOT NULL, code_lines TEXT NOT NULL, size INTEGER NOT NULL,
    content TEXT NOT NULL, PRIMARY KEY (locale, slug, revision)
);
CREATE INDEX revisions_by_time ON revisions (caller, time, size);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, caller TEXT NOT NULL,
    exposure TEXT NOT NULL, archive_bytes INTEGER, refusal TEXT, result TEXT NOT NULL
);
CREATE TABLE tokens (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, time REAL NOT NULL)
"""


class Database(sqlite3.Connection):
    @contextmanager
    def transaction(self, durable: bool = False) -> Generator[None]:
        """Any commit survives a killed process; a durable one survives a power cut too."""
        if durable:
            self.execute("PRAGMA synchronous = FULL")
        try:
            self.execute("BEGIN IMMEDIATE")
            with self:
                yield
        finally:
            if durable:
                self.execute("PRAGMA synchronous = NORMAL")


def open_database(project: Project) -> Database:
    project.make_directory()
    if not project.database.exists():  # Closing the file would drop this process's locks on it.
        os.close(os.open(project.database, os.O_CREAT, 0o600))
    database = sqlite3.connect(project.database, 10, isolation_level=None, factory=Database)
    try:
        if (found := _format(database)) > FORMAT:
            raise OwnerError(
                f"The state file has format {found}, and this Fumehood reads up to {FORMAT}. "
                "It is left as it is: upgrade Fumehood."
            )
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the disk's cache.
        if found < FORMAT:
            _create(database)
    except BaseException:
        database.close()
        raise
    return database


def _format(database: Database) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _create(database: Database) -> None:
    with database.transaction():
        if not _format(database):  # Another process may have been first.
            for statement in _SCHEMA.split(";"):
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT}")
