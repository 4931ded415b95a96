"""The framing of every internal stream: two lengths, a JSON object, and raw bytes."""

import json
import struct
from collections.abc import Awaitable, Callable
from operator import methodcaller
from typing import Any, Final, NamedTuple

_LENGTHS: Final = struct.Struct(">II")
_ENCODER: Final = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=methodcaller("to_json")
)
_DECODER: Final = json.JSONDecoder()


class BadFrame(Exception):
    """The peer sent something too large, or not a frame."""


class Frame(NamedTuple):
    head: dict[str, Any]
    """One that is to be sent may hold messages, at any depth."""
    body: bytes = b""

    def encode(self) -> bytes:
        head = _ENCODER.encode(self.head).encode()
        return _LENGTHS.pack(len(head), len(self.body)) + head + self.body


def read_frame(read: Callable[[int], bytes], limit: int) -> Frame:
    """Read from a blocking, buffered stream. Raises EOFError at its end."""

    def exactly(size: int) -> bytes:
        if len(data := read(size)) < size:
            raise EOFError
        return data

    head_size, total = _sizes(exactly(_LENGTHS.size), limit)
    return _decode(exactly(total), head_size)


async def receive_frame(exactly: Callable[[int], Awaitable[bytes]], limit: int) -> Frame:
    head_size, total = _sizes(await exactly(_LENGTHS.size), limit)
    return _decode(await exactly(total), head_size)


def _sizes(untrusted_lengths: bytes, limit: int) -> tuple[int, int]:
    head_size, body_size = _LENGTHS.unpack(untrusted_lengths)
    if head_size + body_size > limit:
        raise BadFrame(f"a frame of {head_size + body_size} bytes is over the limit of {limit}")
    return head_size, head_size + body_size


def _decode(untrusted_frame: bytes, head_size: int) -> Frame:
    try:
        head, _ = _DECODER.raw_decode(untrusted_frame[:head_size].decode())
    except (ValueError, RecursionError) as error:
        raise BadFrame("a frame's head is not JSON") from error
    if not isinstance(head, dict):
        raise BadFrame("a frame's head is not an object")
    return Frame(head, untrusted_frame[head_size:])
