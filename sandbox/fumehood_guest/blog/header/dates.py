"""Reads a date as people write it, and refuses to guess."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache
from typing import Final

from fumehood_common.paths import fold

_ISO: Final = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)")
_NUMERIC: Final = re.compile(r"(?<![\d:])(\d{1,4})([-/. ]) ?(\d{1,2})\2 ?(\d{1,4})(?![\d:])")
_WORD: Final = re.compile(r"[^\W\d_]{2,}")
_ENGLISH: Final = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
# Month names are tried in these languages too, since a locale's name need not be a language's.
_LANGUAGES: Final = ("tr", "de", "fr", "es", "it", "pt", "nl", "ru")
_ZONES: Final = {"EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "TRT": 3}
# Eleventy's words for "ask the file system" and "ask git".
_KEYWORDS: Final = ("created", "last modified", "git created", "git last modified")


def read_date(text: str, locale: str) -> date | None:
    """A `datetime` if there is a time of day. A ValueError says what is wrong."""
    if text.lower() in _KEYWORDS:
        return None
    if _ISO.match(text):
        with suppress(ValueError):
            return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    if len(text) <= 80 and re.search(r"\d{4}", text):
        text = re.sub(r"\s*[年月년월]\s*", "-", re.sub("[日일]", " ", text))
        text = _NUMERIC.sub(_year_first, " ".join(text.split()), count=1)
        for language in (None, locale, *_LANGUAGES):
            with suppress(ValueError, ArithmeticError):
                return _parse(_in_english(text, language) if language else text)
    raise ValueError("is not a full date that exists")


def instant(when: date) -> float:
    """For sorting. A date without a zone counts as UTC."""
    moment = when if isinstance(when, datetime) else datetime(when.year, when.month, when.day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _year_first(found: re.Match[str]) -> str:
    year, month, day = int(found[1]), int(found[3]), int(found[4])
    if len(found[1]) < 4:
        year, (month, day) = day, sorted((year, month))
        if month != day and day <= 12:
            raise ValueError("is ambiguous: the day or the month could come first")
    try:
        return date(year, month, day).isoformat()
    except ValueError as error:
        raise ValueError("is not a date that exists") from error


def _parse(text: str) -> date:
    from dateutil.parser import parse

    # dateutil fills in missing parts from a default. Parsing with two shows which are missing.
    one, other = (
        parse(text, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
    )
    if one.date() != other.date() or f"{one.year:04}" not in text:
        raise ValueError(text)
    return one if one == other else one.date()


def _zone(name: str | None, seconds: int | None) -> timezone | None:
    if seconds is None and name in _ZONES:
        seconds = _ZONES[name] * 3600
    return None if seconds is None else timezone(timedelta(seconds=seconds))


def _in_english(text: str, language: str) -> str:
    words = _calendar_words(language)
    return _WORD.sub(lambda word: words.get(fold(word[0]), word[0]), text)


@cache
def _calendar_words(language: str) -> dict[str, str]:
    from babel import Locale, UnknownLocaleError

    try:
        locale = Locale.parse(re.split("[-_]", language)[0])
    except (ValueError, UnknownLocaleError):
        return {}
    words = dict.fromkeys(("de", "del", "г", "er", "um", "uhr", "saat"), "")
    for names, english in ((locale.days, [""] * 7), (locale.months, ["", *_ENGLISH.split()])):
        for context in ("format", "stand-alone"):
            for width in ("abbreviated", "wide"):
                for number, name in names[context][width].items():
                    words[fold(name).rstrip(".")] = english[number]
    return words
