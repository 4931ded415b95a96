"""What every header format is parsed into, and the limits that all of them share."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple, TypeAlias, TypeVar

from fumehood_common.refusal import ErrorCode, Refusal

MAX_CHARACTERS: Final = 65_536
MAX_DEPTH: Final = 16
MAX_VALUES: Final = 10_000
TOO_DEEP: Final = f"The header is nested over {MAX_DEPTH} levels deep."
LINE_END: Final = re.compile(r"\r\n|\r|\n")

# Scalars stay as they were typed, so `1.10` and `no` survive.
Value: TypeAlias = "str | list[Value] | dict[str, Value]"
T = TypeVar("T")


class Field(NamedTuple):
    name: str
    value: Value
    line: int
    spans: list[tuple[int, int]]
    """Where it is in the file's text. A TOML table may be in several places."""


def invalid(message: str, line: int | None = None, field: str | None = None) -> Refusal:
    hint = "Correct the header at the top of the post."
    where = f"Line {line}: " if line else ""
    field = field and field[:100]
    return Refusal(
        ErrorCode.INVALID_FRONT_MATTER, where + message[:300], hint, line=line, field=field
    )


def set_twice(name: str, line: int | None) -> Refusal:
    return invalid(f"The header sets {name[:100]!r} twice.", line, name)


def unique(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    mapping: dict[str, T] = {}
    for name, value in pairs:
        if name in mapping:
            raise set_twice(name, None)
        mapping[name] = value
    return mapping


def as_text(value: object, depth: int = 1) -> Value:
    """A JSON or TOML value with its scalars as text."""
    if depth > MAX_DEPTH:
        raise invalid(TOO_DEEP)
    if isinstance(value, dict):
        return {name: as_text(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [as_text(item, depth + 1) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def line_ends(text: str, start: int, end: int) -> int:
    """The number of line ends, of any kind, between two offsets."""
    count = text.count
    return count("\n", start, end) + count("\r", start, end) - count("\r\n", start, end)
