"""Follows one log from call to call, reading each line once."""

import codecs
import io
import os
import zlib
from collections.abc import Callable
from typing import BinaryIO, Final

from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.text import split_byte_order_mark
from fumehood_common.tree import Entry, Tree
from fumehood_guest.metrics import layouts
from fumehood_guest.metrics.files import chunks, is_gzip
from fumehood_guest.metrics.layouts import Layout, Requests, hide_escaped_quotes

MAX_LINE: Final = 64 << 10
MAX_BARREN_BYTES: Final = 8 << 20
"""A file with so many bytes in a row that hold no request is taken not to be a log."""
PROBES: Final = 64
PROBE_BYTES: Final = 16 << 10
_HOW: Final = "The owner can put the server's log_format or LogFormat in [metrics] log_format."


class LogFile:
    def __init__(self, tree: Tree, layout: Layout | None, count: Callable[[Requests], None]):
        self._tree = tree
        self._layout = layout
        self._count = count
        self._entry: Entry | None = None
        self._fingerprint = (0, 0)
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._unfinished = ""
        self._resumable = True
        self._requests = self._in_own_layout = self._skipped = self._overlong = 0
        self._unnamed_number = False
        self._failure: Refusal | None = None

    @property
    def skipped(self) -> int:
        return self._skipped + bool(self._unfinished.strip())

    @property
    def problem(self) -> str | None:
        if self._failure:
            return f"{self._failure.message} {self._requests} of its requests are counted."
        if self._overlong or len(self._unfinished) > MAX_LINE:
            return f"Lines of over {MAX_LINE} characters, the limit, were skipped."
        if not self._requests:
            return f"No line is a request in a known layout. {_HOW}" if self.skipped else "Empty."
        if self._layout and not self._in_own_layout:
            return "No line fits [metrics] log_format, so it was read by a built-in layout."
        if self._unnamed_number:
            return (
                "Lines end in a number of unknown meaning, which was not taken as a request "
                f"time. {_HOW} The request time is $request_time or %D there."
            )
        return None

    def catch_up(self, entry: Entry) -> bool:
        """Counts the new lines. False if what was counted before may no longer be true."""
        before = self._entry
        if before == entry and entry.settled:
            return True
        self._entry = entry
        try:
            with self._tree.open(entry.path) as file:
                if before:
                    if _fingerprint(file, before.size) != self._fingerprint:
                        return False
                    if before.stamp == entry.stamp:
                        return True
                    if not self._resumable or entry.size <= before.size:
                        return False
                    file.seek(before.size)
                self._fingerprint = _fingerprint(file, entry.size)
                self._resumable = not is_gzip(file) and entry.size >= 4  # Room for a BOM.
                try:
                    self._read(file, entry.size)
                except Refusal as refusal:
                    self._failure, self._resumable = refusal, False
        except Refusal as refusal:
            self._failure, self._resumable = refusal, False
            return before is None
        return True

    def _read(self, file: BinaryIO, end: int) -> None:
        barren_bytes = 0
        for chunk in chunks(file, end):
            if self._decoder is None:
                chunk, encoding = split_byte_order_mark(chunk)
                decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
                self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
            # Truncating a log under a running server leaves a run of NULs.
            text = self._unfinished + self._decoder.decode(chunk).replace("\0", "")
            finished, _, unfinished = text.rpartition("\n")
            self._unfinished = unfinished[: MAX_LINE + 1]
            before = self._requests
            self._skipped += self._parse(finished)
            barren_bytes = 0 if self._requests > before else barren_bytes + len(chunk)
            if barren_bytes > MAX_BARREN_BYTES:
                message = f"Reading stopped after {MAX_BARREN_BYTES >> 20} MiB without a request."
                raise Refusal(ErrorCode.TOO_LARGE, f"{message} {_HOW}")
        # A last line without its newline counts if it parses. It may yet grow, so the file is
        # counted from its start when it next changes.
        if 0 < len(self._unfinished.strip()) <= MAX_LINE and not self._parse(self._unfinished):
            self._unfinished, self._resumable = "", False

    def _parse(self, text: str) -> int:
        """Counts the requests, and returns the number of other lines."""
        lines = list(filter(str.strip, hide_escaped_quotes(text).split("\n")))
        overlong = 0
        if max(map(len, lines), default=0) > MAX_LINE:
            overlong = sum(len(line) > MAX_LINE for line in lines)
            lines = [line for line in lines if len(line) <= MAX_LINE]
        self._overlong += overlong
        own = [self._layout.parse] if self._layout else []
        for parse in (*own, layouts.COMMON.parse, layouts.parse_caddy):
            requests, lines, unnamed_number = parse(lines)
            self._count(requests)
            self._requests += len(requests.times)
            self._in_own_layout += len(requests.times) if parse in own else 0
            self._unnamed_number |= unnamed_number
        return len(lines) + overlong


def _fingerprint(file: BinaryIO, size: int) -> tuple[int, int]:
    """Of the first `size` bytes: all of them up to 1 MiB, beyond that samples from end to end."""
    checksum = 0
    for start in (*range(0, size, max(PROBE_BYTES, size // PROBES)), max(0, size - PROBE_BYTES)):
        sample = os.pread(file.fileno(), min(PROBE_BYTES, size - start), start)
        checksum = zlib.crc32(sample, checksum)
    return os.fstat(file.fileno()).st_ino, checksum
