"""Finds a post's header, in any of the generators' formats, and takes fields out of it."""

import json
import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from fumehood_common.refusal import Refusal
from fumehood_guest.blog.header import toml_fields, yaml_fields
from fumehood_guest.blog.header.fields import (
    LINE_END,
    MAX_CHARACTERS,
    TOO_DEEP,
    Field,
    as_text,
    invalid,
    line_ends,
    set_twice,
    unique,
)

_END: Final = r"(?:\r\n|\r|\n|\Z)"
_LEADING_BLANKS: Final = re.compile(r"\ufeff*(?:[ \t\r\n]*[\r\n])?")
_OPENING: Final = re.compile(rf"(---(?!-)|\+\+\+)([^\r\n]*){_END}")
_CLOSING: Final = {
    "---": re.compile(rf"(?<=[\r\n])(?:---|\.\.\.)[ \t]*{_END}"),
    "+++": re.compile(rf"(?<=[\r\n])\+\+\+[ \t]*{_END}"),
}
_LANGUAGES: Final = {
    **dict.fromkeys(("---", "---yaml", "---yml"), "YAML"),
    **dict.fromkeys(("+++", "---toml"), "TOML"),
    "---json": "JSON",
}
_JSON_OPENING: Final = re.compile(r'[ \t]*\{\s*["}]')
_JSON_GAP: Final = re.compile(r"[\s,:]*")
_JSON: Final = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=unique)
_UNFENCED_FIELD: Final = {
    "Pelican": re.compile(
        rf" {{0,3}}([\w-]+):([^\r\n]*{_END}(?:(?: {{4}}| {{0,3}}\t)[^\r\n]*{_END})*)"
    ),
    "reST": re.compile(rf"[\r\n]*?:([\w -]+):(?!\S)([^\r\n]*{_END}(?:[ \t][^\r\n]*{_END})*)"),
}
_RULE: Final = r"""[=#*~^"'+`_-]{3,}[ \t]*"""
_REST_TITLE: Final = re.compile(rf"(?:{_RULE}{_END})?([^\r\n]+)(?:\r\n|\r|\n){_RULE}{_END}\s*")


class Header(NamedTuple):
    format: str
    """YAML, TOML, JSON, Pelican or reST."""
    top: int
    """The offset of its first line."""
    start: int
    """Where a first field would go."""
    end: int
    """The offset of the body."""
    fields: dict[str, Field]
    """By lower-case name."""

    def text(self, name: str) -> str:
        field = self.fields.get(name)
        return field.value.strip() if field and isinstance(field.value, str) else ""


NO_HEADER: Final = Header("", 0, 0, 0, {})


def parse(text: str) -> Header | None:
    """None if there is no header. Raises INVALID_FRONT_MATTER if there is a broken one."""
    top = _match_end(_LEADING_BLANKS, text, 0)
    if opening := _OPENING.match(text, top):
        return _fenced(text, opening)
    if _JSON_OPENING.match(text, top):
        return _json(text, top, top)
    return _unfenced(text, top, top, "Pelican", []) or _restructured_text(text, top)


def try_parse(text: str) -> Header | None:
    """None if the header is missing or broken."""
    try:
        return parse(text)
    except Refusal:
        return None


def body_start(text: str) -> int:
    """The offset of the body, even if the text between the header's fences is broken."""
    if opening := _OPENING.match(text, _match_end(_LEADING_BLANKS, text, 0)):
        closing = _CLOSING[opening[1]].search(text, opening.end())
        return closing.end() if closing else 0
    header = try_parse(text)
    return header.end if header else 0


def header_lines(text: str) -> int:
    """The number of lines before the body."""
    end = body_start(text)
    return line_ends(text, 0, end) + (end > 0 and text[end - 1] not in "\r\n")


def without_fields(text: str, fields: Iterable[str]) -> str:
    """The text without these top-level fields, in any letter case; line numbers do not change.

    A header that is broken, or would be without them, is left for the generator to judge.
    """
    header = try_parse(text)
    names = {name.lower() for name in fields}
    if not header or names.isdisjoint(header.fields):
        return text
    result = cut(text, header, names, keep_lines=True)
    after = try_parse(result)
    return result if after and after.fields.keys() == header.fields.keys() - names else text


def cut(text: str, header: Header, names: set[str], keep_lines: bool) -> str:
    """Removes the named fields. With `keep_lines`, empty lines take their place."""
    removed = [span for name in names & header.fields.keys() for span in header.fields[name].spans]
    kept = [field for name, field in header.fields.items() if name not in names]
    if header.format == "JSON" and removed:
        # Each remaining field but the last keeps the comma that follows it.
        commas = [field.spans[0][1] for field in header.fields.values()][:-1]
        needed = {field.spans[0][1] for field in kept[:-1]}
        spare = (text.index(",", after) for after in commas if after not in needed)
        removed += [(comma, comma + 1) for comma in spare]
    pieces: list[str] = []
    postponed: list[str] = []
    position = 0
    for start, end in sorted(removed):
        blank = LINE_END.findall(text, start, end) if keep_lines else []
        pieces.append(text[position:start])
        # A blank line would end Pelican's header, so those go after it.
        (postponed if header.format == "Pelican" else pieces).extend(blank)
        position = end
    return "".join([*pieces, text[position : header.end], *postponed, text[header.end :]])


def _fenced(text: str, opening: re.Match[str]) -> Header:
    top, start = opening.span()
    line = line_ends(text, 0, top) + 1
    fence = opening[1] + opening[2].strip().lower()
    if not (language := _LANGUAGES.get(fence)):
        raise invalid(f"A {fence[:20]} header may run as code. Use plain YAML after ---.", line)
    closing = _CLOSING[opening[1]].search(text, start)
    if not closing:
        raise invalid(f"The header has no closing {opening[1]} line.", line)
    _check_size(closing.start() - start)
    if language == "JSON":
        header = _json(text[: closing.start()], top, start)
        return header._replace(end=closing.end())
    read = yaml_fields.read if language == "YAML" else toml_fields.read
    fields = read(text, start, closing.start(), line + 1)
    return Header(language, top, start, closing.end(), _by_name(fields))


def _json(text: str, top: int, brace: int) -> Header:
    brace = _match_end(re.compile(r"\s*"), text, brace)
    try:
        whole, end = _JSON.raw_decode(text, brace)
    except json.JSONDecodeError as error:
        raise invalid(f"The JSON header is broken: {error.msg}.", error.lineno) from error
    except RecursionError as error:
        raise invalid(TOO_DEEP) from error
    _check_size(end - brace)
    if not isinstance(whole, dict):
        raise invalid("The JSON header must be an object.")
    fields, position, counted, line = [], brace + 1, 0, 1
    for name, value in whole.items():
        start = position = _match_end(_JSON_GAP, text, position)
        for _ in ("name", "value"):
            _, position = _JSON.raw_decode(text, _match_end(_JSON_GAP, text, position))
        line, counted = line + line_ends(text, counted, start), start
        fields.append(Field(name, as_text(value), line, [(start, position)]))
    end = _match_end(re.compile(rf"[ \t]*{_END}|"), text, end)
    return Header("JSON", top, brace + 1, end, _by_name(fields))


def _restructured_text(text: str, top: int) -> Header | None:
    if not (title := _REST_TITLE.match(text, top)):
        return None
    field = Field("title", title[1].strip(), line_ends(text, 0, title.start(1)) + 1, [])
    return _unfenced(text, top, title.end(), "reST", [field])


def _unfenced(text: str, top: int, start: int, format: str, known: list[Field]) -> Header | None:
    """Fields with no fence around them. Prose may look alike, so a title or date must be there."""
    fields, end, line = [], start, line_ends(text, 0, start) + 1
    while end - top <= MAX_CHARACTERS and (found := _UNFENCED_FIELD[format].match(text, end)):
        blank = line_ends(text, end, found.start(1))
        fields.append(Field(found[1], " ".join(found[2].split()), line + blank, [found.span()]))
        line, end = line + line_ends(text, *found.span()), found.end()
    if not fields or not (known or any(f.name.lower() in ("title", "date") for f in fields)):
        return None
    _check_size(end - top)
    # In reST, a :title: field overrides the heading.
    return Header(format, top, start, end, _by_name(known) | _by_name(fields))


def _by_name(fields: list[Field]) -> dict[str, Field]:
    named: dict[str, Field] = {}
    for field in fields:
        # Hugo and Pelican ignore letter case, so `Draft` and `draft` are one field.
        if named.setdefault(field.name.lower(), field) is not field:
            raise set_twice(field.name, field.line)
    return named


def _check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise invalid(f"The header is over {MAX_CHARACTERS} characters long.")


def _match_end(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
