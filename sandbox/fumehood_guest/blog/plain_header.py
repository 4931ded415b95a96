"""The header's part of automatic acceptance (see `automatic.py`): an allow-list.

Every line must have one of a few forms that all parsers read alike. Every field must be known,
and hold the kind of value that the site's own posts give it.
"""

import re
from collections.abc import Iterator
from datetime import date
from typing import Final, TypeAlias

from fumehood_guest.blog.header.fields import LINE_END, Field
from fumehood_guest.blog.header.flag import Flag, is_pelicans
from fumehood_guest.blog.header.parser import Header
from fumehood_guest.blog.post import ADDRESS_FIELDS
from fumehood_guest.blog.usage import (
    DATE_FIELDS,
    LIST_FIELDS,
    TAXONOMY_FIELDS,
    TEXT_FIELDS,
    Usage,
    use_of,
)

Obstacle: TypeAlias = tuple[int, str]
"""A line, and why it keeps the draft waiting."""

MAX_TEXT: Final = 1000
MAX_LABEL: Final = 100
# These name something that must exist, so only a value that a published post has is safe.
_REFERENCE_FIELDS: Final = ("layout", "lang", "type", "authors", "series", "comments", "toc")

_NAME: Final = r"[A-Za-z][A-Za-z0-9_-]{0,59}"
_QUOTED: Final = r""""(?:[^"\\]|\\["\\])*"|'(?:[^']|'')*'"""
_OTHER_THAN_TEXT: Final = r"true|false|0|[1-9][0-9]{0,8}|[0-9]{4}-[0-9][0-9TZ:+ -]{4,21}"
# YAML reads a bare `no`, `1e3`, `.inf` or `10:30` as a boolean or a number.
_TEXT_START: Final = (
    r"(?!(?i:true|false|yes|no|on|off|null|y|n) *(?:$|[,\]]))"
    r"(?=[A-Za-z($]|[^\0-\x7f\s\d]|/\w|\.(?!(?i:inf|nan))[A-Za-z]{2}|[0-9][\w.%]{0,20} [^\W\d_]{2})"
)
_YAML_TEXT: Final = rf"{_QUOTED}|{_TEXT_START}(?:[^:#]|:(?=\S)|(?<=\S)#)+"
_YAML_ITEM: Final = rf"{_QUOTED}|{_TEXT_START}[^:#?,\[\]{{}}]*[^:#?,\[\]{{}} ]"


def _list_of(item: str) -> str:
    return rf"\[ *(?:(?:{item}) *(?:, *(?:{item}) *)*)?\]"


_YAML_VALUE: Final = f"{_OTHER_THAN_TEXT}|{_YAML_TEXT}|{_list_of(_YAML_ITEM)}"
_FIELD_LINE: Final = {
    "YAML": re.compile(rf"{_NAME}:(?: +(?:{_YAML_VALUE}))?"),
    "TOML": re.compile(rf"{_NAME} *= *(?:{_OTHER_THAN_TEXT}|{_QUOTED}|{_list_of(_QUOTED)})"),
    "Pelican": re.compile(rf"{_NAME}: .+"),
}
# The further lines of a list or a table.
_INNER_LINE: Final = re.compile(
    rf" {{0,4}}- (?:{_YAML_TEXT})|(?: {{1,8}}| {{0,4}}- ){_FIELD_LINE['YAML'].pattern}"
    rf"|\[{_NAME}\]|\[\[{_NAME}\]\]"
)
_FENCES: Final = {"YAML": "---", "TOML": "+++"}

_DAY: Final = r"(?:19[7-9]|20[0-9])[0-9]-[0-9]{2}-[0-9]{2}"
_MINUTE: Final = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_ZONE: Final = "[+-](?:0[0-9]|1[0-4])"
_STRICT_DATE: Final = re.compile(rf"{_DAY}(?:T{_MINUTE}:[0-5][0-9](?:Z|{_ZONE}:[0-5][0-9])?)?")
_SPACED_DATE: Final = re.compile(rf"{_DAY} {_MINUTE}(?::[0-5][0-9](?: {_ZONE}:?[0-5][0-9])?)?")


def header_obstacles(
    text: str, header: Header, slug: str, usage: Usage, flag: Flag
) -> Iterator[Obstacle]:
    if header.format not in (formats := _trusted_formats(usage, flag)):
        yield 1, f"the generator may ignore a {header.format} header; use {' or '.join(formats)}"
        return
    yield from _line_obstacles(text, header, is_pelicans(flag))
    flag_names = set(map(str.lower, flag))
    for name, field in header.fields.items():
        if name in flag_names:
            continue
        if cause := _field_fault(field, text, header.format, slug, usage, flag):
            yield field.line, f"`{field.name[:60]}` {cause}"
    if lacking := usage.lacking(header, flag):
        yield 1, f"the header lacks what all the site's posts have: {', '.join(lacking)}"


def _trusted_formats(usage: Usage, flag: Flag) -> list[str]:
    """The formats in which this site's generator will see the draft flag. All read YAML."""
    if is_pelicans(flag):
        return ["Pelican", "YAML"]
    is_toml_site = "draft" in flag and usage.formats["TOML"] * 2 > usage.formats.total()
    return ["TOML", "YAML"] if is_toml_site else ["YAML"]


def _line_obstacles(text: str, header: Header, is_pelican: bool) -> Iterator[Obstacle]:
    lines = dict(enumerate(LINE_END.split(text[: header.end].rstrip("\r\n")), 1))
    last = len(lines)
    if fence := _FENCES.get(header.format):
        for number in (1, last):
            if lines.pop(number) != fence:
                yield number, f"the header must open and close with a bare {fence}"
    elif header.end < len(text) and not LINE_END.match(text, header.end):
        yield last + 1, "an empty line must follow the header"
    for number, line in lines.items():
        line = line.rstrip(" ")
        # Pelican's header ends at the first line that is no field, even between YAML's fences.
        may_go_on = not is_pelican and (not line or _INNER_LINE.fullmatch(line))
        is_legible = re.sub("[\xa0\xad\u200c\u200d]", "", line).isprintable()
        if not (is_legible and (may_go_on or _FIELD_LINE[header.format].fullmatch(line))):
            yield number, "this is not a plain name with a one-line value; put text in quotes"


def _field_fault(
    field: Field, text: str, format: str, slug: str, usage: Usage, flag: Flag
) -> str | None:
    name, use = field.name.lower(), use_of(field, text)
    others = usage.uses.get(name, set())
    if name == "slug":
        is_own = field.value == slug and use.kind == "text"
        return None if is_own else f"must be the draft's own slug, {slug}, as text"
    if name == "draft":
        return None if use.kind == "true or false" else "must be true or false"
    # A schema, such as Astro's, tells `Date` from `date`, and a quoted date from a bare one.
    is_usual = any(use.name == other.name and use.kind == other.kind for other in others)
    if others and not is_usual and not is_pelicans(flag):
        return f"must be as in the site's posts: `{min(others).name}`, with {min(others).kind}"
    is_universal = name in usage.universal and name not in ADDRESS_FIELDS
    if name in DATE_FIELDS or (is_universal and use.kind == "a date"):
        is_plain = _is_plain_date(field, text, flag)
        return None if is_plain else "must be a date like 2026-03-15 or 2026-03-15T09:30:00+01:00"
    if name in TAXONOMY_FIELDS and usage.has_values(use):
        return None
    # Eleventy makes pages for the tags of hidden drafts too. Only Pelican reads its own format.
    if name in TAXONOMY_FIELDS and not (usage.takes_new_tags or format == "Pelican"):
        return "has a value that no published post has, spelled exactly so"
    if name in TEXT_FIELDS or name in LIST_FIELDS:
        return _text_fault(field, use.kind)
    if not (is_universal or name in _REFERENCE_FIELDS):
        return "is not a field that is known to be harmless"
    is_count = is_universal and use.kind == "a number" and name not in _REFERENCE_FIELDS
    return None if is_count or use in others else "has a value that no published post has"


def _is_plain_date(field: Field, text: str, flag: Flag) -> bool:
    """Judges the source text, because the TOML parser changes how a date is written."""
    value = re.split("[:=]", text[slice(*field.spans[0])], maxsplit=1)[-1].strip()
    if not is_pelicans(flag):  # Pelican takes quotes for a part of the date.
        value = value.strip("\"'")
    # Of the generators, only Jekyll and Pelican take a space before the time.
    takes_space = is_pelicans(flag) or "published" in flag
    if not (_STRICT_DATE.fullmatch(value) or (takes_space and _SPACED_DATE.fullmatch(value))):
        return False
    try:
        date.fromisoformat(value[:10])
    except ValueError:
        return False
    return True


def _text_fault(field: Field, kind: str) -> str | None:
    if kind != "text" and not (kind == "a list" and field.name.lower() in LIST_FIELDS):
        return "must be text; put it in quotes"
    # A generator may name a file after a tag, a category or an author.
    limit = MAX_LABEL if field.name.lower() in TAXONOMY_FIELDS else MAX_TEXT
    for item in field.value if isinstance(field.value, list) else [field.value]:
        if not (isinstance(item, str) and len(item) <= limit and re.search(r"[^\W_]", item)):
            return f"must hold words, of at most {limit} characters"
    return None
