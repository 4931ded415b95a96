"""Finds the parts of a Markdown body that every parser shows as literal code.

The rest is "live": HTML in it reaches the page. Parsers disagree on unusual syntax, so only the
plainest fences and code spans count as literal, and none after a line that parsers may read
differently.
"""

import re
from collections.abc import Iterator
from typing import Final

from fumehood_guest.blog.header.fields import LINE_END, line_ends

FENCE_OR_MATH: Final = re.compile(r"```|~~~|\$\$")
_FENCE_LIKE: Final = re.compile(r"[\s>*+:.)\d-]*(`{3,}|~{3,})")
_PLAIN_FENCE: Final = re.compile(r"( *)(`{3,}|~{3,}) ?([\w#.+-]*) *")
# Themes and plugins hand fences in these languages to a program, or to the page unescaped.
RENDERED: Final = "mermaid|math|katex|plantuml|dot|graphviz|vega|vegalite|chart|eval_rst|raw|exec"
# kramdown lets a fence that touches a list, quote or table run on as part of it.
_CONTAINER: Final = re.compile(r"[\s>:\[]|[*+-]\s|\d+[.)]|.*\|")
_RAW_BLOCK: Final = re.compile(r"\s*(?:<(?!https?:|!-- ?more ?-->[ \t]*$)|\$\$|\\\[|\\begin)")
_SPAN: Final = re.compile(r"""(?<!\S)[(*_\["']{0,4}`[^`\s|](?:[^`|]*[^`\s|\\])?`(?!`)""")
_PLAIN_TARGET: Final = re.compile(r"\]\([^\s()`<\"'\\\[\]]*\)|\]\[[\w .#/-]*\](?![(\[:])")
_MAY_SWALLOW_A_BACKTICK: Final = re.compile(r"[`$<]|\][(\[:]|\\[(\[]")
# A site cuts its excerpts at a comment of its choice, also in the middle of literal code.
_SEPARATOR: Final = re.compile(r"<!--\s{0,9}[\w-]{1,20}(?: [\w-]{1,20})?\s{0,9}-->")
_DEFINITION_START: Final = re.compile(r" {0,3}\[")


def live_text(body: str) -> list[str]:
    """Each line without the code that is literal both in the post and in its excerpt."""
    lines = LINE_END.split(body)
    live = list(_without_literal_code(lines, _first_empty_lines(body)))
    for number in _link_definitions(lines):
        live[number] = lines[number]
    return live


def _first_empty_lines(body: str) -> set[int]:
    """The lines at which Jekyll may end an excerpt, whether or not git converts CRLF to LF."""
    start = len(body) - len(body.lstrip(" \t\r\n"))
    found = (re.compile(gap).search(body, start) for gap in (r"\n\n", r"\n\r?\n"))
    return {line_ends(body, 0, gap.start() + 1) for gap in found if gap}


def _link_definitions(lines: list[str]) -> Iterator[int]:
    """Jekyll adds whatever looks like `[name]: target` to the excerpt, even from inside a fence."""
    first = None
    for number, line in enumerate(lines):
        if first is None and _DEFINITION_START.match(line):
            first = number
        if first is not None and "]" in line:
            if line.partition("]")[2].startswith(":"):
                yield from range(first, number + 1)
            first = None


def _without_literal_code(lines: list[str], cuts: set[int]) -> Iterator[str]:
    number, trust_fences, trust_spans, in_container = 0, True, True, False
    while number < len(lines):
        line = lines[number]
        if _FENCE_LIKE.match(line):
            block = _fenced_block(lines, number) if trust_fences else None
            if block and not (in_container and line[0] != " "):
                # An excerpt that ends inside a fence leaves it open, and kramdown then sees none.
                cut = max((c - number for c in cuts if 0 < c - number < len(block)), default=0)
                yield from lines[number : number + cut] + block[cut:]
                number += len(block)
                trust_spans = line[0] != " "
                continue
            trust_fences = False
        # Hugo and kramdown begin a new line after a separator.
        separator = _SEPARATOR.search(line)
        if _RAW_BLOCK.match(line) or (separator and re.search("[`~]", line[separator.end() :])):
            trust_fences = False
        if not line.strip(" \t"):
            trust_spans, in_container = True, False
        elif _CONTAINER.match(line):
            in_container = True
        prose = _SPAN.sub(" code ", line)
        # Eleventy ends an excerpt at three hyphens, wherever they are.
        is_cut = line.count("---") != prose.count("---")
        if is_cut or _MAY_SWALLOW_A_BACKTICK.search(_PLAIN_TARGET.sub("", prose)):
            trust_spans = False
        yield prose if trust_spans and trust_fences else line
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
            if indent or re.fullmatch(RENDERED, language.lower()):
                return lines[first : last + 1]
            return [""] * (last + 1 - first)
        inner = _FENCE_LIKE.match(line)
        if inner and (indent or inner[1].startswith(marker)):
            return None
        if _SEPARATOR.search(line) or (line.strip() and not line.startswith(indent)):
            return None
    return None
