"""What is known of one post, and how that is read from its text."""

import re
from datetime import date
from functools import lru_cache
from typing import Final, NamedTuple

from fumehood_common.messages.reader import ListedPost
from fumehood_common.paths import fold, nfc
from fumehood_common.refusal import Refusal
from fumehood_guest.blog.header.dates import instant, read_date
from fumehood_guest.blog.header.fields import MAX_CHARACTERS, Field, T, Value, invalid
from fumehood_guest.blog.header.flag import Flag, is_draft
from fumehood_guest.blog.header.parser import NO_HEADER, Header, parse
from fumehood_guest.blog.places import Places
from fumehood_guest.blog.usage import Use, uses_of

MAX_TITLE: Final = 200
MAX_TAGS: Final = 20
MAX_TAG: Final = 60
MAX_PATH: Final = 1000
ADDRESS_FIELDS: Final = ("slug", "url", "permalink")
# Astro themes use `published` for the date, Jekyll for a flag.
_DATE_FIELDS: Final = (
    *("date", "pubdate", "publishdate", "pubdatetime", "publishedat"),
    *("published_at", "publish_date", "published", "created"),
)
_SIMPLE_FIELD: Final = re.compile(r"""(?m)^[ \t]{0,4}(?:[":]|const |let )?(\w+)"?[ \t]*[:=](.*)""")


class Post(NamedTuple):
    path: str
    slug: str
    locale: str
    title: str | None = None
    date: str | None = None
    age: float = float("inf")
    """The date as a negative timestamp, so that sorting puts the newest first, undated last."""
    tags: tuple[str, ...] = ()
    draft: bool = False
    format: str | None = None
    uses: tuple[Use, ...] = ()
    addresses: tuple[str, ...] = ()
    problem: str | None = None
    digest: bytes = b""

    def listed(self) -> ListedPost:
        return ListedPost(
            slug=printable(self.slug),
            locale=self.locale,
            title=self.title,
            date=self.date,
            tags=list(self.tags[:MAX_TAGS]),
            draft=self.draft,
            path=printable(self.path),
        )


def describe(path: str, text: str, places: Places, flag: Flag) -> Post:
    """As much as can be told of a post, however broken. `places` must accept the path."""
    problem = None
    try:
        header = parse(text) or NO_HEADER
    except Refusal as refusal:
        header, problem = _salvage(text), refusal.message
    place = places.locate(path, header)
    assert place
    when = None
    try:
        if not problem:
            when = date_of(header, place.locale) or _day_in_name(place.day)
    except Refusal as refusal:
        problem = refusal.message
    heading = None if header.text("title") else re.match(r"\s*# (.+)", text[header.end :])
    if odd := next((f for f in header.fields.values() if f.name != f.name.strip()), None):
        problem = problem or f"Line {odd.line}: the field's name has an invisible space in it."
    return Post(
        path,
        place.slug,
        place.locale,
        title=clip(heading[1] if heading else header.text("title"), MAX_TITLE) or None,
        date=when.isoformat() if when else None,
        age=-instant(when) if when else float("inf"),
        tags=_tags(header),
        draft=is_draft(header, flag),
        format=header.format or None,
        uses=_shared(uses_of(header, text)),
        addresses=tuple(filter(None, (address(header, name) for name in ADDRESS_FIELDS))),
        problem=problem and printable(problem),
    )


def date_of(header: Header, locale: str) -> date | None:
    for name in _DATE_FIELDS:
        if not (field := header.fields.get(name)) or not field.value:
            continue
        value = field.value
        if isinstance(value, dict):  # Material for MkDocs: `date: {created: ..., updated: ...}`.
            value = value.get("created", value)
        text = str(value).strip()
        if name == "published" and not re.search(r"\d\d", text):
            continue
        try:
            return read_date(text, locale)
        except ValueError as error:
            message = f"The date {text[:80]!r} {error}. Write it as YYYY-MM-DD."
            raise invalid(message, field.line, field.name) from error
    return None


def address(header: Header, name: str) -> str:
    """One spelling for the values of a field that lead to the same page."""
    value = fold(header.text(name)[:MAX_PATH])
    if value == "false" or "{" in value or "/:" in value:  # No page, or a template for one.
        return ""
    value = re.sub(r"^https?://[^/]*|(/index)?\.html?$", "", value)
    return "/".join(part for part in value.split("/") if part not in ("", "."))


def clip(text: str, limit: int) -> str:
    text = printable(" ".join(nfc(text[: limit * 4]).split()))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """Without lone surrogates, which file names and JSON escapes can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _day_in_name(day: str | None) -> date | None:
    try:
        return read_date(day, "en") if day else None
    except ValueError as error:
        raise invalid(f"The date {day} in the file's name {error}.") from error


def _tags(header: Header) -> tuple[str, ...]:
    value: Value = header.fields["tags"].value if "tags" in header.fields else []
    items = re.split("[,;]", value) if isinstance(value, str) else value
    tags = (clip(item, MAX_TAG) for item in items if isinstance(item, str))
    return _shared(tuple(dict.fromkeys(filter(None, tags)))[:100])


def _salvage(text: str) -> Header:
    """The one-line fields of a broken header, so that its title and draft flag still count."""
    head = text[:MAX_CHARACTERS].replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff \n")
    closing = r"\n(?:---|\+\+\+|\})" if head.startswith(("-", "+", "{")) else r"\n\n(?!:)"
    fields: dict[str, Field] = {}
    for name, value in _SIMPLE_FIELD.findall(re.split(closing, head, maxsplit=1)[0]):
        value = value.partition(" #")[0].strip(" \t,;\"'")
        if name.lower() != "tags":
            fields.setdefault(name.lower(), Field(name, value, 0, []))
    return Header("", 0, 0, len(text), fields)


@lru_cache(1024)
def _shared(items: tuple[T, ...]) -> tuple[T, ...]:
    """Most posts have the same fields, so one tuple serves them all."""
    return items
