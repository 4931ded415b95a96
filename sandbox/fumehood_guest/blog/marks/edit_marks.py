"""Narrows an edit's marks to the code that it adds or may activate.

Code is compared in pieces: a marked line, a header field, or a whole construct such as a comment
or a script. A piece loses its marks only if the post has the same piece, and the edit cannot have
changed what that piece does.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import Final, NamedTuple

from fumehood_guest.blog.marks.code_lines import IMAGE_FIELD, SCRIPT_LINK_KIND, Marked
from fumehood_guest.blog.marks.constructs import block_end, markup_spans, template_spans
from fumehood_guest.blog.marks.inert import FENCE_OR_MATH
from fumehood_guest.blog.usage import DESCRIPTIVE_FIELDS

# The code of these kinds goes on below the marked line.
_BLOCK_KINDS: Final = ("directive", "active code fence", "MDX import or export")
_PLAIN_LINK: Final = re.compile(r"\[[^\[\]<{]*\]\([^\s()<{]*\)")
_MAY_HIDE_ITS_PARAGRAPH: Final = re.compile(r"[`$\[\]\\]")
_OPENING: Final = re.compile("<[A-Za-z!?]")
_INDENTED: Final = re.compile(r"[\s>*+.)\d-]{0,80}?(?: {4}|\t)")
_WORDS: Final = re.compile(r"[^\W\d_][\w .,;?!'’-]*")
# A whole paragraph of words, punctuation and inline links, from its first letter.
_PROSE: Final = re.compile(
    r"[^\W\d_](?:[\w .,;?!'\"‘’“”–—()%/-]|:(?= \w|//)|\n(?=[^\W\d_])"
    r"|\[[\w .,'’-]*\]\([\w.:/#?=&%~+-]*\))*"
)


class _Piece(NamedTuple):
    lines: range
    """Counted from zero."""
    content: tuple[str, ...]


def new_marks(old: Marked, new: Marked) -> dict[int, str]:
    """The kind of code on each line of `new` that the owner must look at."""
    old_pieces = list(_pieces(old))
    old_code = {old.lines[index] for piece in old_pieces for index in piece.lines}
    if _settings(old) != _settings(new):
        old_pieces = []
    elif _shape(old) != _shape(new):
        hidden = _maybe_literal(old)
        old_pieces = [p for p in old_pieces if p.lines[0] not in hidden and not _is_nested(p, old)]
    known = Counter(piece.content for piece in old_pieces)
    changed = _changed_lines(old.lines, new.lines)
    marks = {}
    # Of two equal pieces, the one in the changed part is the new one.
    for piece in sorted(_pieces(new), key=lambda piece: piece.lines[0] in changed):
        kinds = {index + 1: new.kinds.get(index + 1) for index in piece.lines}
        # An old script URL stays marked: new text anywhere may refer to its `[name]:` definition.
        if known[piece.content] and SCRIPT_LINK_KIND not in kinds.values():
            known[piece.content] -= 1
            continue
        for number, kind in kinds.items():
            line = new.lines[number - 1]
            if kind or (line.strip() and line not in old_code):
                marks[number] = kind or "inside code that begins above"
    return marks


def _settings(post: Marked) -> tuple[str, dict[str, object]]:
    """The fields whose change may activate old code, such as `render_with_liquid: false`."""
    return post.header.format, {
        field.name: field.value
        for name, field in post.header.fields.items()
        if name not in DESCRIPTIVE_FIELDS and not IMAGE_FIELD.search(name)
    }


def _pieces(post: Marked) -> Iterator[_Piece]:
    count, top = len(post.lines), post.header_lines
    ends = list(range(count))  # For each line, the last line of what begins on it.
    values = {field.line - 1: repr(field.value) for field in post.header.fields.values()}
    starts = sorted(values)
    for start, following in zip(starts, [*starts[1:], top], strict=True):
        ends[start] = max(start, following - 1)
    for lines, find in ((post.lines[top:], template_spans), (post.live[top:], markup_spans)):
        offsets = list(accumulate(len(line) + 1 for line in lines))
        for span in find("\n".join(lines)):
            first, last = (top + bisect_right(offsets, offset) for offset in span)
            ends[first] = max(ends[first], last)
    reached = top
    for number, kind in sorted(post.kinds.items()):
        if kind in _BLOCK_KINDS and number > reached:
            reached = block_end(post.lines, number - 1) + 1
            ends[number - 1] = max(ends[number - 1], reached - 1)
    first = last = 0
    for index in range(count):
        if index == (last := max(last, ends[index])):
            if any(number in post.kinds for number in range(first + 1, last + 2)):
                text = (*post.lines[first : last + 1], *post.live[first : last + 1])
                yield _Piece(range(first, last + 1), (*text, values.get(first, "")))
            first = index + 1


def _is_nested(piece: _Piece, post: Marked) -> bool:
    """Whether the piece holds inner tags, which a change to the text around it may activate."""
    text = "\n".join(post.live[index] for index in piece.lines)
    has_unclear_end = piece.lines.stop == len(post.lines)
    return (has_unclear_end or len(piece.lines) > 1) and len(_OPENING.findall(text)) > 1


def _maybe_literal(post: Marked) -> set[int]:
    """Lines that the site's parser may have shown as literal code, so that they never ran."""
    hidden: set[int] = set()
    body = range(post.header_lines, len(post.lines))
    for _, group in groupby(body, lambda index: not post.lines[index].strip(" \t")):
        paragraph = list(group)
        text = _PLAIN_LINK.sub("", "\n".join(post.live[index] for index in paragraph))
        if FENCE_OR_MATH.search(text):
            return hidden.union(range(paragraph[0], body.stop))
        is_unsure = _MAY_HIDE_ITS_PARAGRAPH.search(text)
        hidden.update(i for i in paragraph if is_unsure or _INDENTED.match(post.lines[i]))
    return hidden


def _shape(post: Marked) -> str:
    """The body without its wording. Two bodies of one shape hide the same code."""
    lines = (
        line if number in post.kinds or FENCE_OR_MATH.search(line) else _WORDS.sub("a", line)
        for number, line in enumerate(post.lines[post.header_lines :], post.header_lines + 1)
    )
    blocks = re.split(r"(\n\n+)", "\n".join(lines).rstrip("\n"))
    parts = ["a" if _PROSE.fullmatch(block) else block for block in blocks]
    # Prose at the end has nothing below it to change. It goes with the gap above it.
    while parts[-1:] == ["a"]:
        del parts[-2:]
    return re.sub(r"(?<=\n\n)(?:a\n+)+(?=a\n)", "", "".join(parts) + "\n")


def _changed_lines(old: list[str], new: list[str]) -> range:
    def equal_start(pairs: Iterator[tuple[str, str]]) -> int:
        return next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(old), len(new)))

    start = equal_start(zip(old, new, strict=False))
    return range(start, len(new) - equal_start(zip(old[::-1], new[::-1], strict=False)))
