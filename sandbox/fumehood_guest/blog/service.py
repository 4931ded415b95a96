"""The operations on posts. Each looks at the files afresh."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fumehood_common.messages import reader
from fumehood_common.paths import fold, nfc
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_guest.blog import automatic, checks, listing
from fumehood_guest.blog.catalog import MAX_POST_BYTES, Catalog
from fumehood_guest.blog.header.flag import is_pelicans, with_flag
from fumehood_guest.blog.header.parser import body_start, parse
from fumehood_guest.blog.marks.code_lines import Marked, listed, mark
from fumehood_guest.blog.marks.edit_marks import new_marks
from fumehood_guest.blog.places import Places
from fumehood_guest.blog.plain_header import header_obstacles
from fumehood_guest.blog.post import MAX_TITLE, Post, clip, date_of, describe, printable
from fumehood_guest.blog.usage import Usage
from fumehood_guest.files.site import Site

if TYPE_CHECKING:
    from fumehood_guest.blog.search.index import Index

MAX_SIMILAR = 5
MAX_OBSTACLES = 10


class Posts:
    def __init__(
        self,
        site: Site,
        locales: dict[str, str],
        draft_flag: dict[str, str | bool],
        takes_new_tags: bool = False,
    ) -> None:
        self._takes_new_tags = takes_new_tags
        self._site = site
        self._locales = locales
        self._flag = draft_flag
        self._places = Places(locales, has_pages=is_pelicans(draft_flag))
        self._catalog = Catalog(site, self._places, draft_flag)
        self._index: Index | None = None

    def page(self, request: reader.ListPosts) -> reader.PostList:
        self._refresh(request.locale)
        posts = [
            post
            for post in self._catalog.posts.values()
            if request.locale in (None, post.locale) and request.draft in (None, post.draft)
        ]
        if request.tag is not None:
            wanted = fold(request.tag.strip())
            spellings = {t for t in {t for post in posts for t in post.tags} if fold(t) == wanted}
            posts = [post for post in posts if not spellings.isdisjoint(post.tags)]
        return listing.page(posts, self._catalog.skipped, request.cursor)

    def check_draft(self, request: reader.CheckDraft) -> reader.CheckedDraft:
        locale, slug, content = request.locale, request.slug, request.content
        header = checks.sound_header(content)
        when = date_of(header, locale)
        day = when.isoformat()[:10] if when else None
        self._refresh(locale)
        path = request.path or self._places.new_path(locale, slug, day or f"{datetime.now(UTC):%F}")
        if not (place := self._places.locate(path, header)):
            message = f"The slug {slug!r} gives {path}, which generators do not take for a post."
            raise Refusal(ErrorCode.INVALID_ARGUMENTS, message, "Choose another slug.")
        flagged = with_flag(content, header, self._flag) if request.set_flag else None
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
        marked = mark(text, header, path)
        # The obstacles say how a flagged draft differs from the site's posts, so no warning does.
        assessment = self._assess(text, marked, draft, own, Usage(()) if flagged else usage)
        obstacles = self._obstacles(text, marked, draft, own, usage) if request.set_flag else []
        if place.locale != locale:
            assessment.warnings.append(
                f"This will be listed under {place.locale}. Set `lang` to {locale} in the header."
            )
        holders = self._holders(locale, slug, path)
        return reader.CheckedDraft(
            assessment=assessment, day=day, flagged=flagged, holders=holders, obstacles=obstacles
        )

    def check_edit(self, request: reader.CheckEdit) -> reader.CheckedEdit:
        path, content = request.path, request.content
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
        marked = mark(content, header, post.path)
        # Under a missing or broken header, the generator may have run nothing of the old text.
        with suppress(Refusal):
            if marked.kinds and (old_header := parse(old)):
                added = new_marks(mark(old, old_header, post.path), marked)
                marked = marked._replace(kinds=added)
        assessment = self._assess(content, marked, post, {post.path}, self._usage())
        return reader.CheckedEdit(
            assessment=assessment,
            path=post.path,
            locale=post.locale,
            slug=post.slug,
            sha256=hashlib.sha256(data).hexdigest(),
        )

    def search(self, request: reader.SearchPosts) -> reader.SearchMatches:
        from fumehood_guest.blog.search.query import search

        self._refresh(request.locale)
        matches = search(self._current_index(), self._catalog, request.query, request.locale)
        return reader.SearchMatches(matches=listing.fitting(matches))

    def duplicates(self, request: reader.FindDuplicates) -> reader.SimilarPosts:
        self._refresh(request.locale)
        matches = self._similar(
            request.title, request.content or "", lambda post: request.locale in (None, post.locale)
        )
        return reader.SimilarPosts(matches=matches)

    def _similar(
        self, title: str, content: str, eligible: Callable[[Post], bool]
    ) -> list[reader.SimilarPost]:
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
            message = f"locale must be one of {', '.join(self._locales)}."
            raise Refusal(ErrorCode.INVALID_ARGUMENTS, message)
        self._catalog.refresh()

    def _usage(self) -> Usage:
        """Of published posts only: a draft may never have been built, or be an agent's own."""
        published = (post for post in self._catalog.stored.values() if not post.draft)
        headers = ((post.format, post.uses) for post in published if post.format)
        return Usage(headers, self._takes_new_tags)

    def _obstacles(
        self, text: str, marked: Marked, draft: Post, own: set[str], usage: Usage
    ) -> list[reader.Obstacle]:
        """What keeps a draft from being written at once; the first cause for each line."""
        others = [other for other in self._catalog.posts.values() if other.path not in own]
        found = [
            *header_obstacles(text, marked.header, draft.slug, usage, self._flag),
            *automatic.body_obstacles(marked, draft.path),
            *automatic.place_obstacles(draft, others, self._site.tree),
        ]
        if is_pelicans(self._flag):
            described = describe(draft.path, text, self._places, self._flag)
            line = marked.header.fields["title"].line
            found += automatic.pelican_obstacles(described, others, line)
        causes = sorted(dict(reversed(found)).items())[:MAX_OBSTACLES]
        return [reader.Obstacle(line=line, cause=printable(cause)) for line, cause in causes]

    def _assess(
        self, content: str, marked: Marked, post: Post, own: set[str], usage: Usage
    ) -> reader.Assessment:
        def is_neighbour(other: Post) -> bool:
            return other.locale == post.locale and other.path not in own

        header, marks = marked.header, listed(marked.kinds)
        neighbours = list(filter(is_neighbour, self._catalog.posts.values()))
        checks.refuse_taken_address(header, neighbours, post.addresses)
        warnings = checks.warnings(header, usage, self._flag, post.path)
        title = clip(header.text("title"), MAX_TITLE)
        try:
            similar = self._similar(title, content, is_neighbour)[:MAX_SIMILAR]
        except Refusal as refusal:
            similar = []
            warnings.append(f"Similar posts were not looked for. {refusal.message}")
        return reader.Assessment(title=title, code_lines=marks, similar=similar, warnings=warnings)

    def _holders(self, locale: str, slug: str, path: str) -> list[reader.Holder]:
        wanted, stored = (locale, fold(slug)), self._catalog.stored.values()
        paths = {post.path for post in stored if (post.locale, fold(post.slug)) == wanted}
        try:
            paths.add(self._site.tree.entry(path).path)
        except Refusal as refusal:
            if not isinstance(refusal.__cause__, FileNotFoundError):
                raise
        return list(map(self._holder, sorted(paths)))

    def _holder(self, path: str) -> reader.Holder:
        with self._site.tree.open(path) as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return reader.Holder(path=printable(path), sha256=sha256)


def _exact_text(data: bytes, path: str) -> str:
    """Only UTF-8 can be edited. An agent reads invalid bytes as U+FFFD, and would save that."""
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
