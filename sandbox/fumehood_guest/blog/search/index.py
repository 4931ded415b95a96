"""An in-memory full-text index that follows the catalog."""

import heapq
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_guest.blog.catalog import Catalog
from fumehood_guest.blog.post import Post
from fumehood_guest.blog.search.words import prose_and_code, runs, words

MAX_BYTES: Final = 280 * 1024 * 1024
MAX_STALE_ROWS: Final = 200
_PAGE: Final = 16_384
_MAX_SAMPLES: Final = 256
_MAX_HOLDERS: Final = 50
# The text is not stored, to save memory. This SQLite cannot delete from such a table, so a
# changed post gets a new row, and the index is built anew once too many rows are stale.
_SCHEMA: Final = """
    PRAGMA temp_store = MEMORY;
    CREATE VIRTUAL TABLE words USING fts5(title, tags, body, content='', tokenize='porter ascii');
    CREATE VIRTUAL TABLE samples USING fts5(
        sample, content='', tokenize='ascii', detail=none, columnsize=0
    );
"""


class Index:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._clear()

    def __del__(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return len(self._rows)

    def follow(self) -> None:
        posts = self._catalog.posts
        if self._last_row - len(self._rows) > MAX_STALE_ROWS + len(posts) // 4:
            self._clear()
        for path in self._rows.keys() - posts.keys():
            del self._paths[self._rows.pop(path)[0]]
        try:
            with self._database:
                for path, post in posts.items():
                    known = self._rows.get(path)
                    if not known or known[1] != post.digest:
                        self._add(post)
        except sqlite3.OperationalError as error:
            self._clear()
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
            message = f"The posts need an index of over {MAX_BYTES >> 20} MiB."
            raise Refusal(ErrorCode.TOO_LARGE, message, "Use get_post_list instead.") from error

    def ranked(self, expression: str) -> Iterator[Post]:
        query = "SELECT rowid FROM words(?) ORDER BY bm25(words, 10, 5, 1), rowid"
        return self._live(self._database.execute(query, (expression,)))

    def matching(self, expression: str) -> Iterator[Post]:
        return self._live(self._database.execute("SELECT rowid FROM words(?)", (expression,)))

    def count(self, expression: str) -> int:
        """Counts stale rows too, which is near enough for a weight."""
        query = "SELECT count(*) FROM words(?)"
        return int(self._database.execute(query, (expression,)).fetchone()[0])

    def sharing(self, hashes: list[int]) -> list[Post]:
        """Posts that seem to hold these runs of words, likeliest first; rare runs count most."""
        scores: dict[str, float] = defaultdict(float)
        query = f"SELECT rowid FROM samples(?) ORDER BY rowid DESC LIMIT {_MAX_HOLDERS}"
        for sample in heapq.nsmallest(_MAX_SAMPLES, _samples(hashes)):
            holders = list(self._live(self._database.execute(query, (sample,))))
            for post in holders:
                scores[post.path] += 1 / len(holders)
        return [self._catalog.posts[path] for path in sorted(scores, key=lambda p: -scores[p])]

    def _live(self, rows: Iterable[tuple[int]]) -> Iterator[Post]:
        return (self._catalog.posts[self._paths[row]] for (row,) in rows if row in self._paths)

    def _add(self, post: Post) -> None:
        if known := self._rows.get(post.path):
            del self._paths[known[0]]
        self._last_row += 1
        row = self._last_row
        prose, code = map(words, prose_and_code(self._catalog.body(post.path)))
        columns = (words(post.title or post.slug), words(" ".join(post.tags)), prose + code)
        insert = "INSERT INTO words(rowid, title, tags, body) VALUES (?, ?, ?, ?)"
        self._database.execute(insert, (row, *map(" ".join, columns)))
        samples = " ".join(_samples(runs(prose or code)))
        self._database.execute("INSERT INTO samples(rowid, sample) VALUES (?, ?)", (row, samples))
        self._rows[post.path], self._paths[row] = (row, post.digest), post.path

    def _clear(self) -> None:
        self._database.close()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        limit = f"PRAGMA page_size = {_PAGE}; PRAGMA max_page_count = {MAX_BYTES // _PAGE};"
        self._database.executescript(limit + _SCHEMA)
        self._rows: dict[str, tuple[int, bytes]] = {}
        self._paths: dict[int, str] = {}
        self._last_row: int = 0


def _samples(hashes: list[int]) -> set[str]:
    """One run in twelve, more of a short text. Chosen by hash, so that copies choose the same."""
    chosen = [value for value in hashes if not value % 12]
    if len(chosen) < 16:
        chosen += sorted(hashes)[:16]
    return {f"{value >> 8 & 0xFFFFFFFFF:x}" for value in chosen}
