"""Changes one value in a JSON text, which may have comments, and leaves every other character."""

import json
import re
from typing import Any, Final

_STRING: Final = r'("(?:[^"\\]|\\.)*")'
_SEPARATORS: Final = re.compile(r"[\s,:]*")
_DECODER: Final = json.JSONDecoder()


def parse(text: str) -> Any:
    return json.loads(_strict_json(text))


def put(text: str, keys: list[str], value: Any, append: bool = False) -> str:
    """Sets the value under `keys`, or appends it to the list there."""
    strict = _strict_json(text)
    start, end = len(strict) - len(strict.lstrip()), len(strict.rstrip())
    for depth, key in enumerate(keys):
        if not (span := _members(strict, start).get(key)):
            value = [value] if append else value
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            return _insert(text, start, end, f"{json.dumps(key)}: ", value)
        start, end = span
    if append:
        return _insert(text, start, end, "", value)
    if _blank_comments(text[start:end]) != text[start:end]:
        raise ValueError(f"the comments inside {keys[-1]} would be lost")
    return text[:start] + _format(text, value, _margin(text, start)) + text[end:]


def _blank(pattern: str, text: str) -> str:
    """Replaces each match outside a string by spaces, so that no position changes."""
    return re.sub(f"{_STRING}|{pattern}", lambda m: m[1] or re.sub(r"\S", " ", m[0]), text)


def _blank_comments(text: str) -> str:
    return _blank(r"//[^\r\n]*|/\*[\s\S]*?\*/", text)


def _strict_json(text: str) -> str:
    return _blank(r",(?=\s*[]}])", _blank_comments(text))


def _members(strict: str, start: int) -> dict[str, tuple[int, int]]:
    def skip(position: int) -> int:
        return found.end() if (found := _SEPARATORS.match(strict, position)) else position

    members, end = {}, start + 1
    while strict[skip(end)] != "}":
        key, end = _DECODER.raw_decode(strict, skip(end))
        start = skip(end)
        _, end = _DECODER.raw_decode(strict, start)
        members[key] = (start, end)
    return members


def _insert(text: str, start: int, end: int, label: str, value: Any) -> str:
    last = len(_strict_json(text)[: end - 1].rstrip())
    needs_comma = last > start + 1 and "," not in _blank_comments(text)[last:end]
    after_comments = len(text[: end - 1].rstrip())
    newline, outer = _newline(text), _margin(text, start)
    margin = outer + _indent(text)
    member = newline + margin + label + _format(text, value, margin)
    closing = "" if "\n" in text[after_comments:end] else newline + outer
    head = text[:last] + "," * needs_comma + text[last:after_comments]
    return head + member + closing + text[after_comments:]


def _format(text: str, value: Any, margin: str) -> str:
    lines = json.dumps(value, indent=_indent(text), ensure_ascii=False)
    return lines.replace("\n", _newline(text) + margin)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _indent(text: str) -> str:
    return found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "


def _margin(text: str, position: int) -> str:
    line = text[:position].rpartition("\n")[2]
    return line.removesuffix(line.lstrip())
