"""Cuts text into pages and recognises images, alike for the site's files and a preview's."""

import re
from typing import Final, Literal, Protocol

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.text import split_byte_order_mark

ImageType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
PAGE_BYTES: Final = 20_000
MAX_FILE_BYTES: Final = 32 * 1024 * 1024
MAX_IMAGE_BYTES: Final = 3 * 1024 * 1024
LISTING_ENTRIES: Final = 200
_CONTROLS: Final = bytes(set(range(32)) - set(b"\t\n\r"))
_IMAGE_SIGNATURES: Final[dict[ImageType, re.Pattern[bytes]]] = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a.{0,1024}\x00", re.DOTALL),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


class Bytes(Protocol):
    """Bytes, or something that reads only the slices that are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes: ...


def image_type(path: str, data: Bytes) -> ImageType | None:
    for mime_type, signature in _IMAGE_SIGNATURES.items():
        if signature.match(data[:2048]):
            if len(data) > MAX_IMAGE_BYTES:
                message = f"{path} has {len(data)} bytes; images may have {MAX_IMAGE_BYTES}."
                raise Refusal(ErrorCode.TOO_LARGE, message)
            return mime_type
    return None


def require_text(path: str, data: bytes) -> None:
    if split_byte_order_mark(data[:4])[1] == "utf-8" and b"\0" in data:
        message = (
            f"{path} is neither text nor a PNG, JPEG, GIF or WebP image. It holds NUL bytes, as "
            "binary files and UTF-16 without a byte order mark do."
        )
        hint = "Its content cannot be shown; go on without it."
        raise Refusal(ErrorCode.FILE_READ_FAILED, message, hint)


def text_page(utf8: Bytes, offset: int) -> tuple[str, int | None]:
    """The text from a byte offset, and where the next page starts, never inside a character."""
    if offset > len(utf8) or _character_start(utf8, offset) != offset:
        message = f"offset: {offset} is not the start of a character in these {len(utf8)} bytes."
        hint = "Pass 0, or the offset that the page before gave."
        raise Refusal(ErrorCode.INVALID_ARGUMENTS, message, hint, field="offset")
    page = utf8[offset : offset + PAGE_BYTES]
    # JSON makes a control character six times as long.
    while len(page) + 5 * (len(page) - len(page.translate(None, _CONTROLS))) > PAGE_BYTES:
        page = page[: len(page) // 2]
    end = _character_start(utf8, offset + len(page))
    return page[: end - offset].decode(errors="replace"), end if end < len(utf8) else None


def entries_that_fit(paths: list[str]) -> int:
    """How many of a directory's entries make a page."""
    room = PAGE_BYTES
    for count, path in enumerate(paths[:LISTING_ENTRIES]):
        room -= len(path) + 48  # The rest of an entry's JSON is about that long.
        if room < 0 and count:
            return count
    return min(len(paths), LISTING_ENTRIES)


def is_unicode(name: str) -> bool:
    """False for a file name whose bytes are not UTF-8, which JSON cannot carry."""
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def _character_start(utf8: Bytes, offset: int) -> int:
    """Where the character at this offset begins. An invalid byte is a character of its own."""
    for start in range(max(0, offset - 3), offset):
        first = utf8[start : start + 4].decode(errors="surrogateescape")[0]
        if start + len(first.encode(errors="surrogateescape")) > offset:
            return start
    return offset
