"""Tells the owner which origins the preview blocked, each of them once."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Final
from urllib.parse import urlsplit

MAX_LISTED: Final = 100
MAX_REPORT_BYTES: Final = 16 * 1024


class Blocked:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def address(self, untrusted_url: str) -> None:
        with suppress(ValueError):
            if (url := urlsplit(untrusted_url)).netloc:
                origin = f"{url.scheme or 'http'}://{url.netloc.rpartition('@')[2]}"
                self._once(f"Blocked {origin[:200]}")

    def report(self, untrusted_report: bytes, own_host: str) -> None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            url = str(json.loads(untrusted_report)["csp-report"]["blocked-uri"])
            if urlsplit(url).netloc != own_host:
                self.address(url)

    def _once(self, line: str) -> None:
        with self._lock:
            if line not in self._told and len(self._told) <= MAX_LISTED:
                self._told.add(line)
                is_last = len(self._told) > MAX_LISTED
                self._tell("More origins are blocked, but not listed." if is_last else line)
