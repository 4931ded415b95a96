"""Disarms the tags that reach other origins in spite of a content security policy.

Every place where such a tag could start is judged by itself, be it in a comment or a script, so
nothing rests on parsing the page as the browser does.
"""

import re
from collections.abc import Callable
from html import unescape
from typing import Final

_TAG_START: Final = re.compile(r"<(link|meta|iframe|frame)(?=[\s/>])", re.IGNORECASE | re.ASCII)
_SPACE: Final = "[ \t\r\n]"
_ATTRIBUTE: Final = re.compile(
    rf"""{_SPACE}*+([\w:.-]++)(?:=(?:"([^"<]*+)"|'([^'<]*+)'|([^\s"'<>]++)))?""", re.ASCII
)
_PLAIN_TAG: Final = re.compile(rf"(?>(?:{_ATTRIBUTE.pattern})*){_SPACE}*+/?>", re.ASCII)
# The content security policy governs what these load.
_GOVERNED_LINKS: Final = frozenset(
    ("stylesheet", "icon", "shortcut", "preload", "modulepreload", "canonical", "alternate")
)
_DISARMED: Final = {
    # `basefont` does nothing, needs no end tag, and may stand in the head.
    **dict.fromkeys(("link", "meta"), "<basefont data-blocked "),
    # Of two attributes with one name, the element gets the first.
    "iframe": "<iframe srcdoc=Blocked&#32;in&#32;the&#32;preview ",
    "frame": "<frame src=about:blank ",
}
_LOCAL_PATH: Final = re.compile(r"(?!//)[\w./%~-]+(?:[?#].*)?", re.ASCII)
_REFRESH: Final = re.compile(r"""\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]*)""", re.IGNORECASE)

Tag = dict[str, str]


def tags(html: str, name: str) -> list[Tag]:
    found = (_attributes(start) for start in _TAG_START.finditer(html) if start[1].lower() == name)
    return [tag for tag in found if tag]


def refresh_target(tag: Tag) -> str:
    is_refresh = tag.get("http-equiv", "").lower() == "refresh"
    return found[1] if is_refresh and (found := _REFRESH.match(tag.get("content", ""))) else ""


def disarm(html: str, on_blocked: Callable[[str], None]) -> str:
    def judge(start: re.Match[str]) -> str:
        name, tag = start[1].lower(), _attributes(start)
        if tag is not None and _is_harmless(name, tag):
            return start[0]
        if tag and (name != "link" or re.search("pre(connect|fetch|render)", tag.get("rel", ""))):
            on_blocked(tag.get("href") or tag.get("src") or refresh_target(tag))
        return _DISARMED[name]

    return _TAG_START.sub(judge, html)


def _attributes(start: re.Match[str]) -> Tag | None:
    """None unless the tag is written so plainly that every browser reads the same."""
    if not (rest := _PLAIN_TAG.match(start.string, start.end())):
        return None
    found = _ATTRIBUTE.findall(rest[0])
    tag = {name.lower(): unescape("".join(value)) for name, *value in found}
    # Chromium's look-ahead takes the last of two attributes, and its parser the first.
    return tag if len(tag) == len(found) else None


def _is_harmless(name: str, tag: Tag) -> bool:
    if name == "link":
        return _GOVERNED_LINKS.issuperset(tag.get("rel", "").lower().split())
    if name == "meta":
        return "http-equiv" not in tag and tag.get("name", "").lower() != "referrer"
    # A browser may connect to a frame's origin before it asks the policy.
    return "srcdoc" not in tag and bool(_LOCAL_PATH.fullmatch(tag.get("src", "")))
