"""Writes to the terminal. Much of the text is an agent's or a stranger's, and stays text."""

import json
import re
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from typing import Any, Final

import click

# Control characters, and those that reorder or hide text.
_UNSAFE: Final = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff]"
)


def safe(text: object, lines: bool = False) -> str:
    shown = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return shown if lines else shown.replace("\n", "\\n").replace("\t", " ")


def say(text: str = "", color: str | None = None) -> None:
    click.secho(safe(text, lines=True), fg=color)


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=None)
    click.echo(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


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
def working(title: str) -> Generator[Callable[[str], None]]:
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
