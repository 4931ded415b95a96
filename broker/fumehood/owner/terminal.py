"""Writes to the terminal. Much of the text is untrusted, so control characters are escaped."""

import json
import re
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Final

import click

Progress = Callable[[str], None]
# Control characters, and all that Unicode lets a terminal print as nothing or use to reorder text.
_INVISIBLE: Final = (
    r"\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0"
    r"\ufff0-\ufffb\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff"
)
_EMOJI: Final = (
    r"\xa9\xae\u203c\u2049\u2122\u2139\u2190-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
)
_JOINING_SCRIPTS: Final = r"\u0620-\u0dff\u1000-\u109f\u1780-\u17b3\u17b6-\u17ff"
_FLAG_TAGS: Final = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)
# In these places an invisible character is ordinary spelling. None of them allows several in a
# row, which could carry a hidden message.
_SPELLING: Final = "|".join(
    (
        rf"(?<=[{_JOINING_SCRIPTS}])[\u200c\u200d]",  # As in Persian and Hindi.
        rf"(?<=[{_EMOJI}\ufe0f])\u200d(?=[{_EMOJI}])",  # Several emoji as one.
        rf"(?<=[{_EMOJI}])[\ufe0e\ufe0f]",  # A symbol in black or in colour.
        r"(?<=[0-9#*])\ufe0f(?=\u20e3)",  # A keycap.
        rf"(?<=\U0001f3f4)(?:{_FLAG_TAGS})",  # England, Scotland and Wales.
    )
)
_UNSAFE: Final = re.compile(rf"(?=[{_INVISIBLE}])(?:(?P<spelling>{_SPELLING})|.)")


def safe(text: object, lines: bool = False) -> str:
    shown = _escape_invisible(str(text), ascii)
    return shown if lines else shown.replace("\n", "\\n").replace("\t", " ")


def _escape_invisible(text: str, quote: Callable[[str], str]) -> str:
    return _UNSAFE.sub(lambda found: found["spelling"] or quote(found[0])[1:-1], text)


def utc_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def say(text: str = "", color: str | None = None) -> None:
    click.secho(safe(text, lines=True), fg=color)


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=None)
    click.echo(_escape_invisible(text, json.dumps))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(safe(heading)), overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(safe(cell_text(cell))) for cell in row))
    # In a pipe, each row stays on one line.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    click.echo(re.sub(" +$", "", captured.get(), flags=re.MULTILINE), nl=False)


def cell_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{k} {cell_text(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "-" if value is None else str(value)


@contextmanager
def working(title: str) -> Generator[Progress]:
    """Shows progress on standard error: a spinner on a terminal, else only the title."""
    if not sys.stderr.isatty():
        if title:
            click.echo(f"{safe(title)} ...", err=True)
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    with console.status(Text(safe(title))) as status:
        yield lambda detail: status.update(
            Text.assemble(safe(title), (f"  {safe(detail)}", "dim"))[: console.width - 4]
        )


def print_result(result: dict[str, Any]) -> None:
    """Any result: values as lines, objects as tables, long text last."""
    shown = {key: value for key, value in result.items() if value not in (None, "", [], {})}
    objects = {key: value for key, value in shown.items() if isinstance(value, dict)}
    lists = {key: value for key, value in shown.items() if _is_list_of_objects(value)}
    texts = {
        key: value
        for key, value in shown.items()
        if isinstance(value, str) and ("\n" in value or key in ("content", "log"))
    }
    for key, value in shown.items():
        if key not in objects | lists | texts:
            click.echo(f"{_label(key)}: {safe(cell_text(value))}")
    if objects:
        _print_side_by_side(objects)
    for key, items in lists.items():
        _print_list(key, items)
    for key, text in texts.items():
        click.echo(f"\n{_label(key)}:")
        say(text.replace("\r\n", "\n").rstrip("\n"))
    if not shown:
        say("Nothing.")


def _print_side_by_side(objects: dict[str, dict[str, Any]]) -> None:
    """One column each. An inner object, such as the ratings, adds to the cells of its keys."""
    rows: dict[str, dict[str, str]] = {}
    for column, fields in objects.items():
        for name, value in fields.items():
            for row, cell in value.items() if isinstance(value, dict) else [(name, value)]:
                if cell not in (None, []):
                    cells = rows.setdefault(row, {})
                    cells[column] = f"{cells.get(column, '')} {cell_text(cell)}".strip()
    click.echo()
    print_table(["", *objects], ([row, *map(cells.get, objects)] for row, cells in rows.items()))


def _print_list(key: str, items: list[dict[str, Any]]) -> None:
    values = [value for item in items for value in item.values()]
    if any(isinstance(value, dict) or _is_list_of_objects(value) for value in values):
        for number, item in enumerate(items, 1):
            click.echo(f"\n{_label(key)}, {number} of {len(items)}")
            print_result(item)
        return
    click.echo(f"\n{_label(key)}:")
    columns = [name for name in items[0] if any(item[name] not in (None, []) for item in items)]
    print_table(columns, ([item[name] for name in columns] for item in items))


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _label(key: str) -> str:
    return click.style(safe(key), bold=True)
