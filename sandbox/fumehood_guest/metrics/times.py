"""Reads and writes times. Inside the package a time is whole seconds since 1970."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from operator import add, itemgetter
from typing import Final

from fumehood_common.durations import SECONDS_IN, read_amount
from fumehood_common.refusal import ErrorCode, Refusal

DAY: Final = SECONDS_IN["d"]
END_OF_TIME: Final = 7_258_118_400  # The year 2200.
INVALID: Final = -DAY  # Not None, since minutes are added to it. It stays negative.
_SECONDS: Final = {f"{m:02}:{s:02}": m * 60 + s for m in range(60) for s in range(60)}


def iso(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def from_text(text: str, layout: str | None = None) -> int:
    """Reads a strptime layout, or else ISO 8601. A time without a zone is UTC."""
    try:
        moment = datetime.strptime(text, layout) if layout else datetime.fromisoformat(text)
    except ValueError:
        return INVALID
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return int(seconds) if 0 <= seconds < END_OF_TIME else INVALID


def from_epoch(number: str | float) -> int:
    """Reads seconds, or milli-, micro- or nanoseconds: the first that gives a year before 2200."""
    value = float(number)
    scaled = (value / scale for scale in (1, 1e3, 1e6, 1e9))
    return next((int(seconds) for seconds in scaled if 0 <= seconds < END_OF_TIME), INVALID)


def from_common_log(column: Sequence[str]) -> Iterator[int]:
    """Reads `15/Mar/2026:09:30:00 +0300`. strptime is slow, so it sees each hour only once."""
    hours, rest, zones = (map(itemgetter(slice(*at)), column) for at in ((14,), (15, 20), (21, 26)))
    return map(add, map(_hour, hours, zones), map(_SECONDS.__getitem__, rest))


@lru_cache(4096)
def _hour(hour: str, zone: str) -> int:
    return from_text(hour + zone, "%d/%b/%Y:%H%z")


def period(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    start, end = _bound("since", since, 0), _bound("until", until, DAY)
    if start is not None and end is not None and start >= end:
        message = "`since` must be earlier than `until`."
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message, "Swap them.")
    return start, end


def _bound(field: str, text: str | None, added_to_date: int) -> int | None:
    if not (text := (text or "").strip()):
        return None
    if (age := read_amount(text, r"([0-9]{1,6}) ?([mhdw])")) is not None:
        # Rounded to a minute, so that a repeated call can reuse the cached count.
        return max(0, int(time.time()) // 60 * 60 - int(age))
    if (seconds := from_text(text)) < 0:
        raise Refusal(
            ErrorCode.INVALID_ARGUMENTS,
            f"`{field}` must be a date (2026-03-15), an ISO 8601 time (2026-03-15T09:30:00+03:00) "
            "or an age (30m, 24h, 7d, 2w).",
            "Dates, and times without a zone, are UTC.",
        )
    try:
        date.fromisoformat(text)
    except ValueError:
        return seconds
    return seconds + added_to_date
