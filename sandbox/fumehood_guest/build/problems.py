"""Turns a build's log into problems with a path and a line.

What each generator prints is data: the [[problems]] tables in `fumehood/core/generators/*.toml`.

    needle         Text on the problem's first line. The pattern is tried only on such lines.
    under_heading  True if the needle is further down, indented below the first line.
    pattern        A verbose regex, matched from the start of the first line; it may span lines.
                   Groups: `message`, and optionally `detail` (appended to it), `path` or `slug`
                   (else the site's files that the match mentions are used), and `line` or
                   `quote` (text to look for in the file).
    warning        True to list the problem after the errors.
    base           The directory that the generator's paths usually start from.
    lines_from     "file" (the default), "body" (after the header) or "text" (after the blank
                   lines that follow the header, too).
    line_offset    Added to the line, for a generator that miscounts.

If several tables match at one line, the first counts. Write (?>(...)*) rather than (...)*+: Python
before 3.11.5 matches the latter wrongly, and the guest runs 3.11.2.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Final

from fumehood_guest.blog.header.parser import header_lines

MAX_PROBLEMS: Final = 20
MAX_MESSAGE: Final = 500
# With these limits, a hostile log costs one scan per needle and a fixed amount of matching.
MAX_MATCH: Final = 12_000
MAX_TRIES: Final = 500
MAX_INDENTED: Final = 40
CHUNK: Final = 1 << 18

_UNPRINTABLE: Final = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    r"(?:(?<=\x1b)(?:\[[0-?]*+[ -/]*+[@-~]?|[\]PX^_][^\x07\x1b\n]*+|[ -/]*+[0-~]))?"
)
_SITE_PREFIX: Final = re.compile(r"(?:file://)?(?<![\w.])/tmp/site/")
_MENTION: Final = re.compile(r"""(?:"([^"\n:]++)|([^\s"'`():,]++))(?:(?::|", line )(\d{1,9}))?""")
_POST_SUFFIXES: Final = (".md", ".mdx", ".markdown", ".rst")
# For any program. Used only when a run failed and the generator's own tables found no error.
_FALLBACK_TABLES: Final[list[dict[str, Any]]] = [
    {"needle": "Traceback (most", "pattern": r"Traceback.*+\n(?>(?:[ ].*+\n)+)(?P<message>.+)"},
    {
        "needle": ": ",
        "pattern": r"(?P<path>[\w./-]++)(?<=[a-z]):(?P<line>\d++)(?::\d++)?:[ ](?P<message>.+)",
    },
    {"needle": "FAILED ", "pattern": r"(?P<message>FAILED.+)"},
    *(
        {"needle": word, "pattern": r"(?=.*?(?i:error|fatal)\b(?![./-]\w))(?P<message>.+)"}
        for word in ("error", "Error", "ERROR", "fatal")
    ),
]
_NETWORK_FAILURES: Final = (
    "network is unreachable",
    "dial tcp: lookup",  # Go
    "eai_again",  # Node
    "getaddrinfo enotfound",
    "enetunreach",
    "fetch failed",
    "from google fonts",  # Next.js
    "temporary failure in name resolution",  # Python, Ruby
    "name or service not known",
    "failed to open tcp connection",
    "could not fetch specs from",  # Bundler
    "could not reach host",
    "could not resolve host",  # curl, git
    "unable to resolve host",  # wget
    "failed to download modules",  # Hugo
)


def clean_log(untrusted_log: bytes) -> str:
    """The log as a terminal would leave it, in plain text, with paths relative to the site."""
    text = untrusted_log.decode(errors="replace")
    cleaned, start = [], 0
    # In chunks, because millions of short lines would take many times the log's size in memory.
    while start < len(text):
        end = text.rfind("\n", start, start + CHUNK) + 1
        if not end or len(text) - start <= CHUNK:
            end = start + CHUNK
        chunk = _UNPRINTABLE.sub("", text[start:end])
        if "\r" in chunk or " \n" in chunk:
            chunk = "\n".join(line.rstrip(" \r").rpartition("\r")[2] for line in chunk.split("\n"))
        cleaned.append(_SITE_PREFIX.sub("", chunk) if "/tmp/site/" in chunk else chunk)
        start = end
    return "".join(cleaned)


def wants_network(log: str) -> bool:
    lowered = log.lower()
    return any(failure in lowered for failure in _NETWORK_FAILURES)


def find_problems(
    log: str,
    patterns: list[dict[str, Any]],
    sources: Collection[str],
    failed: bool,
    read_source: Callable[[str], str],
) -> list[dict[str, Any]]:
    """Errors, then warnings, each in the log's order. `read_source` gets paths in `sources`."""
    matches: dict[int, tuple[dict[str, Any], re.Match[str]]] = {}
    for tables in (patterns, _FALLBACK_TABLES):
        for table in tables:
            if table["needle"] in log:
                for match in islice(_matches(log, table), 5 * MAX_PROBLEMS):
                    matches.setdefault(match.start(), (table, match))
        if not failed or any(not table.get("warning") for table, _ in matches.values()):
            break
    site = _Site(sources, read_source)
    problems: list[dict[str, Any]] = []
    covered = range(0)
    for start in sorted(matches, key=lambda at: (matches[at][0].get("warning", False), at)):
        table, match = matches[start]
        if start in covered:
            continue
        covered = range(start, match.end())
        path, line = site.locate(table, match)
        problem = {"message": _message(match), "path": path, "line": line}
        if problem["message"] and problem not in problems:
            problems.append(problem)
            if len(problems) == MAX_PROBLEMS:
                break
    return problems


def _matches(log: str, table: dict[str, Any]) -> Iterator[re.Match[str]]:
    pattern, seen = re.compile(table["pattern"], re.VERBOSE), set()
    for start in _lines_with(log, table["needle"]):
        for _ in range(MAX_INDENTED if table.get("under_heading") else 0):
            if not start or log[start] not in " \n":
                break
            start = log.rfind("\n", 0, start - 1) + 1
        match = pattern.match(log, start, start + MAX_MATCH)
        if match and match[0] not in seen:
            seen.add(match[0])
            yield match


def _lines_with(log: str, needle: str) -> Iterator[int]:
    """Offsets of the first MAX_TRIES lines that hold the needle, then of the last as many."""
    low, high = 0, len(log)
    for _ in range(MAX_TRIES):
        if (hit := log.find(needle, low)) < 0:
            return
        yield log.rfind("\n", 0, hit) + 1
        low = log.find("\n", hit) + 1 or high
    for _ in range(MAX_TRIES):
        if (hit := log.rfind(needle, low, high)) < 0:
            return
        high = log.rfind("\n", 0, hit) + 1
        yield high


def _message(match: re.Match[str]) -> str:
    text = " ".join(f"{match['message']} {match.groupdict().get('detail') or ''}".split())
    # In a chain of errors the cause comes last, so cut out the middle.
    half = MAX_MESSAGE // 2 - 2
    return text if len(text) <= MAX_MESSAGE else f"{text[:half]} … {text[-half:]}"


class _Site:
    """Works out which of the site's files, and which line, a match in the log refers to."""

    def __init__(self, sources: Collection[str], read_source: Callable[[str], str]) -> None:
        self._sources, self._read = sources, read_source

    def locate(self, table: dict[str, Any], match: re.Match[str]) -> tuple[str | None, int | None]:
        groups = match.groupdict()
        if groups.get("path"):
            mentions = [(groups["path"], groups.get("line"))]
        elif slug := groups.get("slug"):
            mentions = [(slug + end, None) for end in (".md", ".mdx", "/index.md", "/index.mdx")]
        else:
            mentions = [(a or b, line) for a, b, line in _MENTION.findall(match[0])]
        places = [
            (path.endswith(_POST_SUFFIXES), bool(line), order, path, line)
            for order, (name, line) in enumerate(mentions)
            if (path := self._resolve(name.rstrip("."), table.get("base", "")))
        ]
        if not places:
            return None, None
        # Prefer a post, then a mention with a line, then the last mention.
        *_, path, mentioned_line = max(places)
        if line := int((mentioned_line or groups.get("line") or "0")[:9]):
            return path, line + self._lines_skipped(table, path)
        # Text that is in the file twice does not say which line is meant.
        around = self._read(path).split(groups["quote"], 2) if groups.get("quote") else []
        return path, around[0].count("\n") + 1 if len(around) == 2 else None

    def _lines_skipped(self, table: dict[str, Any], path: str) -> int:
        origin = table.get("lines_from", "file")
        skipped = 0 if origin == "file" else header_lines(self._read(path))
        if origin == "text" and skipped:
            body = self._read(path).split("\n", skipped)[-1]
            skipped += body.count("\n", 0, len(body) - len(body.lstrip()))
        return skipped + int(table.get("line_offset", 0))

    def _resolve(self, name: str, base: str) -> str | None:
        name = name.removeprefix("./")
        same_name = self._by_file_name.get(name.rpartition("/")[2], []) if "." in name else []
        for exact in (f"{base}/{name}", name):
            if exact in same_name:
                return exact
        partial = [path for path in same_name if path.endswith(f"/{name.lstrip('/')}")]
        return partial[0] if len(partial) == 1 else None

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self._sources:
            index.setdefault(path.rpartition("/")[2], []).append(path)
        return index
