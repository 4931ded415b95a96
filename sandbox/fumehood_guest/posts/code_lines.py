"""Marks the lines of a draft that a generator might run, or pass on as active markup.

A false alarm costs the owner a look; a miss runs an agent's code beside the owner's secrets.
Every pattern is bounded or anchored, so that the time stays linear.
"""

import html
import re
from collections.abc import Iterator
from typing import Any, Final, TypeAlias
from urllib.parse import unquote

from fumehood_common.code_lines import MAX_CODE_LINES
from fumehood_guest.posts.fields import LINE_END, Value, line_ends
from fumehood_guest.posts.header import Header
from fumehood_guest.posts.inert import DRAWN, live_text

Rules: TypeAlias = tuple[tuple[str, re.Pattern[str]], ...]


def _rules(*rules: tuple[str, str]) -> Rules:
    return tuple((kind, re.compile(regex, re.IGNORECASE)) for kind, regex in rules)


# Template engines and preprocessors run before Markdown, and know nothing of its fences.
_ANYWHERE: Final = _rules(
    ("shortcode", r"\{\{[<%]"),
    ("template tag", r"\{[{%#]|<%"),
    ("file inclusion", r"-8<-|\{!|[{|](?:static|attach|include)[}|]"),
    ("control character", r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e]"),
)
_IN_PROSE: Final = _rules(
    ("raw HTML", r"<(?!https?://[\w./:#?&%=~+-]{1,2000}>|[\w.+-]{1,64}@[\w.-]{1,255}>)[^\s\d=-]"),
    ("attribute list or MDX expression", r"\{"),
    (
        "directive",
        r":::|^[\s>]*(?:::\w|///)|\.\.\s{1,80}(?:\|.{1,80}\|\s{1,80})?[\w:.+-]{1,80} ?::",
    ),
    ("reST role", r":[\w.+-]{1,80}:`|`:[\w.+-]{1,80}:"),
    ("active code fence", rf"(?:```|~~~) ?(?:(?:{DRAWN})\b|[^`~=]{{0,200}}=)"),
    ("script or data link", r"\bdata:\w{1,20}/"),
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
        ("script or data link", r"(?:script|\bdata|\bfile):\S|^\s*__ (?!https?:)"),
    ),
}
_SUMMARY_END: Final = re.compile("<!-- ?more ?-->")
_SCHEME: Final = r"""["'<]{0,3}(?:javascript|vbscript|livescript|data|file):"""
_SCRIPT_LINK: Final = re.compile(rf"(?:\]\(|\]:|<){_SCHEME}")
_IGNORED_IN_LINKS: Final = re.compile(r"[\s\0-\x1f\x7f-\x9f\\>\xad\u200b-\u200f\u2060\ufeff]+")

_FIELD_KIND: Final = "header field that runs code or picks a path"
_ENGINE_FIELD: Final = re.compile(
    r"<<|templateengineoverride|eleventycomputed|eleventydataschema|pagination|template|markup"
    r"|outputs|cascade|setup|render_macros|include_yaml|(?:\w*_)?save_as|redirect(?:_to)?"
    r"|head|(?:extra_|custom_?)?(?:scripts?|javascripts?|js|css|styles?|stylesheets?)"
)
_OUTPUT_FIELDS: Final = ("permalink", "url", "alias", "aliases", "redirect_from")
_PATH_FIELDS: Final = (*_OUTPUT_FIELDS, "slug", "layout", "type", "path", "lang", "category")
_PROSE_FIELDS: Final = ("title", "subtitle", "description", "summary", "excerpt")
_PAGE: Final = re.compile(r"/?(?!index\.html?$)(?:\w[\w-]*/)*(?:[^\W_][\w-]*(?:\.html?)?/?)")
_LAYOUT: Final = re.compile(r"(?:\w[\w/-]*(?:\.(?:html|njk|liquid))?)?")
_IMAGE_FIELD: Final = re.compile("image|img|cover|hero|thumb|banner|photo|src")
_IMAGE: Final = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".gif")


def code_lines(text: str, header: Header, path: str) -> list[dict[str, Any]]:
    extension = path.rpartition(".")[2].lower()
    rules = _BY_EXTENSION.get(extension, ()) + _IN_PROSE
    lines = LINE_END.split(text)
    count = line_ends(text, 0, header.end)
    head, body = lines[:count], lines[count:]
    # A generator that does not know this header's format reads it as the body's beginning.
    if extension != "rst" and not any(re.search(r"```|~~~|\$\$", line) for line in head):
        body = list(live_text(body))
    if header.format == "JSON":  # Its braces are structure; its strings are judged below.
        head = [line.replace("{", " ") for line in head]
    found = dict(_header_findings(text, header, head, rules))
    tail, in_body = "", 0
    for number, (line, live) in enumerate(zip(lines, head + body, strict=True), 1):
        if not line:
            continue
        live = live if extension == "mdx" else _SUMMARY_END.sub(" ", live)
        # A link's target may go on in the next line.
        link = tail + _as_browsers_read(live)
        is_script = any(hit.end() > len(tail) for hit in _SCRIPT_LINK.finditer(link))
        tail = link[-20:]
        kind = _first(_ANYWHERE, line) or ("script or data link" if is_script else None)
        if kind := kind or _first(rules, live):
            found[number] = kind
            if (in_body := in_body + 1) >= MAX_CODE_LINES:
                break
    return [{"line": line, "kind": found[line]} for line in sorted(found)[:MAX_CODE_LINES]]


def _header_findings(
    text: str, header: Header, head: list[str], rules: Rules
) -> Iterator[tuple[int, str]]:
    if lone := re.search(r"\r(?!\n)", text):  # Only some parsers end a line there.
        yield line_ends(text, 0, lone.start()) + 1, "control character"
    inner = range(line_ends(text, 0, header.top) + 2, len(head))
    for number, line in enumerate(head, 1):
        # Pelican reads any header line by line, also what YAML takes for the inside of a value.
        name, colon, value = line.partition(":")
        if colon and not line.startswith("    ") and header.format == "YAML":
            name, value = name.strip().lower(), value.strip(" \"'")
            if _ENGINE_FIELD.fullmatch(name) or (name in _PATH_FIELDS and ".." in value):
                yield number, _FIELD_KIND
        if number in inner and line.startswith(("---", "+++")):
            yield number, "unclear end of the header"
    for name, field in header.fields.items():
        if name in _PATH_FIELDS and isinstance(field.value, dict):
            yield field.line, _FIELD_KIND
        for key, value in _leaves(name, field.value):
            if kind := _judge_field(key, value, key == name, rules):
                yield field.line, kind


def _leaves(name: str, value: Value) -> Iterator[tuple[str, str]]:
    """Every text in a value, names too, with the nearest name above it."""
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
    climbs = ".." in re.split(r"[/\\]", unquote(value).strip())
    if (
        _ENGINE_FIELD.fullmatch(name)
        or (climbs and not (_IMAGE_FIELD.search(name) and read.endswith(_IMAGE)))
        or (top_level and name in _OUTPUT_FIELDS and value and not _PAGE.fullmatch(value))
        or (top_level and name == "layout" and not _LAYOUT.fullmatch(value))
        or (top_level and name == "slug" and value.startswith("/") and not _PAGE.fullmatch(value))
    ):
        return _FIELD_KIND
    if _SCRIPT_LINK.search(read) or (name not in _PROSE_FIELDS and re.match(_SCHEME, read)):
        return "script or data link"
    if re.search(r"""(?i)["'\s/]on[a-z]{3,30}\s{0,80}=""", value):  # Themes seldom escape.
        return "raw HTML"
    return _first(_ANYWHERE + rules, " ".join(LINE_END.split(value)))


def _first(rules: Rules, text: str) -> str | None:
    for kind, pattern in rules:
        if pattern.search(text):
            return kind
    return None


def _as_browsers_read(text: str) -> str:
    for _ in range(2 if "&" in text or "%" in text else 0):
        # `unescape` raises on a number with thousands of digits.
        text = unquote(html.unescape(re.sub(r"(?<=&#)0*(\d{1,8})\d*", r"\1", text)))
    return _IGNORED_IN_LINKS.sub("", text).lower()
