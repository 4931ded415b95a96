"""How a site's published posts use their headers, which shows what its generator accepts."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Final, Literal, NamedTuple

from fumehood_guest.blog.header.fields import Field
from fumehood_guest.blog.header.parser import Header

MAX_FIELDS: Final = 100
MAX_NAME: Final = 60
MAX_TERMS: Final = 100
MAX_LACKING: Final = 10
PROSE_FIELDS: Final = ("title", "subtitle", "description", "summary", "excerpt")
TEXT_FIELDS: Final = (*PROSE_FIELDS, "author", "category")
LIST_FIELDS: Final = ("tags", "categories", "keywords")
DATE_FIELDS: Final = ("date", "pubdate", "publishdate", "lastmod", "modified", "updated")
DESCRIPTIVE_FIELDS: Final = (*TEXT_FIELDS, *LIST_FIELDS, *DATE_FIELDS)
TAXONOMY_FIELDS: Final = (*LIST_FIELDS, "category", "author", "authors", "series")
"""A site may have a page for each term in these."""

Kind = Literal["text", "a list", "a table", "a date", "a number", "true or false"]
_UNQUOTED: Final[dict[Kind, re.Pattern[str]]] = {
    "a date": re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?"),
    "a number": re.compile(r"0|[1-9][0-9]{0,8}"),
    "true or false": re.compile("true|false"),
}


class Use(NamedTuple):
    """One field of one post."""

    name: str
    kind: Kind
    hashes: tuple[int, ...]
    """Of its value, or of each term of a taxonomy. Empty for prose and dates."""


def use_of(field: Field, text: str) -> Use:
    # Warnings quote these names, so drop any lone surrogate that a JSON escape has made.
    name = field.name[:MAX_NAME].encode(errors="replace").decode()
    return Use(name, _kind(field, text), _hashes(field))


def uses_of(header: Header, text: str) -> tuple[Use, ...]:
    return tuple(use_of(field, text) for field in list(header.fields.values())[:MAX_FIELDS])


def _hashes(field: Field) -> tuple[int, ...]:
    name, value = field.name.lower(), field.value
    if name in (*PROSE_FIELDS, *DATE_FIELDS):
        return ()
    if name in TAXONOMY_FIELDS and isinstance(value, list) and len(value) <= MAX_TERMS:
        # Eleventy splits `tags: a,b` at the comma, but not an item of a list.
        return tuple(hash(repr([term] if "," in term else term)) for term in value)
    return (hash(repr(value)),)


def _kind(field: Field, text: str) -> Kind:
    if not isinstance(field.value, str):
        return "a list" if isinstance(field.value, list) else "a table"
    for kind, pattern in _UNQUOTED.items():
        if field.spans and pattern.fullmatch(field.value):
            source = text[slice(*field.spans[0])]
            if f'"{field.value}"' not in source and f"'{field.value}'" not in source:
                return kind
    return "text"


class Usage:
    def __init__(
        self, headers: Iterable[tuple[str, tuple[Use, ...]]], takes_new_tags: bool = False
    ) -> None:
        """`headers` has each post's format and fields."""
        self.takes_new_tags = takes_new_tags
        self.formats: Counter[str] = Counter()
        self.uses: dict[str, set[Use]] = {}
        """By lower-case name."""
        posts_with: Counter[str] = Counter()
        for (format, uses), count in Counter(headers).items():
            self.formats[format] += count
            for use in uses:
                self.uses.setdefault(use.name.lower(), set()).add(use)
                posts_with[use.name.lower()] += count
        total = self.formats.total()
        self.universal = [name for name, count in posts_with.items() if count == total]
        """The lower-case names of the fields that every post has."""

    def has_values(self, use: Use) -> bool:
        """Whether the posts have this field's value, or each of its terms, spelled exactly so."""
        others = (other for other in self.uses.get(use.name.lower(), ()) if other.name == use.name)
        return {value for other in others for value in other.hashes}.issuperset(use.hashes)

    def lacking(self, header: Header, flag_names: Iterable[str]) -> list[str]:
        """The universal fields that a header lacks, as the site spells them."""
        present = {*header.fields, *map(str.lower, flag_names), "draft"}
        lacking = [name for name in self.universal if name not in present][:MAX_LACKING]
        return [min(self.uses[name]).name for name in lacking]
