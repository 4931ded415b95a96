"""Automatic acceptance: finds what keeps a draft from being written to the site at once.

This module judges the body and the file's place, and `plain_header.py` the header.
"""

import re
import unicodedata
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Final

from fumehood_common.paths import fold
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Tree
from fumehood_guest.blog.marks.code_lines import Marked
from fumehood_guest.blog.plain_header import Obstacle
from fumehood_guest.blog.post import MAX_TITLE, Post, printable

# Not reST, in which any mistake stops Pelican's build.
_MARKDOWN: Final = (".md", ".markdown", ".mdx")
# The usual names of Hugo's taxonomies. A draft of that name removes the taxonomy's list page.
_GENERATED_PAGES: Final = ("tags", "categories", "series", "authors")
# Generators parse a hidden draft too, so these can stop a build.
_NOT_PLAIN: Final = {
    "it is nested too deeply": re.compile(
        r"^(?:[ \t]*(?:>|[*+-][ \t]|\d{1,9}[.)][ \t])){12}.*\w|^[ >]{160}|^[ >]*(?:\t[ >]*){30}"
    ),
    "an image must have a full URL, or a path that begins with /": re.compile(
        r"!\[[^\[\]]*\]\((?!\s*(?:https?:)?/)"
    ),
}


def body_obstacles(marked: Marked, path: str) -> Iterator[Obstacle]:
    if not path.lower().endswith(_MARKDOWN):
        yield 1, "only Markdown is written at once"
    for number, kind in marked.kinds.items():
        yield number, f"it may hold code ({kind})"
    for number, live in enumerate(marked.live[marked.header_lines :], marked.header_lines + 1):
        for cause, pattern in _NOT_PLAIN.items():
            if pattern.search(live):
                yield number, cause


def place_obstacles(draft: Post, others: list[Post], tree: Tree) -> Iterator[Obstacle]:
    """A hidden draft can still displace a page: generators assign addresses before hiding."""
    directory, _, name = draft.path.rpartition("/")
    stem = name.partition(".")[0]
    if draft.slug in _GENERATED_PAGES or stem == directory.rpartition("/")[2]:
        yield 1, f"the slug {draft.slug} may take the place of a list of posts"
    for post in others:
        last_parts = (address.rpartition("/")[2] for address in post.addresses)
        if post.locale == draft.locale and draft.slug in last_parts:
            yield 1, f"the slug {draft.slug} may take the page of {printable(post.path)}"
    try:
        neighbours = [entry.path for entry in tree.children(directory)]
    except Refusal as refusal:
        if not isinstance(refusal.__cause__, FileNotFoundError):
            raise
        return
    if draft.path in neighbours:  # An earlier revision has this place already.
        return
    translations = {p.path for p in others if p.slug == draft.slug and p.locale != draft.locale}
    for path in neighbours:
        is_rival = stem == "index" or fold(path.rpartition("/")[2]).partition(".")[0] == stem
        if is_rival and path not in translations:
            yield 1, f"the slug {draft.slug} may take the place of {printable(path)}"


def pelican_obstacles(draft: Post, others: list[Post], line: int) -> Iterator[Obstacle]:
    """Pelican names a draft's page by its slug or title, and fails if two drafts share one."""
    name = _pelican_name(draft)
    if not name or "*" in name or len(name) > MAX_TITLE // 2:
        yield line, f"Pelican may make no file name of this title; add `Slug: {draft.slug}`"
        return
    for post in others:
        theirs = _pelican_name(post) if post.draft else ""
        # A translation's page has its language after the name.
        pairs = ((name, theirs), (name + draft.locale, theirs), (name, theirs + post.locale))
        if theirs and any(fnmatchcase(*pair) for pair in pairs):
            yield line, f"Pelican may give it the page of the draft {printable(post.path)}"


def _pelican_name(post: Post) -> str:
    """The letters and digits of the page's name, with * where Pelican may transliterate."""
    has_slug = post.addresses and any(use.name.lower() == "slug" for use in post.uses)
    source = post.addresses[0] if has_slug else post.title or ""
    letters = unicodedata.normalize("NFKD", source.lower().replace("ı", "i"))
    letters = re.sub(r"&#?\w+;|[^\0-\x7f\u0300-\u036f‘’“”–—«»]", "\0", letters)
    return re.sub("\0+", "*", re.sub(r"[^a-z0-9\0]", "", letters.lower()))
