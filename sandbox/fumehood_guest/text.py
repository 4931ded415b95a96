"""Turns a file's bytes into text."""

from typing import NamedTuple

from bs4 import UnicodeDammit


class Text(NamedTuple):
    content: str
    encoding: str


def decode(data: bytes) -> Text:
    # The Turkish code page is the Western one, but for six Icelandic letters.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1254"])
    return Text(decoded.unicode_markup or "", decoded.original_encoding or "utf-8")
