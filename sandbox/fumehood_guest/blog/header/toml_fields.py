"""Reads a TOML header, and finds where each field is, which `tomllib` does not tell."""

import re
import tomllib
from collections.abc import Iterator
from typing import Final

from fumehood_guest.blog.header.fields import (
    MAX_DEPTH,
    TOO_DEEP,
    Field,
    Value,
    as_text,
    invalid,
    line_ends,
)

# Closing quotes are optional, so that broken text is still scanned only once.
_TOKEN: Final = re.compile(
    r'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*"{0,5}|"(?:[^"\\\r\n]|\\.)*"?'''
    r"""|'''(?:[^']|'(?!''))*'{0,5}|'[^'\r\n]*'?|#[^\r\n]*|\r\n|[][{}.,=\r\n]"""
)
_LONG_NUMBER: Final = "The TOML header has a number with too many digits. Quote it."


def read(text: str, start: int, end: int, line: int) -> list[Field]:
    statements = list(_statements(text, start, end))
    values = _load(text[start:end], line)
    fields: dict[str, Field] = {}
    table = None
    for span in statements:
        statement = text[slice(*span)]
        name = next(iter(_load(statement, line)), None)
        if statement.lstrip().startswith("["):
            table = name
        if name is not None:
            name = name if table is None else table
            if name not in fields:
                fields[name] = Field(name, _field_value(values[name], name, line), line, [])
            fields[name].spans.append(span)
        line += line_ends(text, *span)
    return list(fields.values())


def _field_value(value: object, name: str, line: int) -> Value:
    try:
        return as_text(value)
    except ValueError as error:  # Python reads a long hexadecimal number, but will not print it.
        raise invalid(_LONG_NUMBER, line, name) from error


def _load(source: str, first_line: int) -> dict[str, object]:
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(source, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        reason, _, position = str(error).partition(" (at ")
        found = re.match(r"line (\d+)", position)
        line = first_line + int(found[1]) - 1 if found else None
        reason = reason.replace("Cannot overwrite a value", "a field is set twice")
        raise invalid(f"The TOML header is broken: {reason}.", line) from error
    except ValueError as error:  # Python will not read a long decimal number.
        digits = re.search(r"(?<![\d_])[\d_]{4300}", source)
        line = first_line + line_ends(source, 0, digits.start()) if digits else None
        raise invalid(_LONG_NUMBER, line) from error


def _statements(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each statement's span. Limits nesting too: a dotted key costs `tomllib` quadratic memory."""
    depth = dots = 0
    for token in _TOKEN.finditer(text, start, end):
        sign = token[0][0]
        depth += (sign in "[{") - (sign in "]}")
        dots = 0 if sign in ",=\r\n" else dots + (sign == ".")
        if max(depth, dots) > MAX_DEPTH:
            raise invalid(TOO_DEEP, line_ends(text, 0, token.start()) + 1)
        if sign in "\r\n" and not depth:
            yield start, token.end()
            start = token.end()
