"""The operations on posts. Each looks at the files afresh and returns JSON-ready data."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fumehood_common.code_lines import MAX_CODE_LINES
from fumehood_common.paths import fold, nfc
from fumehood_common.refusal import Refusal
from fumehood_guest.posts import checks, listing
from fumehood_guest.posts.catalog import Catalog
from fumehood_guest.posts.flag import with_flag
from fumehood_guest.posts.header import Header, body_start
from fumehood_guest.posts.places import Places
from fumehood_guest.posts.post import MAX_TITLE, Post, clip, date_of, language_of, printable
from fumehood_guest.site import Site

if TYPE_CHECKING:
    from fumehood_guest.posts.index import Index

MAX_SIMILAR = 5


class Posts:
    def __init__(
        self, site: Site, locales: dict[str, str], draft_flag: dict[str, str | bool]
    ) -> None:
        self._site = site
        self._locales = locales
        self._flag = draft_flag
        self._places = Places(locales, has_pages="status" in map(str.lower, draft_flag))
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
            raise Refusal("INVALID_ARGUMENTS", message, "Choose another slug.")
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
        review = self._review(flagged or content, header, Post(path, slug, locale), own, set_flag)
        if place.locale != locale:
            review["warnings"].append(
                f"This will be listed under {place.locale}. Set `lang` to {locale} in the header."
            )
        holders = self._holders(locale, slug, path)
        return {"day": day, "flagged": flagged, "holders": holders, **review}

    def check_edit(self, path: str, content: str) -> dict[str, Any]:
        self._refresh(None)
        stored = self._catalog.stored
        post = stored.get(path) or next((p for p in stored.values() if nfc(p.path) == path), None)
        if not post:
            hint = "Take the path from get_post_list. Revise a waiting draft with save_blog_draft."
            raise Refusal("NOT_FOUND", f"{path} is not a post of the site.", hint)
        header = checks.sound_header(content)
        date_of(header, post.locale)
        review = self._review(content, header, post, {post.path}, relies_on_flag=False)
        place = {"path": post.path, "locale": post.locale, "slug": post.slug}
        return {**place, "sha256": self._sha256(post.path), **review}

    def search(self, query: str, locale: str | None) -> dict[str, Any]:
        from fumehood_guest.posts.search import search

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
        from fumehood_guest.posts.duplicates import duplicates

        index, body = self._current_index(), content[body_start(content) :]
        return listing.fitting(duplicates(index, self._catalog, title, body, eligible))

    def _current_index(self) -> "Index":
        from fumehood_guest.posts.index import Index

        if self._index is None:
            self._index = Index(self._catalog)
        self._index.follow()
        return self._index

    def _refresh(self, locale: str | None) -> None:
        if locale is not None and locale not in self._locales:
            raise Refusal("INVALID_ARGUMENTS", f"locale must be one of {', '.join(self._locales)}.")
        self._catalog.refresh()

    def _review(
        self, content: str, header: Header, post: Post, own: set[str], relies_on_flag: bool
    ) -> dict[str, Any]:
        from fumehood_guest.posts.code_lines import code_lines

        others = [other for other in self._catalog.posts.values() if other.path not in own]
        neighbours = [other for other in others if other.locale == post.locale]
        checks.refuse_taken_address(header, neighbours, post.addresses)
        stored = list(self._catalog.stored.values())
        code = code_lines(content, header, post.path)
        # All seven generators read YAML. A flag in a header that is ignored hides nothing.
        if relies_on_flag and header.format != "YAML" and checks.is_foreign(header, stored):
            rest = [line for line in code if line["line"] > 1][: MAX_CODE_LINES - 1]
            code = [{"line": 1, "kind": "header format that may not hide the post"}, *rest]
        flag_names = {name.lower() for name in self._flag} | {"draft"}
        warnings = checks.warnings(header, stored, flag_names)
        title = clip(header.text("title"), MAX_TITLE)
        try:
            similar = self._similar(
                title, content, lambda other: other.locale == post.locale and other.path not in own
            )[:MAX_SIMILAR]
        except Refusal as refusal:
            similar = []
            warnings.append(f"Similar posts were not looked for. {refusal.message}")
        return {"title": title, "codeLines": code, "similar": similar, "warnings": warnings}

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
