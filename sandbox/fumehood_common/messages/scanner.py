"""The scanner's messages. It answers in numbers only, so that no secret can leave in an answer."""

from collections.abc import Sequence
from typing import Annotated

from fumehood_common.messages import Bounds, Count, Done, Message, Request


class StartScanner(Request[Done]):
    kinds: Sequence[tuple[str, list[str], str]]
    """For each kind of secret: its name, lower-case texts that a match holds, and its pattern."""
    signs: Sequence[str]
    """A file with one of these texts is searched whole, not only around its long words."""
    exemption: str
    """The text with which a line says that it is not a secret."""


class FoundLine(Message):
    file: Count
    """The file's number in the request."""
    line: Count
    kind: Count
    is_exempt: bool
    digest: Annotated[int, Bounds(ge=0, le=2**48)]
    """Enough of the line's hash to tell whether it has changed."""


class Scanned(Message):
    hits: Annotated[list[FoundLine], Bounds(max_length=800)]
    unreadable: list[Count]
    has_more: bool


class Scan(Request[Scanned]):
    directories: dict[str, list[str]]
    """The files' names by their directory."""
