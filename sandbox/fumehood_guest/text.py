"""Turns a file's bytes into text."""

from typing import NamedTuple

from bs4 import UnicodeDammit


class Text(NamedTuple):
    content: str
    encoding: str


def decode(data: bytes) -> Text:
    decoded = UnicodeDammit(data, user_encodings=["utf-8"])
    return Text(decoded.unicode_markup or "", decoded.original_encoding or "utf-8")
