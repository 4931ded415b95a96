"""Finds where each tag, comment and template block ends. If in doubt, at the end of the text."""

import re
from collections.abc import Iterator
from typing import Final, TypeAlias

Span: TypeAlias = tuple[int, int]

# What these elements hold is ordinary text. Any other may run it, like `script`, or hide it.
_ORDINARY_ELEMENT: Final = re.compile(
    "a|abbr|aside|b|big|blockquote|br|caption|center|cite|col|dd|del|details|div|dl|dt|em|embed"
    "|figcaption|figure|font|h[1-6]|hr|i|img|input|ins|kbd|li|link|mark|meta|ol|p|picture|q|s"
    "|section|small|source|span|strike|strong|sub|summary|sup|table|tbody|td|th|thead|tr|u|ul"
)
# Even if never closed, these run or hide what follows. So may a custom element, with its hyphen.
_SPECIAL_ELEMENT: Final = re.compile(
    "script|style|textarea|title|xmp|plaintext|listing|pre|code|samp|tt|var|iframe|frameset|object"
    "|applet|noembed|noframes|noscript|template|select|svg|math|.*[:.-].*"
)
_MARKUP_START: Final = re.compile(r"<(?!https?://|[\w.+-]{1,64}@)[A-Za-z/!?]|(?<!\{)\{(?![{%#])")
_TAG: Final = re.compile(r"""<(/?)([A-Za-z][\w:.-]*)(?=[\s/>])(?:[^"'<>]|="[^"]*"|='[^']*')*>""")
_SIMPLE_BRACES: Final = re.compile(r"""\{(?:[^{}"'`/]|"[^"\\]*"|'[^'\\]*')*\}""")
_TEMPLATE_START: Final = re.compile(r"\{[{%#]|<%")
_TEMPLATE_END: Final = {"{{": "}}", "{%": "%}", "{#": "#}", "<%": "%>"}
_BLOCK_NAME: Final = re.compile(r"(?:\{%|\{\{[<%])-?\s*(end|/\s*)?([\w/-]+)")
_QUOTED: Final = re.compile(r""""[^"\\]*"|'[^'\\]*'|`[^`]*`""")
_BLOCK_MARKER: Final = re.compile(r" *(?:`{3,}|~{3,}|:{3,}|/{3,})")
_WHOLE_IMPORT: Final = re.compile(r"""import [\w{}*, ]+["'][\w@~./-]+["'];?""")


def markup_spans(text: str) -> Iterator[Span]:
    position = 0
    closed = {name.lower() for name in re.findall(r"</([\w:.-]+)", text)}
    while start := _MARKUP_START.search(text, position):
        position = _markup_end(text, start.start(), closed) or len(text)
        yield start.start(), position


def _markup_end(text: str, start: int, closed: set[str]) -> int | None:
    if text.startswith("{{<", start - 2):  # A shortcode, which `template_spans` follows.
        return start + 1
    if text.startswith("<!--", start):
        end = text.find("-->", start + 4)
        return end + 3 if end >= 0 else None
    if braces := _SIMPLE_BRACES.match(text, start):
        return braces.end()
    if not (tag := _TAG.match(text, start)):
        return None
    name = tag[2].lower()
    is_placeholder = name not in closed and not _SPECIAL_ELEMENT.fullmatch(name)  # `/v2/<name>`
    if tag[1] or is_placeholder or _ORDINARY_ELEMENT.fullmatch(name):
        return tag.end()
    following = re.compile(rf"<(/?){re.escape(name)}[\s>]", re.IGNORECASE).search(text, tag.end())
    return following.end() - 1 if following and following[1] else None


def template_spans(text: str) -> Iterator[Span]:
    opened: dict[str, list[int]] = {}
    position = 0
    while found := _TEMPLATE_START.search(text, position):
        start, end = found.start(), text.find(_TEMPLATE_END[found[0]], found.end())
        # Inside a quoted argument, the closing delimiter may be mere text.
        if end < 0 or re.search("[\"'`]", _QUOTED.sub("", text[start:end])):
            yield start, len(text)
            return
        position = end + 2
        if block := _BLOCK_NAME.match(text, start):
            starts = opened.setdefault(block[2], [])
            if not block[1]:
                starts.append(start)
            elif starts:
                # Blocks such as `raw` do not nest, so this may close the earliest open one.
                start = starts[0]
                starts.pop()
        yield start, position
    for name in opened.keys() & {"raw", "comment", "verbatim"}:
        yield from ((start, len(text)) for start in opened[name][:1])


def block_end(lines: list[str], first: int) -> int:
    """The last line of the fence, directive or MDX statement that opens on this one."""
    if _WHOLE_IMPORT.fullmatch(lines[first]):
        return first
    below = range(first + 1, len(lines))
    ends: Iterator[int] = iter(())
    if marker := _BLOCK_MARKER.match(lines[first]):
        ends = (index for index in below if lines[index].rstrip() == marker[0])
    elif lines[first].startswith(".. "):
        ends = (index - 1 for index in below if lines[index][:1].strip())
    return next(ends, len(lines) - 1)
