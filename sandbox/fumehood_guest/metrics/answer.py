"""Keeps an answer small and printable."""

import json
from collections.abc import Mapping
from typing import Any, Final

Json = dict[str, Any]

MAX_CHARACTERS: Final = 21_000
MAX_PROBLEMS: Final = 20


def label(text: str, limit: int) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text[: limit + 1])
    return printable if len(printable) <= limit else printable[: limit - 1] + "…"


def size(value: object) -> int:
    return len(json.dumps(value))


def with_problems(answer: Json, problems: Mapping[str, str]) -> Json:
    rows = [{"path": label(p, 300), "message": label(m, 500)} for p, m in problems.items()]
    shown = rows[:MAX_PROBLEMS]
    while size(shown) > MAX_CHARACTERS // 4:
        shown.pop()
    if hidden := len(rows) - len(shown):
        answer["notes"].append(f"{hidden} more problems will show once these are put right.")
    return answer | {"problems": shown}


def shorten(answer: Json, *lists: list[Any]) -> bool:
    """Drops the last items of the bulkiest lists until the answer fits. True if any went."""
    oversized = size(answer) > MAX_CHARACTERS
    while size(answer) > MAX_CHARACTERS and any(lists):
        max(lists, key=size).pop()
    return oversized
