"""Turns a file's bytes into text: as UTF-8, unless a byte order mark names another encoding."""

import codecs
import re
from typing import Final, NamedTuple

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS: Final = {
    codecs.BOM_UTF32_LE: "utf-32le",
    codecs.BOM_UTF32_BE: "utf-32be",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
    codecs.BOM_UTF8: "utf-8",
}
_NON_ASCII_RUN: Final = re.compile(r"[^\x00-\x7f]{3,}")


class Text(NamedTuple):
    content: str
    encoding: str
    invalid_line: int | None = None
    """The first line with bytes that the encoding does not allow."""

    @property
    def problem(self) -> str | None:
        if self.invalid_line is None:
            return None
        return (
            f"Line {self.invalid_line}: the file is not valid {self.encoding.upper()}. It has a "
            "stray byte or another encoding, which is not guessed; U+FFFD stands for what cannot "
            "be read. The owner must save it as UTF-8."
        )


def split_byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The bytes after the mark, if there is one, and their encoding."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data[len(mark) :], encoding
    return data, "utf-8"


def decode(data: bytes) -> Text:
    return decode_as(*split_byte_order_mark(data))


def decode_as(data: bytes, encoding: str) -> Text:
    try:
        return Text(data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        line = count_line_ends(data[: error.start].decode(encoding).encode()) + 1
    content = data.decode(encoding, errors="replace")
    if encoding == "utf-8":
        content = _NON_ASCII_RUN.sub(_replace_whole_run, content)
    return Text(content, encoding, line)


def count_line_ends(utf8: bytes) -> int:
    return utf8.count(b"\n") + utf8.count(b"\r") - utf8.count(b"\r\n")


def _replace_whole_run(run: re.Match[str]) -> str:
    """In an encoding such as GBK some byte pairs are valid UTF-8, but give the wrong letter."""
    return "\ufffd" * len(run[0]) if run[0].count("\ufffd") > 1 else run[0]
