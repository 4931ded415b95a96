"""Reads a YAML header from the parser's events: no object is built, and limits apply early."""

import re
from collections.abc import Iterator
from typing import Any, Final

import yaml

from fumehood_guest.blog.header.fields import (
    LINE_END,
    MAX_DEPTH,
    MAX_VALUES,
    TOO_DEEP,
    Field,
    Value,
    invalid,
    set_twice,
)

MAX_EXPANDED: Final = 262_144
_LOADER: Final = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_PLAIN_TAG: Final = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|seq|map)")
# YAML counts these as line ends, and editors do not.
_ODD_BREAKS: Final = re.compile("[\x85\u2028\u2029]")


def read(text: str, start: int, end: int, line: int) -> list[Field]:
    source = _ODD_BREAKS.sub(" ", text[start:end])
    reader = _Reader(yaml.parse(source, _LOADER), line)
    try:
        fields = reader.document()
    except yaml.MarkedYAMLError as error:
        if "nesting" in (error.problem or ""):  # Newer parsers meet a limit of their own first.
            raise invalid(TOO_DEEP, line + reader.next_line - 1) from error
        # An unclosed quote or bracket is only noticed later; the fault is where it opened.
        opened = error.context_mark and "block" not in (error.context or "")
        position = error.context_mark if opened else error.problem_mark
        message = f"The YAML header is broken: {error.problem}. Quote text that holds ': '."
        raise invalid(message, line + position.line if position else None) from error
    except (yaml.YAMLError, ValueError) as error:
        raise invalid("The YAML header holds a character that YAML forbids.") from error
    starts = [start, *(found.end() for found in LINE_END.finditer(text, start, end)), end]
    return [
        Field(name, value, line + top, [(starts[top], starts[bottom])])
        for name, value, top, bottom in fields
    ]


class _Reader:
    """Counts an alias as the whole value that it stands for, so it cannot evade the limits."""

    def __init__(self, events: Iterator[Any], first_line: int) -> None:
        self._events = events
        self._first_line = first_line
        # Each anchor's value, with its number of values, characters and levels.
        self._anchors: dict[str, tuple[Value, int, int, int]] = {}
        self._values = self._characters = self._deepest = self.next_line = 0
        self._top_level: list[tuple[str, Value, int, int]] = []

    def document(self) -> list[tuple[str, Value, int, int]]:
        """Each top-level name and value, with its first line and the line after its last."""
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return []
        root = self._value(next(self._events), 0)
        next(self._events)
        if not isinstance(root, dict) or not isinstance(next(self._events), yaml.StreamEndEvent):
            raise invalid("The header must be `name: value` lines.", self._first_line)
        return self._top_level

    def _value(self, event: Any, depth: int) -> Value:
        line = self._first_line + event.start_mark.line
        self._move_past(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise invalid(f"The alias *{event.anchor} names no finished anchor.", line)
            value, values, characters, height = self._anchors[event.anchor]
            self._count(values, characters, depth + height, line)
            return value
        if event.tag and not _PLAIN_TAG.fullmatch(event.tag):
            raise invalid(f"The YAML tag {event.tag} is not allowed; use plain values.", line)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        self._count(1, len(getattr(event, "value", "")), depth, line)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("~", "null", "Null", "NULL")
            value = "" if is_null else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members(event)]
        else:
            value = self._mapping(event, depth)
        if event.anchor:
            cost = (self._values - values, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = (value, *cost)
        self._deepest = max(deepest, self._deepest)
        return value

    def _mapping(self, opening: Any, depth: int) -> Value:
        mapping: dict[str, Value] = {}
        for key in self._members(opening):
            top = key.start_mark.line
            name = self._value(key, depth + 1)
            if not isinstance(name, str):
                raise invalid("A name is not text. Quote values with {{.", self._first_line + top)
            if name in mapping:
                raise set_twice(name, self._first_line + top)
            mapping[name] = self._value(next(self._events), depth + 1)
            if not depth:
                self._top_level.append((name, mapping[name], top, self.next_line))
        return mapping

    def _members(self, opening: Any) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        if opening.flow_style:
            self._move_past(event)

    def _move_past(self, event: Any) -> None:
        self.next_line = event.end_mark.line + bool(event.end_mark.column)

    def _count(self, values: int, characters: int, depth: int, line: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise invalid(TOO_DEEP, line)
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED:
            limits = f"{MAX_VALUES} values or {MAX_EXPANDED} characters"
            raise invalid(f"The header, with its aliases expanded, has over {limits}.", line)
