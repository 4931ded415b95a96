"""The operations on posts. Each looks at the files afresh and returns JSON-ready data."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fumehood_common.paths import fold, nfc
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_guest.blog import automatic, checks, listing
from fumehood_guest.blog.catalog import MAX_POST_BYTES, Catalog
from fumehood_guest.blog.header.flag import is_pelicans, with_flag
from fumehood_guest.blog.header.parser import Header, body_start, parse
from fumehood_guest.blog.marks.code_lines import code_lines, listed, mark
from fumehood_guest.blog.marks.edit_marks import new_marks
from fumehood_guest.blog.places import Places
from fumehood_guest.blog.plain_header import header_obstacles
from fumehood_guest.blog.post import (
    MAX_TITLE,
    Post,
    clip,
    date_of,
    describe,
    language_of,
    printable,
)
from fumehood_guest.blog.usage import Usage
from fumehood_guest.files.site import Site

if TYPE_CHECKING:
    from fumehood_guest.blog.search.index import Index

MAX_SIMILAR = 5
MAX_OBSTACLES = 10


class Posts:
    def __init__(
        self, site: Site, locales: dict[str, str], draft_flag: dict[str, str | bool]
    ) -> None:
        self._site = site
        self._locales = locales
        self._flag = draft_flag
        self._places = Places(locales, has_pages=is_pelicans(draft_flag))
        self._catalog = Catalog(site, self._places, draft_flag)
        self._index: Index | None = None

    def page(
        self, locale: str | None, tag: str | None, draft: bool | None, cursor: str | None
    ) -> dict[str, Any]:
        self._refresh(locale)
        posts = [
            post
            for post in self._catalog.posts.values()
            if locale in (None, post.locale) and draft in (None, post.draft)
        ]
        if tag is not None:
            wanted = fold(tag.strip())
            spellings = {t for t in {t for post in posts for t in post.tags} if fold(t) == wanted}
            posts = [post for post in posts if not spellings.isdisjoint(post.tags)]
        return listing.page(posts, self._catalog.skipped, cursor)

    def check_draft(
        self, locale: str, slug: str, content: str, path: str | None, set_flag: bool
    ) -> dict[str, Any]:
        header = checks.sound_header(content)
        when = date_of(header, locale)
        day = when.isoformat()[:10] if when else None
        self._refresh(locale)
        path = path or self._places.new_path(locale, slug, day or f"{datetime.now(UTC):%F}")
        if not (place := self._places.locate(path, language_of(header))):
            message = f"The slug {slug!r} gives {path}, which generators do not take for a post."
            raise Refusal(ErrorCode.INVALID_ARGUMENTS, message, "Choose another slug.")
        flagged = with_flag(content, header, self._flag) if set_flag else None
        if flagged:
            header = checks.sound_header(flagged)
        stored = self._catalog.stored
        # Under a {date} pattern, an earlier revision may be waiting at another path.
        own = {path} | {
            post.path
            for post in map(self._catalog.posts.get, self._site.drafts.keys() - stored.keys())
            if post and (post.slug, post.locale) == (slug, locale)
        }
        text, draft, usage = flagged or content, Post(path, slug, locale), self._usage()
        review = self._review(text, header, draft, own, usage)
        obstacles = self._obstacles(text, header, draft, own, usage) if set_flag else []
        if place.locale != locale:
            review["warnings"].append(
                f"This will be listed under {place.locale}. Set `lang` to {locale} in the header."
            )
        holders = self._holders(locale, slug, path)
        verdict = {"codeLines": code_lines(text, header, path), "obstacles": obstacles}
        return {"day": day, "flagged": flagged, "holders": holders, **verdict, **review}

    def check_edit(self, path: str, content: str) -> dict[str, Any]:
        self._refresh(None)
        stored = self._catalog.stored
        post = stored.get(path) or next((p for p in stored.values() if nfc(p.path) == path), None)
        if not post:
            hint = "Take the path from get_post_list. Revise a waiting draft with save_blog_draft."
            raise Refusal(ErrorCode.NOT_FOUND, f"{path} is not a post of the site.", hint)
        data = self._site.tree.read(post.path, MAX_POST_BYTES)
        old = _exact_text(data, post.path)
        header = checks.sound_header(content)
        date_of(header, post.locale)
        review = self._review(content, header, post, {post.path}, self._usage())
        marked = mark(content, header, post.path)
        kinds = marked.kinds
        # Under a missing or broken header, the generator may have run nothing of the old text.
        with suppress(Refusal):
            if kinds and (old_header := parse(old)):
                kinds = new_marks(mark(old, old_header, post.path), marked)
        place = {"path": post.path, "locale": post.locale, "slug": post.slug}
        return {
            **place,
            "sha256": hashlib.sha256(data).hexdigest(),
            "codeLines": listed(kinds),
            **review,
        }

    def search(self, query: str, locale: str | None) -> dict[str, Any]:
        from fumehood_guest.blog.search.query import search

        self._refresh(locale)
        matches = search(self._current_index(), self._catalog, query, locale)
        return {"matches": listing.fitting(matches)}

    def duplicates(self, title: str, content: str | None, locale: str | None) -> dict[str, Any]:
        self._refresh(locale)
        matches = self._similar(title, content or "", lambda post: locale in (None, post.locale))
        return {"matches": matches}

    def _similar(
        self, title: str, content: str, eligible: Callable[[Post], bool]
    ) -> list[dict[str, Any]]:
        from fumehood_guest.blog.search.duplicates import duplicates

        index, body = self._current_index(), content[body_start(content) :]
        return listing.fitting(duplicates(index, self._catalog, title, body, eligible))

    def _current_index(self) -> "Index":
        from fumehood_guest.blog.search.index import Index

        if self._index is None:
            self._index = Index(self._catalog)
        self._index.follow()
        return self._index

    def _refresh(self, locale: str | None) -> None:
        if locale is not None and locale not in self._locales:
            raise Refusal(
                ErrorCode.INVALID_ARGUMENTS, f"locale must be one of {', '.join(self._locales)}."
            )
        self._catalog.refresh()

    def _usage(self) -> Usage:
        """Drafts prove nothing: no build has shown them, and an agent may have written them."""
        published = (post for post in self._catalog.stored.values() if not post.draft)
        return Usage((post.format, post.uses) for post in published if post.format)

    def _obstacles(
        self, text: str, header: Header, draft: Post, own: set[str], usage: Usage
    ) -> list[dict[str, Any]]:
        """What keeps a draft from being written at once; the first cause for each line."""
        others = [other for other in self._catalog.posts.values() if other.path not in own]
        found = [
            *header_obstacles(text, header, draft.slug, usage, self._flag),
            *automatic.body_obstacles(mark(text, header, draft.path), draft.path),
            *automatic.place_obstacles(draft, others, self._site.tree),
        ]
        if is_pelicans(self._flag):
            described = describe(draft.path, text, self._places, self._flag)
            line = header.fields["title"].line
            found += automatic.pelican_obstacles(described, others, line)
        causes = sorted(dict(reversed(found)).items())[:MAX_OBSTACLES]
        return [{"line": line, "cause": printable(cause)} for line, cause in causes]

    def _review(
        self, content: str, header: Header, post: Post, own: set[str], usage: Usage
    ) -> dict[str, Any]:
        others = [other for other in self._catalog.posts.values() if other.path not in own]
        neighbours = [other for other in others if other.locale == post.locale]
        checks.refuse_taken_address(header, neighbours, post.addresses)
        warnings = checks.warnings(header, usage, self._flag)
        title = clip(header.text("title"), MAX_TITLE)
        try:
            similar = self._similar(
                title, content, lambda other: other.locale == post.locale and other.path not in own
            )[:MAX_SIMILAR]
        except Refusal as refusal:
            similar = []
            warnings.append(f"Similar posts were not looked for. {refusal.message}")
        return {"title": title, "similar": similar, "warnings": warnings}

    def _holders(self, locale: str, slug: str, path: str) -> list[dict[str, str]]:
        wanted = fold(slug)
        paths = {
            post.path
            for post in self._catalog.stored.values()
            if post.locale == locale
            and (post.slug.lower() if post.slug.isascii() else fold(post.slug)) == wanted
        }
        try:
            paths.add(self._site.tree.entry(path).path)
        except Refusal as refusal:
            if not isinstance(refusal.__cause__, FileNotFoundError):
                raise
        return [{"path": printable(held), "sha256": self._sha256(held)} for held in sorted(paths)]

    def _sha256(self, path: str) -> str:
        digest = hashlib.sha256()
        with self._site.tree.open(path) as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()


def _exact_text(data: bytes, path: str) -> str:
    """An agent was shown a guess at any other bytes, and its edit would write that guess back."""
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        message = (
            f"{printable(path)} cannot be edited: it is not valid UTF-8 "
            f"(byte 0x{data[error.start]:02x} on line {line})."
        )
        hint = "Ask the owner to save the file as UTF-8."
        raise Refusal(ErrorCode.FILE_READ_FAILED, message, hint) from error
