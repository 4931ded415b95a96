"""Answers with the newest report of each page, and how it differs from the one before."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from functools import partial
from typing import Final
from urllib.parse import unquote

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.tree import Tree
from fumehood_guest.metrics import files
from fumehood_guest.metrics.answer import MAX_CHARACTERS, Json, label, shorten, size, with_problems
from fumehood_guest.metrics.lighthouse import Report, tidy
from fumehood_guest.metrics.report_file import read_reports

MAX_REPORTS: Final = 20
MAX_OMITTED: Final = 50
SAME_BATCH: Final = timedelta(minutes=10)
_LIGHTHOUSE_CI_EXTRAS: Final = re.compile(r"/(manifest|assertion-results|links|flags-.*)\.json$")
# Lighthouse CI serves a static site from another free port each time.
_RANDOM_PORT: Final = re.compile(r"(?<=//localhost):[3-6]\d{4}\b")
_URL: Final = re.compile(r"(?:\w+://)?([^/?#]*)([^?#]*)([^#]*)")


class Reports:
    def __init__(self, tree: Tree, paths: list[str]) -> None:
        self._tree = tree
        self._paths = paths
        self._read = files.Memo(partial(read_reports, tree))

    def latest(self, url: str | None) -> Json:
        histories, problems = self._histories()
        where = f"Ask the owner to save Lighthouse or PageSpeed JSON in {', '.join(self._paths)}."
        if not histories and not problems:
            raise Refusal(ErrorCode.NO_DATA, "There is no report yet.", where)
        wanted = [history for history in histories if not url or _is_about(history, url)]
        if url and not wanted:
            known = ", ".join(sorted({history[0].shown["url"] for history in histories})[:5])
            hint = f"Leave out `url` to see all reports and problems. Some URLs: {known or 'none'}."
            raise Refusal(ErrorCode.NO_DATA, f"There is no report for {label(url, 300)}.", hint)
        rows: list[Json] = [h[0].shown | {"change": _change(*h[:2])} for h in wanted]
        rows.sort(key=lambda row: row["time"], reverse=True)
        rows.sort(key=lambda row: min(0, _score_change(row) or 0))
        return _answer(rows, problems)

    def _histories(self) -> tuple[list[list[Report]], dict[str, str]]:
        """The reports of each page, form factor and mode, newest first."""
        entries, problems = files.find(self._tree, self._paths)
        self._read.keep_only(entries)
        pages: defaultdict[tuple[str, ...], dict[datetime, Report]] = defaultdict(dict)
        for entry in entries:
            reports, problem = self._read(entry)
            if problem and not _LIGHTHOUSE_CI_EXTRAS.search("/" + entry.path):
                problems[entry.path] = problem
            for report in reports:
                shown = report.shown
                runs = pages[_RANDOM_PORT.sub("", report.page), shown["formFactor"], shown["mode"]]
                # One run may be saved twice; only a PageSpeed reply has its field data.
                if report.moment not in runs or shown["field"] or shown["originField"]:
                    runs[report.moment] = report
        return [[runs[at] for at in sorted(runs)[::-1]] for runs in pages.values()], problems


def _is_about(history: list[Report], url: str) -> bool:
    host, page = _host_and_page(url.strip().removesuffix("*"))
    for known in filter(None, (history[0].shown["url"], history[0].shown["requestedUrl"])):
        known_host, known_page = _host_and_page(known)
        fits = known_page.startswith(page) if url.endswith("*") else known_page == page
        if fits and host in ("", known_host):
            return True
    return False


def _host_and_page(url: str) -> tuple[str, str]:
    host, path, query = _URL.findall(_RANDOM_PORT.sub("", url))[0]
    return host.lower(), unquote(path.rstrip("/") + query)


def _change(report: Report, previous: Report | None = None) -> Json | None:
    if previous is None:
        return None
    now, before = report.shown, previous.shown
    caveat = None
    if report.setup != previous.setup:
        caveat = "The Lighthouse version or throttling differs, which moves figures by itself."
    elif report.moment - previous.moment < SAME_BATCH:
        caveat = "The two runs are minutes apart, so the difference may be noise."
    field = (
        _differences(now["field"], before["field"]) if now["field"] and before["field"] else None
    )
    return {
        "previousTime": before["time"],
        **_differences({"score": now["score"]}, before),
        "lab": _differences(now["lab"], before["lab"]),
        "field": field,
        "newOpportunities": [
            o["id"] for o in now["opportunities"] if o["id"] not in previous.advice
        ],
        "caveat": caveat,
    }


def _differences(now: Json, before: Json) -> Json:
    return {
        name: None if value is None or before[name] is None else tidy(name, value - before[name])
        for name, value in now.items()
        if name not in ("ratings", "overall")
    }


def _score_change(row: Json) -> float | None:
    return row["change"]["score"] if row["change"] else None


def _answer(rows: list[Json], problems: dict[str, str]) -> Json:
    briefs = [
        {name: row[name] for name in ("url", "formFactor", "score")}
        | {"scoreChange": _score_change(row)}
        for row in rows[: MAX_REPORTS + MAX_OMITTED]
    ]
    answer = with_problems({"reports": [], "total": len(rows), "notes": []}, problems)
    for count in range(MAX_REPORTS, 1, -1):
        answer |= {"reports": rows[:count], "omitted": briefs[count : count + MAX_OMITTED]}
        if size(answer) <= MAX_CHARACTERS:
            break
    shorten(answer, answer["omitted"], answer["reports"])
    if len(answer["reports"]) < len(rows):
        answer["notes"].append(
            f"{len(answer['reports'])} of {len(rows)} reports are shown in full. For others give "
            "`url`: a URL or a path, or the start of one followed by *."
        )
    return answer
