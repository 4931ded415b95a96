"""Marks the lines of a draft that a generator might run, or pass on as active markup.

When in doubt a line is marked: a needless mark only makes the owner look at it, while a missed one
lets the owner's own build run an agent's code outside any sandbox.
Every pattern is bounded or anchored, so that the time stays linear.
"""

import html
import re
from collections.abc import Iterator
from typing import Final, NamedTuple, TypeAlias
from urllib.parse import unquote

from fumehood_common.messages.reader import MAX_CODE_LINES, CodeLine
from fumehood_guest.blog.header.fields import LINE_END, Value, line_ends
from fumehood_guest.blog.header.parser import Header
from fumehood_guest.blog.marks.inert import FENCE_OR_MATH, RENDERED, live_text
from fumehood_guest.blog.marks.invisible import has_invisible
from fumehood_guest.blog.usage import PROSE_FIELDS

Rules: TypeAlias = tuple[tuple[str, re.Pattern[str]], ...]

SCRIPT_LINK_KIND: Final = "script or data link"
_FIELD_KIND: Final = "header field that runs code or picks a path"


def _rules(*rules: tuple[str, str]) -> Rules:
    return tuple((kind, re.compile(regex, re.IGNORECASE)) for kind, regex in rules)


# Template engines and preprocessors run before Markdown, and know nothing of its fences.
_ANYWHERE: Final = _rules(
    ("shortcode", r"\{\{[<%]"),
    ("template tag", r"\{[{%#]|<%"),
    ("file inclusion", r"-8<-|\{!|[{|](?:static|attach|include)[}|]"),
    ("control character", r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]"),
)
_IN_PROSE: Final = _rules(
    ("raw HTML", r"<(?!https?://[\w./:#?&%=~+-]{1,2000}>|[\w.+-]{1,64}@[\w.-]{1,255}>)[^\s\d=-]"),
    ("attribute list or MDX expression", r"\{"),
    (
        "directive",
        r":::|^[\s>]*(?:::\w|///)|\.\.\s{1,80}(?:\|.{1,80}\|\s{1,80})?[\w:.+-]{1,80} ?::",
    ),
    ("link that Pelican resolves", r"\][(:][\s<]{0,80}\\?\|"),
    ("reST role", r":[\w.+-]{1,80}:`|`:[\w.+-]{1,80}:"),
    ("active code fence", rf"(?:```|~~~) ?(?:(?:{RENDERED})\b|[^`~=]{{0,200}}=)"),
    (SCRIPT_LINK_KIND, r"\bdata:\w{1,20}/"),
    # Next.js sites often compile .md as MDX. Two plain words after the keyword are prose.
    (
        "MDX import or export",
        r"(?-i:^(?:import|export)(?![\w.,:;-])(?! (?!(?:const|let|var|function|class|default|"
        r"async|type|defer|source|using)\b)\w+(?: (?!from\b)\w|[.!?])))",
    ),
)
_BY_EXTENSION: Final = {
    "mdx": _rules(("MDX import or export", r"^\s*(?:import|export)\b"), ("raw HTML", "<")),
    "rst": _rules(
        ("directive", r"(?<![\w.])\.\.(?!\S)"),
        # Pelican also takes fields from further down, as after a subtitle.
        ("field that may pick a path", r"^\s*:(?:[^:]{0,80}(?:\\|save_as|template)|.*\.\.[/\\])"),
        (SCRIPT_LINK_KIND, r"(?:script|\bdata|\bfile):(?!:$)\S|^\s*__ (?!https?:)"),
    ),
}
_SUMMARY_END: Final = re.compile("<!-- ?more ?-->")
_SCHEME: Final = r"""["'<]{0,3}(?:javascript|vbscript|livescript|data|file):"""
_SCRIPT_LINK: Final = re.compile(rf"(?:\]\(|\]:|<){_SCHEME}")
_IGNORED_IN_LINKS: Final = re.compile(r"[\s\0-\x1f\x7f-\x9f\\>\xad\u200b-\u200f\u2060\ufeff]+")

# Any other name may be a command: `override:draft` in Eleventy, `_status` in Pelican.
_PLAIN_NAME: Final = re.compile(r"[^\W_][\w -]*|(?:og|twitter):\w+")
_ENGINE_FIELD: Final = re.compile(
    r"<<|templateengineoverride|eleventycomputed|eleventydataschema|pagination|template|markup"
    r"|outputs|cascade|setup|render_macros|include_yaml|(?:\w*_)?save_as|redirect(?:_to)?"
    r"|head|(?:extra_|custom_?)?(?:scripts?|javascripts?|js|css|styles?|stylesheets?)"
)
_OUTPUT_FIELDS: Final = ("permalink", "url", "alias", "aliases", "redirect_from", "slug")
_PATH_FIELDS: Final = (*_OUTPUT_FIELDS, "layout", "type", "path", "lang", "category")
_SEGMENT: Final = r"[^\W_][\w-]*(?:\.\d[\w-]*)*"
# Jekyll adds .html to a bare name, so `/index` is the home page and `/a/index` the list at `/a/`.
_PAGE: Final = re.compile(
    rf"(?i)/?(?!(?:index|404)(?:\.html?)?$)(?:{_SEGMENT}/)*(?!index$){_SEGMENT}(?:\.html?)?/?"
)
_LAYOUT: Final = re.compile(r"(?:\w[\w/-]*(?:\.(?:html|njk|liquid))?)?")
IMAGE_FIELD: Final = re.compile("image|img|cover|hero|thumb|banner|photo|src")
_IMAGE_SUFFIXES: Final = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".gif")


class Marked(NamedTuple):
    header: Header
    header_lines: int
    lines: list[str]
    live: list[str]
    """Each line without its literal code: the fences and spans that are only displayed."""
    kinds: dict[int, str]
    """The kind of code on each marked line, by its number."""


def listed(kinds: dict[int, str]) -> list[CodeLine]:
    return [CodeLine(line=line, kind=kinds[line]) for line in sorted(kinds)[:MAX_CODE_LINES]]


def mark(text: str, header: Header, path: str) -> Marked:
    extension = path.rpartition(".")[2].lower()
    rules = _BY_EXTENSION.get(extension, ()) + _IN_PROSE
    lines = LINE_END.split(text.removeprefix("\ufeff"))
    count = line_ends(text, 0, header.end)
    head, body = lines[:count], lines[count:]
    # A generator that does not know this header's format reads it as the body's beginning.
    is_markdown = extension != "rst" and not any(map(FENCE_OR_MATH.search, head))
    read = live_text if is_markdown else LINE_END.split
    if header.format == "JSON":  # Its braces are structure; its strings are judged below.
        head = [line.replace("{", " ") for line in head]
    live = head + read(text[header.end :])[-len(body) :]
    found = dict(_header_findings(text, header, head, rules))
    found.update(_line_findings(lines, live, rules, extension))
    for joined, join_line, lost_lines in _without_separators(text[header.end :]):
        for number, kind in _line_findings(LINE_END.split(joined), read(joined), rules, extension):
            found.setdefault(count + number + (lost_lines if number > join_line else 0), kind)
    return Marked(header, count, lines, live, found)


def _without_separators(body: str) -> Iterator[tuple[str, int, int]]:
    """The body without each excerpt separator, the line of the join, and the lines lost there.

    Eleventy removes the separator, which turns `<---script>` into a tag.
    """
    for separator in (re.search("---", body), _SUMMARY_END.search(body)):
        if separator:
            before, after = body[: separator.start()], body[separator.end() :]
            kept = before.rstrip() if LINE_END.match(after) else before
            lost_lines = line_ends(before, len(kept), len(before))
            yield kept + after, line_ends(kept, 0, len(kept)) + 1, lost_lines


def _line_findings(
    lines: list[str], live_lines: list[str], rules: Rules, extension: str
) -> Iterator[tuple[int, str]]:
    tail = ""
    for number, (line, live) in enumerate(zip(lines, live_lines, strict=True), 1):
        if not line:
            continue
        live = live if extension == "mdx" else _SUMMARY_END.sub(" ", live)
        # A link's target may go on in the next line.
        link = tail + _as_browsers_read(live)
        is_script = any(hit.end() > len(tail) for hit in _SCRIPT_LINK.finditer(link))
        tail = link[-20:]
        kind = _first(_ANYWHERE, line) or (SCRIPT_LINK_KIND if is_script else _first(rules, live))
        if kind := kind or ("invisible character" if has_invisible(line) else None):
            yield number, kind


def _header_findings(
    text: str, header: Header, head: list[str], rules: Rules
) -> Iterator[tuple[int, str]]:
    if lone := re.search(r"\r(?!\n)", text):  # Only some parsers end a line there.
        yield line_ends(text, 0, lone.start()) + 1, "control character"
    inner = range(line_ends(text, 0, header.top) + 2, len(head))
    for number, line in enumerate(head, 1):
        # Pelican reads any header line by line, so it finds fields inside a long YAML value.
        name, colon, value = line.partition(":")
        if colon and not line.startswith("    ") and header.format == "YAML":
            name, value = name.strip().lower(), value.strip(" \"'")
            if _ENGINE_FIELD.fullmatch(name) or (name in _PATH_FIELDS and ".." in value):
                yield number, _FIELD_KIND
        if number in inner and line.startswith(("---", "+++")):
            yield number, "unclear end of the header"
    for name, field in header.fields.items():
        is_table = isinstance(field.value, dict)
        if not _PLAIN_NAME.fullmatch(name) or (name in _PATH_FIELDS and is_table):
            yield field.line, _FIELD_KIND
        for key, value in _leaves(name, field.value):
            if kind := _judge_field(key, value, key == name, rules):
                yield field.line, kind


def _leaves(name: str, value: Value) -> Iterator[tuple[str, str]]:
    """Every string and key in a value, each with the name of the field that holds it."""
    if isinstance(value, str):
        yield name, value
        return
    yield name, ""
    for key, item in value.items() if isinstance(value, dict) else ((name, v) for v in value):
        yield "", key
        yield from _leaves(key.lower(), item)


def _judge_field(name: str, value: str, top_level: bool, rules: Rules) -> str | None:
    """Judges a value as the generator gets it, with its escapes undone."""
    read = _as_browsers_read(value)
    has_dot_dot = ".." in re.split(r"[/\\]", unquote(value).strip())
    if (
        _ENGINE_FIELD.fullmatch(name)
        or (has_dot_dot and not (IMAGE_FIELD.search(name) and read.endswith(_IMAGE_SUFFIXES)))
        or (top_level and name in _OUTPUT_FIELDS and value and not _PAGE.fullmatch(value))
        or (top_level and name == "layout" and not _LAYOUT.fullmatch(value))
    ):
        return _FIELD_KIND
    if _SCRIPT_LINK.search(read) or (name not in PROSE_FIELDS and re.match(_SCHEME, read)):
        return SCRIPT_LINK_KIND
    if re.search(r"""(?i)["'\s/]on[a-z]{3,30}\s{0,80}=""", value):  # Themes seldom escape values.
        return "raw HTML"
    if has_invisible(value):
        return "invisible character"
    return _first(_ANYWHERE + rules, " ".join(LINE_END.split(value)))


def _first(rules: Rules, text: str) -> str | None:
    for kind, pattern in rules:
        if pattern.search(text):
            return kind
    return None


def _as_browsers_read(text: str) -> str:
    """Undoes the entities, escapes and white space that can disguise `javascript:` in a URL."""
    for _ in range(2 if "&" in text or "%" in text else 0):
        # `unescape` raises on a number with thousands of digits.
        text = unquote(html.unescape(re.sub(r"(?<=&#)0*(\d{1,8})\d*", r"\1", text)))
    return _IGNORED_IN_LINKS.sub("", text).lower()
