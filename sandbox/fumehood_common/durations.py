"""Reads an amount with a unit, such as `90s`. Each caller says which spellings it accepts."""

import re
from collections.abc import Mapping
from typing import Final

SECONDS_IN: Final = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def read_amount(text: str, pattern: str, units: Mapping[str, int] = SECONDS_IN) -> float | None:
    """`pattern` has two groups, the number and the unit. None if the text is no such amount."""
    found = re.fullmatch(pattern, text)
    return float(found[1]) * units[found[2]] if found and found[2] in units else None
