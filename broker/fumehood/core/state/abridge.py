"""Bounds what goes into an audit record: large values stand there as their size and hash."""

import hashlib
import json
import math
from itertools import islice
from typing import Any, Final

MAX_TEXT: Final = 1024
MAX_VALUE: Final = 2048
_MAX_KEYS: Final = 24
_MAX_DEPTH: Final = 6


def abridge(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {key[:64]: _field(value) for key, value in islice(fields.items(), _MAX_KEYS)}
    return kept | ({"keysLeftOut": len(fields) - len(kept)} if len(fields) > len(kept) else {})


def _field(value: object) -> object:
    if isinstance(value, str):
        return value if len(value) <= MAX_TEXT else _digest(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int):
        return value if value is None or abs(value) < 2**63 else _digest(hex(value))
    try:
        text = json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return "not JSON"
    return value if len(text) <= MAX_VALUE and _depth(value) <= _MAX_DEPTH else _digest(text)


def _depth(value: object, above: int = 0) -> int:
    if above > _MAX_DEPTH or not isinstance(value, dict | list):
        return above
    below = value.values() if isinstance(value, dict) else value
    return max((_depth(item, above + 1) for item in below), default=above)


def _digest(text: str) -> dict[str, object]:
    data = text.encode(errors="replace")
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
