"""Adds up requests in bounded memory, however many there are."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress
from operator import itemgetter, truediv
from typing import Final

from fumehood_common.messages.summariser import LogSummary, PathCount, Point, SlowPath
from fumehood_guest.metrics.layouts import Requests
from fumehood_guest.metrics.times import DAY, END_OF_TIME, iso

ROWS: Final = 20
MAX_PATHS: Final = 50_000
MAX_MISSING_PATHS: Final = 10_000
MAX_TIMED_PATHS: Final = 20_000
MAX_DURATIONS: Final = 50_000
MAX_POINTS: Final = 48
# Each step divides the next, so that points merge exactly as the period grows.
STEPS: Final = (60, 300, 900, 3600, 6 * 3600, DAY, *(7 * DAY * 4**n for n in range(6)))
MONDAY: Final = 4 * DAY


class Ranking:
    """Counts paths. When full it drops the rarer half; `undercount` bounds the error."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._counts: Counter[str] = Counter()
        self.undercount = 0

    def add(self, paths: Iterable[str]) -> None:
        self._counts.update(paths)
        if len(self._counts) > self._capacity:
            median = sorted(self._counts.values())[len(self._counts) // 2]
            leaders = dict(self._counts.most_common(ROWS))  # Kept even if all counts are equal.
            self._counts = Counter({p: n for p, n in self._counts.items() if n > median} | leaders)
            self.undercount += median

    def rows(self) -> list[PathCount]:
        top = heapq.nsmallest(ROWS, ((-count, path) for path, count in self._counts.items()))
        return [PathCount(path=path, requests=-count) for count, path in top]


class Timings:
    """Request times, overall and by path."""

    def __init__(self) -> None:
        self._durations: Counter[float] = Counter()
        self._paths: dict[str, list[float]] = {}  # Requests, total time, longest time.
        self.count = 0
        self.rounded = self.forgot_paths = False

    def add(self, paths: Iterable[str], column: Sequence[float | None]) -> None:
        durations = [ms for ms in column if ms is not None]
        if len(durations) < len(column):
            paths = [path for path, ms in zip(paths, column, strict=True) if ms is not None]
        self.count += len(durations)
        self._durations.update(map(_three_digits, durations) if self.rounded else durations)
        if len(self._durations) > MAX_DURATIONS:
            exact, self._durations, self.rounded = self._durations, Counter(), True
            for duration, count in exact.items():
                self._durations[_three_digits(duration)] += count
        known = self._paths
        for path, ms in zip(paths, durations, strict=True):
            if row := known.get(path):
                row[0] += 1
                row[1] += ms
                if ms > row[2]:
                    row[2] = ms
            else:
                known[path] = [1, ms, ms]
        if len(known) > MAX_TIMED_PATHS:
            self._forget_paths()

    def _forget_paths(self) -> None:
        paths, rows = list(self._paths), list(self._paths.values())
        counts = list(map(itemgetter(0), rows))
        means = list(map(truediv, map(itemgetter(1), rows), counts))
        # Busy paths stay too, or one slow request would pass for their average.
        self._paths = {
            paths[index]: rows[index]
            for merit in (counts, means)
            for index in sorted(range(len(rows)), key=merit.__getitem__)[-MAX_TIMED_PATHS // 10 :]
        }
        self.forgot_paths = True

    def percentiles(self, *percents: int) -> list[float | None]:
        """By nearest rank, so that each is a time that a request really took."""
        ordered = sorted(self._durations)
        ranks = list(accumulate(map(self._durations.__getitem__, ordered)))
        places = [bisect_left(ranks, math.ceil(p * self.count / 100)) for p in percents]
        return [round(ordered[at], 6) if ordered else None for at in places]

    def rows(self) -> list[SlowPath]:
        ranked = ((-round(ms / n, 3), path, n, most) for path, (n, ms, most) in self._paths.items())
        return [
            SlowPath(path=path, requests=int(count), mean_ms=-mean, max_ms=round(longest, 3))
            for mean, path, count, longest in heapq.nsmallest(ROWS, ranked)
        ]


class Tally:
    def __init__(self, since: int | None, until: int | None, prefix: str | None) -> None:
        self._period = range(since or 0, END_OF_TIME if until is None else until)
        self._since, self._until, self._prefix = since, until, prefix
        self._first, self._last = END_OF_TIME, 0
        self._step = STEPS[0]
        # Under a point's start: its requests by status, and "timed" and "ns" for their mean.
        self._points: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._bytes = self._unsized = 0
        self._paths = Ranking(MAX_PATHS)
        self._missing = Ranking(MAX_MISSING_PATHS)
        self._timings = Timings()

    def add(self, requests: Requests) -> None:
        if self._period != range(END_OF_TIME):
            requests = requests.where(map(self._period.__contains__, requests.times))
        if prefix := self._prefix:
            requests = requests.where(path.startswith(prefix) for path in requests.paths)
        if not requests.times:
            return
        self._bytes += sum(filter(None, requests.sizes))
        self._unsized += requests.sizes.count(None)
        self._paths.add(requests.paths)
        self._missing.add(compress(requests.paths, map("404".__eq__, requests.statuses)))
        self._timings.add(requests.paths, requests.durations_ms)
        self._add_to_series(requests)

    def _add_to_series(self, requests: Requests) -> None:
        time_of = requests.times.__getitem__
        rows = sorted(range(len(requests.times)), key=time_of)
        first, last = time_of(rows[0]), time_of(rows[-1])
        self._widen(first, last)
        for start in self._starts(first, last):
            end = bisect_left(rows, start + self._step, key=time_of)
            inside, rows = rows[:end], rows[end:]
            durations = list(map(requests.durations_ms.__getitem__, inside))
            self._points[start].update(map(requests.statuses.__getitem__, inside))
            self._points[start]["timed"] += end - durations.count(None)
            self._points[start]["ns"] += round(sum(filter(None, durations)) * 1e6)

    def _starts(self, first: int, last: int) -> range:
        return range(first - (first - MONDAY) % self._step, last + 1, self._step)

    def _widen(self, first: int, last: int) -> None:
        self._first, self._last = min(self._first, first), max(self._last, last)
        while len(self._starts(self._first, self._last)) > MAX_POINTS:
            self._step = STEPS[STEPS.index(self._step) + 1]
            finer, self._points = self._points, defaultdict(Counter)
            for start, point in finer.items():
                self._points[self._starts(start, start)[0]].update(point)

    def summary(self, files: int, copies: int, skipped_lines: int) -> LogSummary:
        statuses = _statuses(sum(self._points.values(), Counter()))
        requests = sum(statuses.values())
        starts = self._starts(self._first, self._last) if requests else ()
        approximate = {
            field: f"Too many paths to count each: a count may be up to {r.undercount} too low."
            for field, r in (("topPaths", self._paths), ("notFound", self._missing))
            if r.undercount
        }
        if self._timings.forgot_paths:
            approximate["slowest"] = "Too many paths to time each: rare ones may lack requests."
        if self._timings.rounded:
            approximate |= dict.fromkeys(["p50Ms", "p95Ms", "p99Ms"], "Rounded to three digits.")
        if 0 < self._unsized < requests:
            approximate["bytes"] = f"Too low: {self._unsized} requests have no size."
        p50, p95, p99 = self._timings.percentiles(50, 95, 99)
        return LogSummary(
            since=None if self._since is None else iso(self._since),
            until=None if self._until is None else iso(self._until),
            path=self._prefix,
            requests=requests,
            first=iso(self._first) if requests else None,
            last=iso(self._last) if requests else None,
            statuses=statuses,
            bytes=None if 0 < requests == self._unsized else self._bytes,
            top_paths=self._paths.rows(),
            not_found=self._missing.rows(),
            slowest=self._timings.rows(),
            timed_requests=self._timings.count,
            p50_ms=p50,
            p95_ms=p95,
            p99_ms=p99,
            step_seconds=self._step if requests else None,
            series=[_point(start, self._points.get(start, Counter())) for start in starts],
            approximate=approximate,
            files=files,
            copies=copies,
            skipped_lines=skipped_lines,
            notes=[],
            problems=[],
        )


def _statuses(point: Counter[str]) -> dict[str, int]:
    return {status: count for status, count in sorted(point.items()) if status.isdigit()}


def _point(start: int, point: Counter[str]) -> Point:
    statuses = _statuses(point)
    return Point(
        start=iso(start),
        requests=sum(statuses.values()),
        not_found=point["404"],
        server_errors=sum(count for status, count in statuses.items() if status[0] == "5"),
        mean_ms=round(point["ns"] / point["timed"] / 1e6, 3) if point["timed"] else None,
    )


def _three_digits(duration: float) -> float:
    return float(f"{duration:.3g}")
