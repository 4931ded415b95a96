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


def print_result(result: dict[str, Any], prefix: str = "") -> None:
    """Any tool's result: values as lines, lists of objects as tables, long text last."""
    texts = {}
    for key, value in result.items():
        label = click.style(safe(prefix + key), bold=True)
        if value in (None, "", [], {}):
            continue
        if isinstance(value, str) and ("\n" in value or key in ("content", "log")):
            texts[label] = value
        elif isinstance(value, list) and isinstance(value[0], dict):
            _print_objects(label, value)
        else:
            click.echo(f"{label}: {safe(cell_text(value))}")
    for label, text in texts.items():
        click.echo(f"{label}:")
        say(text.replace("\r\n", "\n").rstrip("\n"))


def cell_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{k} {cell_text(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, bool):
        return "yes" if value else "no"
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


def _print_objects(label: str, objects: list[dict[str, Any]]) -> None:
    is_nested = any(
        isinstance(value, dict)
        or (isinstance(value, list) and value and isinstance(value[0], dict))
        for item in objects
        for value in item.values()
    )
    if is_nested:
        for number, item in enumerate(objects, 1):
            click.echo(f"\n{label} {number}")
            print_result(item)
        click.echo()
        return
    click.echo(f"{label}:")
    columns = [key for key in objects[0] if any(item[key] not in (None, []) for item in objects)]
    print_table(columns, ([item[key] for key in columns] for item in objects))
