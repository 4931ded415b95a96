"""Keeps an answer small and printable."""

import json
from collections.abc import Mapping
from typing import Any, Final

from fumehood_common.messages import Message
from fumehood_common.messages.summariser import LogSummary, MetricsProblem, Pagespeed

MAX_CHARACTERS: Final = 21_000
MAX_PROBLEMS: Final = 20


def label(text: str, limit: int) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text[: limit + 1])
    return printable if len(printable) <= limit else printable[: limit - 1] + "…"


def size(value: object) -> int:
    return len(json.dumps(value, default=Message.to_json))


def add_problems(answer: LogSummary | Pagespeed, problems: Mapping[str, str]) -> None:
    rows = [MetricsProblem(path=label(p, 300), message=label(m, 500)) for p, m in problems.items()]
    answer.problems = rows[:MAX_PROBLEMS]
    while size(answer.problems) > MAX_CHARACTERS // 4:
        answer.problems.pop()
    if hidden := len(rows) - len(answer.problems):
        answer.notes.append(f"{hidden} more problems will show once these are put right.")


def shorten(answer: Message, *lists: list[Any]) -> bool:
    """Drops the last items of the bulkiest lists until the answer fits. True if any went."""
    oversized = size(answer) > MAX_CHARACTERS
    while size(answer) > MAX_CHARACTERS and any(lists):
        max(lists, key=size).pop()
    return oversized
