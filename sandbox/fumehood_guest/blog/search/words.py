"""Text as words that compare equal whatever their letter case and accents."""

import re
import unicodedata
from typing import Final
from zlib import crc32

from fumehood_guest.blog.post import clip

RUN: Final = 4
"""So many words in a row count as shared text."""
SNIPPET: Final = 240
_ACCENTS: Final = re.compile("[\u0300-\u036f]+")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED: Final = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_NOT_ASCII: Final = re.compile(r"[^\0-\x7f]+")
_GAP: Final = re.compile(r"\W")
_ASCII_GAPS: Final = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_MARKUP: Final = re.compile(r"<[a-z]+ [^<>\n]*=[^<>=\n]*>|https?://[^\s)>]+|\]\([^\s()\]]+")


def simplify(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).replace("ı", "i")


def words(text: str) -> list[str]:
    # Several times faster than one regular expression for words.
    text = simplify(text).encode(errors="replace").translate(_ASCII_GAPS).decode()
    return (text if text.isascii() else _NOT_ASCII.sub(_spaced, text)).split()


def _spaced(found: re.Match[str]) -> str:
    return _UNSPACED.sub(r" \g<0> ", _GAP.sub(" ", found[0]))


def prose_and_code(body: str) -> tuple[str, str]:
    """A translation keeps code, HTML tags and links' targets, so those prove no copying."""
    parts = re.split(r"[\r\n][ \t]*(?:```|~~~)", "\n" + body)
    prose, code = "\n".join(parts[::2]), "\n".join(parts[1::2])
    return _MARKUP.sub(" ", prose), " ".join([code, *_MARKUP.findall(prose)])


def runs(sequence: list[str]) -> list[int]:
    """A hash for each run of words. Unlike those of strings, it is the same in every process."""
    numbers = list(map(crc32, map(str.encode, sequence)))
    return list(map(hash, zip(*(numbers[offset:] for offset in range(RUN)), strict=False)))


def snippet(body: str, stems: list[str]) -> str:
    """The passage that holds the most of these beginnings of words."""
    text = " ".join(body.split())
    passages = re.findall(rf"\S.{{0,{SNIPPET // 2}}}(?: |$)|\S{{1,{SNIPPET // 2}}}", text)
    best, most = 0, 0
    for number, passage in enumerate(passages):
        simple = simplify(passage)
        if (hits := sum(stem in simple for stem in stems)) > most:
            best, most = number, hits
        if most == len(stems):
            break
    return clip("…" * bool(best) + "".join(passages[best : best + 3]), SNIPPET)
