"""Finds the parts of a Markdown body that every parser shows as literal code.

The parsers disagree at the edges, and text that one of them takes for prose is live. So only
the plainest fences and code spans count, and none after a point where parsers may part ways.
"""

import re
from collections.abc import Iterator
from typing import Final

_FENCE_LIKE: Final = re.compile(r"[\s>*+:.)\d-]*(`{3,}|~{3,})")
_PLAIN_FENCE: Final = re.compile(r"( *)(`{3,}|~{3,}) ?([\w#.+-]*) *")
# Themes and plugins hand these fences to a program, or to the page unescaped.
DRAWN: Final = "mermaid|math|katex|plantuml|dot|graphviz|vega|vegalite|chart|eval_rst|raw|exec"
# kramdown lets a fence that touches a list, quote or table run on as part of it.
_CONTAINER: Final = re.compile(r"[\s>:\[]|[*+-]\s|\d+[.)]|.*\|")
_RAW_BLOCK: Final = re.compile(r"\s*(?:<(?!https?:|!-- ?more ?-->)|\$\$|\\\[|\\begin)")
_SPAN: Final = re.compile(r"""(?<!\S)[(*_\["']{0,4}`[^`\s|](?:[^`|]*[^`\s|\\])?`(?!`)""")
_PLAIN_TARGET: Final = re.compile(r"\]\([^\s()`<\"'\\\[\]]*\)")
_MAY_SWALLOW_A_BACKTICK: Final = re.compile(r"[`$<]|\][(\[:]|\\[(\[]")


def live_text(lines: list[str]) -> Iterator[str]:
    """Each line without its literal code."""
    number, fences_hold, spans_hold, in_container = 0, True, True, False
    while number < len(lines):
        line = lines[number]
        if _FENCE_LIKE.match(line):
            block = _fenced_block(lines, number) if fences_hold else None
            if block and not (in_container and line[0] != " "):
                yield from block
                number += len(block)
                spans_hold = line[0] != " "
                continue
            fences_hold = False
        if _RAW_BLOCK.match(line):
            fences_hold = False
        if not line.strip(" \t"):
            spans_hold, in_container = True, False
        elif _CONTAINER.match(line):
            in_container = True
        prose = _SPAN.sub(" code ", line)
        if _MAY_SWALLOW_A_BACKTICK.search(_PLAIN_TARGET.sub("", prose)):
            spans_hold = False
        yield prose if spans_hold and fences_hold else line
        number += 1


def _fenced_block(lines: list[str], first: int) -> list[str] | None:
    """The live text of the block that opens here, or None if parsers may differ on its end."""
    if not (opening := _PLAIN_FENCE.fullmatch(lines[first])):
        return None
    indent, marker, language = opening.groups()
    for last in range(first + 1, len(lines)):
        line = lines[last]
        if line.rstrip(" ") == indent + marker:
            # Python-Markdown knows no indented fence, so what one holds stays live.
            if indent or re.fullmatch(DRAWN, language.lower()):
                return lines[first : last + 1]
            return [""] * (last + 1 - first)
        inner = _FENCE_LIKE.match(line)
        if inner and (indent or inner[1].startswith(marker)):
            return None
        if line.strip() and not line.startswith(indent):
            return None
    return None
