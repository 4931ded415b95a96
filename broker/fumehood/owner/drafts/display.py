"""Prints a draft's text or its diff, so that no difference in the bytes goes unseen."""

import re
from difflib import unified_diff
from typing import Final

from fumehood.owner.terminal import say
from fumehood_common.messages.reader import MAX_CODE_LINES

# The guest numbers the lines that it marks by the same three line ends.
_LINE: Final = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END: Final = re.compile(r"\r\n|\r|\n")
_LINE_END_NAMES: Final = {"\n": r"LF (\n)", "\r\n": r"CRLF (\r\n)", "\r": r"CR (\r)"}
_DIFF_COLORS: Final = {"+": "green", "-": "red", "@": "cyan"}


def print_lines(content: str, code_lines: dict[int, str], only_code: bool = False) -> None:
    lines = _LINE.findall(content)
    if len(code_lines) >= MAX_CODE_LINES:
        unchecked = range(max(code_lines) + 1, len(lines) + 1)
        code_lines = code_lines | dict.fromkeys(unchecked, "not checked")
    for number, line in enumerate(lines, 1):
        # A carriage return without a line feed stays, and is printed as \r.
        line = line.removesuffix("\r\n").removesuffix("\n")
        if number in code_lines:
            say(f"{number:>4} ! {line}    <- may be code: {code_lines[number]}", "yellow")
        elif not only_code:
            say(f"{number:>4}   {line}")


def print_diff(earlier: str, content: str) -> None:
    if earlier == content:
        say("Nothing has changed.")
        return
    old_ends, new_ends = set(_LINE_END.findall(earlier)), set(_LINE_END.findall(content))
    if len(old_ends) == len(new_ends) == 1:
        # Said once, or every line would differ and bury the changes to the words.
        if old_ends != new_ends:
            old, new = _LINE_END_NAMES[old_ends.pop()], _LINE_END_NAMES[new_ends.pop()]
            say(f"Every line end changes from {old} to {new}.", "yellow")
        earlier, content = _LINE_END.sub("\n", earlier), _LINE_END.sub("\n", content)
    if earlier and earlier.startswith("\ufeff") != content.startswith("\ufeff"):
        change = "added" if content.startswith("\ufeff") else "removed"
        say(f"A byte order mark is {change}.", "yellow")
    for line in unified_diff(_LINE.findall(earlier), _LINE.findall(content), "before", "draft"):
        say(line.removesuffix("\n"), _DIFF_COLORS.get(line[0]))
        if line.endswith("\r"):
            say(r"\ A carriage return alone ends this line")
        elif not line.endswith("\n"):
            say(r"\ No newline at end of file")
