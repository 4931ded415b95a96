"""Reads Caddy's JSON access log."""

import json
import re
from typing import Any, Final

from fumehood_guest.metrics import request_path, times
from fumehood_guest.metrics.layouts import NO_REQUESTS, Parsed, Requests

_MS_PER_UNIT: Final = {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 36e5}
_DURATION_PART: Final = re.compile(r"([0-9.]++)(ns|µs|ms|s|m|h)")


def parse(lines: list[str]) -> Parsed:
    rows, other_lines = [], []
    for line in lines:
        try:
            # Compose and the journal put a prefix before the object.
            row = _request(json.loads(line[line.index("{") :])) if '"uri"' in line else None
        except (ValueError, OverflowError, RecursionError):
            row = None
        if row:
            rows.append(row)
        else:
            other_lines.append(line)
    return Parsed(Requests(*zip(*rows, strict=True)) if rows else NO_REQUESTS, other_lines)


def _request(record: dict[str, Any]) -> tuple[Any, ...] | None:
    # Error records repeat the request and its status.
    if not str(record.get("logger", "http.log.access")).startswith("http.log.access"):
        return None
    ts, request, status, size = map(record.get, ("ts", "request", "status", "size"))
    uri = request.get("uri") if isinstance(request, dict) else None
    moment = times.from_epoch(ts) if isinstance(ts, int | float) else times.from_text(str(ts))
    if moment < 0 or type(uri) is not str or type(status) is not int or not 0 <= status < 1000:
        return None
    size = size if type(size) is int and 0 <= size < 10**15 else None
    return moment, request_path.clean(uri), f"{status:03}", size, _ms(record.get("duration"))


def _ms(duration: object) -> float | None:
    if isinstance(duration, str) and (parts := _DURATION_PART.findall(duration[:32])):
        return sum(float(number) * _MS_PER_UNIT[unit] for number, unit in parts)
    # More than a day is not seconds, and the record does not say which unit it is.
    if isinstance(duration, int | float) and 0 <= duration < times.DAY:
        return duration * 1000.0
    return None
