"""Reads log lines into columns, so that the loops over them run in C."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, repeat
from operator import not_
from typing import Any, Final, NamedTuple, TypeVar

from fumehood_guest.metrics import request_path, times

T = TypeVar("T")
ReadTimes = Callable[[Sequence[str]], Iterable[int]]

COMMON_TIME: Final = r"\d\d/\w{3}/\d{4}:\d\d:[0-5]\d:[0-5]\d [+-]\d{4}"
STATUS: Final = r"(?P<status>\d{3})"
SIZE: Final = r"(?:(?P<size>\d{1,15}+)|-)"
_QUOTED: Final = r'"[^"]*+"'
# The time is looked for just before the request, where no user name can imitate it.
_COMMON_OR_COMBINED: Final = (
    rf'[^"]*+(?:"" [^"]*+)?(?<=\[(?P<time>{COMMON_TIME})\] )'
    rf'"[^ "]*+ *+(?P<target>[^ "?]*+)[^"]*+" {STATUS} {SIZE}(?: {_QUOTED} {_QUOTED}|)(?!\S)'
    rf'(?P<duration>[^"]*+(?:{_QUOTED}[^"]*+)*)'
)
# A trailing number is a request time if it is labelled so, or in ingress-nginx's own layout.
_KNOWN_TIME: Final = re.compile(
    rf'(?:[^"]|{_QUOTED})*?\s(?:rt|request_time)[=:]"?(\d{{1,6}}\.\d+)(?![\w.])'
    r"| \d+ (\d{1,6}\.\d{3}) \[[^\]]*+\] \[[^\]]*+\] ",
    re.ASCII,
)
_NUMBER: Final = re.compile(r'[\s=]"?\d++(?:\.\d++)?"?(?!\S)')
_MS_PER_UNIT: Final = {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 36e5}
_DURATION_PART: Final = re.compile(r"([0-9.]++)(ns|µs|ms|s|m|h)")


class Requests(NamedTuple):
    times: Sequence[int]
    paths: Sequence[str]
    statuses: Sequence[str]
    sizes: Sequence[int | None]
    durations_ms: Sequence[float | None]

    def where(self, wanted: Iterable[object]) -> "Requests":
        flags = list(wanted)
        columns: list[Any] = [list(compress(column, flags)) for column in self]
        return Requests(*columns)


class Parsed(NamedTuple):
    requests: Requests
    other_lines: list[str]
    unnamed_number: bool = False


NO_REQUESTS: Final = Requests((), (), (), (), ())


class _Remembered(dict[str, T]):
    """A function's results. A hit runs no Python code, and long texts are not kept."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, text: str) -> T:
        result = self._function(text)
        if len(self) > 10_000:
            self.clear()
        if len(text) < 300:
            self[text] = result
        return result


class Layout:
    def __init__(
        self, regex: str, read_times: ReadTimes, read_duration: Callable[[str], float | None]
    ) -> None:
        self._pattern = re.compile(regex, re.ASCII)
        self._read_times = read_times
        self._read_path = _Remembered(request_path.clean).__getitem__
        self._read_duration = _Remembered(read_duration).__getitem__

    def parse(self, lines: list[str]) -> Parsed:
        matches = list(map(self._pattern.fullmatch, lines))
        # The default serves a size of "-", the only group that can be left out.
        if not (rows := list(map(re.Match.groups, filter(None, matches), repeat("0")))):
            return Parsed(NO_REQUESTS, lines)
        columns = zip(*rows, strict=True)
        text: dict[str, Any] = dict(zip(self._pattern.groupindex, columns, strict=True))
        unknown = [None] * len(rows)
        requests = Requests(
            list(self._read_times(text["time"])),
            list(map(self._read_path, text["target"])),
            text["status"],
            list(map(int, text["size"])) if "size" in text else unknown,
            list(map(self._read_duration, text["duration"])) if "duration" in text else unknown,
        )
        untimed = requests.durations_ms == unknown
        unnamed_number = untimed and any(map(_NUMBER.search, set(text.get("duration", ()))))
        other_lines = list(compress(lines, map(not_, matches))) if len(rows) < len(lines) else []
        if min(requests.times) < 0:
            other_lines += compress(compress(lines, matches), (at < 0 for at in requests.times))
            requests = requests.where(at >= 0 for at in requests.times)
        return Parsed(requests, other_lines, unnamed_number)


def hide_escaped_quotes(text: str) -> str:
    """Leaves only the quotes that delimit fields. The new spelling is valid in JSON too."""
    return text.replace("\\\\", r"\u005c").replace('\\"', r"\u0022") if "\\" in text else text


def _known_time(trailing: str) -> float | None:
    found = _KNOWN_TIME.match(trailing)
    return float(found[1] or found[2]) * 1000 if found else None


COMMON: Final = Layout(_COMMON_OR_COMBINED, times.from_common_log, _known_time)


def parse_caddy(lines: list[str]) -> Parsed:
    """Reads Caddy's JSON access log."""
    rows, other_lines = [], []
    for line in lines:
        try:
            # Compose and the journal put a prefix before the object.
            row = _caddy_request(json.loads(line[line.index("{") :])) if '"uri"' in line else None
        except (ValueError, OverflowError, RecursionError):
            row = None
        if row:
            rows.append(row)
        else:
            other_lines.append(line)
    return Parsed(Requests(*zip(*rows, strict=True)) if rows else NO_REQUESTS, other_lines)


def _caddy_request(record: dict[str, Any]) -> tuple[Any, ...] | None:
    # Error records repeat the request and its status.
    if not str(record.get("logger", "http.log.access")).startswith("http.log.access"):
        return None
    ts, request, status, size = map(record.get, ("ts", "request", "status", "size"))
    uri = request.get("uri") if isinstance(request, dict) else None
    moment = times.from_epoch(ts) if isinstance(ts, int | float) else times.from_text(str(ts))
    if moment < 0 or type(uri) is not str or type(status) is not int or not 0 <= status < 1000:
        return None
    size = size if type(size) is int and 0 <= size < 10**15 else None
    return moment, request_path.clean(uri), f"{status:03}", size, _caddy_ms(record.get("duration"))


def _caddy_ms(duration: object) -> float | None:
    if isinstance(duration, str) and (parts := _DURATION_PART.findall(duration[:32])):
        return sum(float(number) * _MS_PER_UNIT[unit] for number, unit in parts)
    # More than a day is not seconds, and the record does not say which unit it is.
    if isinstance(duration, int | float) and 0 <= duration < times.DAY:
        return duration * 1000.0
    return None
