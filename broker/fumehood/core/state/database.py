"""Opens the state file, which the broker and the owner's commands share."""

import fcntl
import os
import sqlite3
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Final

from fumehood.core.project import FileIdentity, OwnerError, Project, identity_of, opened_directory

FORMAT: Final = 1
_SIDE_FILES: Final = ("-wal", "-shm")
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


class StateReplaced(sqlite3.OperationalError):
    def __init__(self) -> None:
        super().__init__("it was removed or replaced while it was in use")


class Database(sqlite3.Connection):
    opened_files: tuple[tuple[str, FileIdentity | None], ...] = ()
    """The state file and then its side files, as they were when it was opened."""
    is_abandoned = False

    @contextmanager
    def transaction(self, durable: bool = False) -> Generator[None]:
        """Any commit survives a killed process; a durable one survives a power cut too.

        A durable one also raises StateReplaced if the state file was removed or replaced, since
        the next process would not find the commit.
        """
        if self.is_abandoned or (durable and not self.is_in_place()):
            raise StateReplaced
        if durable:
            self.execute("PRAGMA synchronous = FULL")
        try:
            self.execute("BEGIN IMMEDIATE")
            with self:
                yield
        finally:
            if durable:
                self.execute("PRAGMA synchronous = NORMAL")
        if durable and not self.is_in_place():
            raise StateReplaced

    def is_in_place(self, side_files: bool = True) -> bool:
        """Whether its paths still lead to its open files. If they do not, it is abandoned."""
        for path, identity in self.opened_files[: None if side_files else 1]:
            if identity_of(path) != identity:
                self.abandon()
        return not self.is_abandoned

    def abandon(self) -> None:
        """Nothing is written after this."""
        if not self.is_abandoned:
            self.is_abandoned = True
            # Empty the write-ahead log, or its commits could be applied to a new state file.
            with suppress(sqlite3.Error):
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.execute("PRAGMA query_only = ON")


def open_database(project: Project) -> Database:
    project.make_directory()
    path = str(project.database)
    # Identified before it is opened, so that a replacement in between is noticed later.
    identity = identity_of(path) or _make_file(project)
    database = sqlite3.connect(path, timeout=10, isolation_level=None, factory=Database)
    try:
        if (found := _format(database)) > FORMAT:
            raise OwnerError(
                f"The state file has format {found}, and this Fumehood reads up to {FORMAT}. "
                "It is left as it is: upgrade Fumehood."
            )
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA fullfsync = ON")  # On macOS, fsync stops at the disk's cache.
        if _format(database) < FORMAT:  # This read also opens the side files.
            _create(database)
        side_files = [(path + end, identity_of(path + end)) for end in _SIDE_FILES]
        database.opened_files = ((path, identity), *side_files)
    except BaseException:
        database.close()
        raise
    return database


def _make_file(project: Project) -> FileIdentity | None:
    with opened_directory(project.state_root) as root:
        fcntl.flock(root, fcntl.LOCK_EX)
        # An existing file is not opened here: closing it would drop SQLite's locks on it.
        if not project.database.exists():
            # A broker may still hold the side files of a removed state file. SQLite would
            # share them with the new one.
            for end in _SIDE_FILES:
                with suppress(FileNotFoundError):
                    os.unlink(f"{project.database}{end}")
            os.close(os.open(project.database, os.O_CREAT, 0o600))
    return identity_of(project.database)


def _format(database: Database) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _create(database: Database) -> None:
    with database.transaction():
        if not _format(database):  # Another process may have been first.
            for statement in _SCHEMA.split(";"):
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT}")
