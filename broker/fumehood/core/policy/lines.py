"""Finds the line of a key in a TOML document, which no TOML library reports."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any

Key = Sequence[str | int]


class Lines:
    def __init__(self, text: str) -> None:
        self._text = text.split("\n")
        self._numbers: dict[tuple[str, ...], int] = {}
        # A statement grows line by line until it parses below the header of its table.
        header, start = "", 0
        for end, line in enumerate(self._text, 1):
            if end - start > 1 and not re.search(r"[\]}]|'''|\"\"\"", line):
                continue  # Nothing here can close the statement.
            statement = "\n".join(self._text[start:end]) + "\n"
            is_header = statement.lstrip().startswith("[")
            try:
                parsed = tomllib.loads(statement if is_header else header + statement)
            except tomllib.TOMLDecodeError:
                continue
            header = statement if is_header else header
            for key, value in _keys(parsed, ()):
                self._numbers.setdefault(key, self._find(value, start, end))
            start = end

    def of(self, key: Key) -> int | None:
        """The line of the key, or else of the nearest table above it."""
        spelled = tuple(str(part).lower() for part in key)
        nearest_first = (self._numbers.get(spelled[:n]) for n in range(len(key), 0, -1))
        return next(filter(None, nearest_first), None)

    def _find(self, element: object, start: int, end: int) -> int:
        if isinstance(element, str):
            spellings = (json.dumps(element, ensure_ascii=False), f"'{element}'")
            for index in range(start, end):
                line = self._text[index].lstrip()
                if not line.startswith("#") and any(text in line for text in spellings):
                    return index + 1
        return start + 1


def _keys(value: Any, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each key, with its value if that is an element of an array."""
    if isinstance(value, dict):
        for name, below in value.items():
            yield (*above, name.lower()), None
            yield from _keys(below, (*above, name.lower()))
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield (*above, str(index)), element
