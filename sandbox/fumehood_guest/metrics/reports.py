"""Answers with the newest report of each page, and how it differs from the one before."""

import re
from collections import defaultdict
from dataclasses import fields, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Final, TypeVar
from urllib.parse import unquote

from fumehood_common.messages.summariser import (
    Change,
    FieldValues,
    LabValues,
    OmittedReport,
    Pagespeed,
    Report,
    SummarisePagespeed,
)
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.tree import Tree
from fumehood_guest.metrics import files
from fumehood_guest.metrics.answer import MAX_CHARACTERS, add_problems, label, shorten, size
from fumehood_guest.metrics.lighthouse import Measurement, tidy
from fumehood_guest.metrics.report_file import read_reports

MAX_REPORTS: Final = 20
MAX_OMITTED: Final = 50
SAME_BATCH: Final = timedelta(minutes=10)
_LIGHTHOUSE_CI_EXTRAS: Final = re.compile(r"/(manifest|assertion-results|links|flags-.*)\.json$")
# Lighthouse CI serves a static site from another free port each time.
_RANDOM_PORT: Final = re.compile(r"(?<=//localhost):[3-6]\d{4}\b")
_URL: Final = re.compile(r"(?:\w+://)?([^/?#]*)([^?#]*)([^#]*)")
ValuesT = TypeVar("ValuesT", LabValues, FieldValues)


class Reports:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._read = files.Memo(partial(read_reports, tree))

    def latest(self, request: SummarisePagespeed) -> Pagespeed:
        url = request.url
        histories, problems = self._histories()
        if not histories and not problems:
            where = ", ".join(self._tree.rules.allow)
            hint = f"Ask the owner to save Lighthouse or PageSpeed JSON in {where}."
            raise Refusal(ErrorCode.NO_DATA, "There is no report yet.", hint)
        wanted = [history for history in histories if not url or _is_about(history[0].report, url)]
        if url and not wanted:
            known = ", ".join(sorted({history[0].report.url for history in histories})[:5])
            hint = f"Leave out `url` to see all reports and problems. Some URLs: {known or 'none'}."
            raise Refusal(ErrorCode.NO_DATA, f"There is no report for {label(url, 300)}.", hint)
        rows = [_with_change(*history[:2]) for history in wanted]
        rows.sort(key=lambda row: row.time, reverse=True)
        rows.sort(key=lambda row: min(0, _score_change(row) or 0))
        return _answer(rows, problems)

    def _histories(self) -> tuple[list[list[Measurement]], dict[str, str]]:
        """The reports of each page, form factor and mode, newest first."""
        entries, problems = files.find(self._tree)
        self._read.keep_only(entries)
        pages: defaultdict[object, dict[datetime, Measurement]] = defaultdict(dict)
        for entry in entries:
            measurements, problem = self._read(entry)
            if problem and not _LIGHTHOUSE_CI_EXTRAS.search("/" + entry.path):
                problems[entry.path] = problem
            for measured in measurements:
                report = measured.report
                same = pages[_RANDOM_PORT.sub("", measured.page), report.form_factor, report.mode]
                # One measurement may be saved twice; only a PageSpeed reply has its field data.
                if measured.moment not in same or report.field or report.origin_field:
                    same[measured.moment] = measured
        return [[same[at] for at in sorted(same)[::-1]] for same in pages.values()], problems


def _is_about(report: Report, url: str) -> bool:
    host, page = _host_and_page(url.strip().removesuffix("*"))
    for known in filter(None, (report.url, report.requested_url)):
        known_host, known_page = _host_and_page(known)
        fits = known_page.startswith(page) if url.endswith("*") else known_page == page
        if fits and host in ("", known_host):
            return True
    return False


def _host_and_page(url: str) -> tuple[str, str]:
    host, path, query = _URL.findall(_RANDOM_PORT.sub("", url))[0]
    return host.lower(), unquote(path.rstrip("/") + query)


def _with_change(latest: Measurement, previous: Measurement | None = None) -> Report:
    if previous is None:
        return latest.report
    now, before = latest.report, previous.report
    caveat = None
    if latest.setup != previous.setup:
        caveat = "The Lighthouse version or throttling differs, which moves figures by itself."
    elif latest.moment - previous.moment < SAME_BATCH:
        caveat = "The two runs are minutes apart, so the difference may be noise."
    change = Change(
        previous_time=before.time,
        score=_difference("score", now, before),
        lab=_differences(LabValues, now.lab, before.lab),
        field=now.field and before.field and _differences(FieldValues, now.field, before.field),
        new_opportunities=[o.id for o in now.opportunities if o.id not in previous.advice],
        caveat=caveat,
    )
    return replace(now, change=change)


def _differences(kind: type[ValuesT], now: ValuesT, before: ValuesT) -> ValuesT:
    return kind(**{field.name: _difference(field.name, now, before) for field in fields(kind)})


def _difference(name: str, now: object, before: object) -> float | None:
    new, old = getattr(now, name), getattr(before, name)
    return None if new is None or old is None else tidy(name, new - old)


def _score_change(row: Report) -> float | None:
    return row.change.score if row.change else None


def _answer(rows: list[Report], problems: dict[str, str]) -> Pagespeed:
    briefs = [
        OmittedReport(
            url=row.url,
            form_factor=row.form_factor,
            score=row.score,
            score_change=_score_change(row),
        )
        for row in rows[: MAX_REPORTS + MAX_OMITTED]
    ]
    answer = Pagespeed(reports=[], total=len(rows), omitted=[], notes=[], problems=[])
    add_problems(answer, problems)
    for count in range(MAX_REPORTS, 1, -1):
        answer.reports, answer.omitted = rows[:count], briefs[count : count + MAX_OMITTED]
        if size(answer) <= MAX_CHARACTERS:
            break
    shorten(answer, answer.omitted, answer.reports)
    if len(answer.reports) < len(rows):
        answer.notes.append(
            f"{len(answer.reports)} of {len(rows)} reports are shown in full. For others give "
            "`url`: a URL or a path, or the start of one followed by *."
        )
    return answer
