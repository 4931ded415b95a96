"""Follows the site's files, and reads again only those that changed."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Final

from fumehood_common.refusal import Refusal
from fumehood_common.text import Text, decode
from fumehood_common.tree import Entry
from fumehood_guest.blog.header.flag import Flag
from fumehood_guest.blog.header.parser import body_start
from fumehood_guest.blog.places import EXTENSIONS, Places
from fumehood_guest.blog.post import MAX_PATH, Post, describe
from fumehood_guest.files.site import Site

MAX_POST_BYTES: Final = 2 * 1024 * 1024


class Catalog:
    def __init__(self, site: Site, places: Places, flag: Flag) -> None:
        self._site = site
        self._places = places
        self._flag = flag
        self._stamps: dict[str, tuple[object, ...]] = {}
        self._waiting: dict[str, Post] = {}
        self.stored: dict[str, Post] = {}
        """The posts on disk."""
        self.posts: dict[str, Post] = {}
        """The same, with the caller's waiting drafts laid on top."""
        self.skipped: dict[str, str] = {}
        """Why a path could not be looked at."""

    def refresh(self) -> None:
        stored, stamps = {}, {}
        self.skipped = {}
        for path, _, _, stamp, settled in self._files():
            post = self.stored.get(path)
            if self._stamps.get(path) != stamp:
                post = self._load(path, self._site.tree.read, post)
            if post:
                stored[path] = post
                if settled and post.digest:
                    stamps[path] = stamp
        self.stored, self._stamps = stored, stamps
        drafts = (self._load(p, self._site.read, self._waiting.get(p)) for p in self._site.drafts)
        self._waiting = {post.path: post for post in drafts if post}
        self.posts = stored | {
            path: post if path in stored else post._replace(draft=True)
            for path, post in self._waiting.items()
        }

    def body(self, path: str) -> str:
        """Empty if it cannot be read; the listing names that problem."""
        try:
            text = decode(self._site.read(path, MAX_POST_BYTES)).content
        except Refusal:
            return ""
        return text[body_start(text) :]

    def _load(self, path: str, read: Callable[[str, int], bytes], old: Post | None) -> Post | None:
        if not path.lower().endswith(EXTENSIONS) or not (place := self._places.locate(path)):
            return None
        if len(path) > MAX_PATH:
            self.skipped[path] = f"The path is over {MAX_PATH} characters long."
            return None
        try:
            data = read(path, MAX_POST_BYTES)
        except Refusal as refusal:
            return Post(path, place.slug, place.locale, problem=refusal.message)
        digest = sha256(data).digest()
        if old and old.digest == digest:
            return old
        text = decode(data)
        try:
            post = describe(path, text.content, self._places, self._flag)
        except Exception as error:  # Whatever a parser makes of one post, the others are listed.
            why = f"The header cannot be read ({type(error).__name__})."
            post = Post(path, place.slug, place.locale, problem=why)
        problem = " ".join(filter(None, (_encoding_problem(text), post.problem)))
        return post._replace(digest=digest, problem=problem or None)

    def _files(self) -> Iterator[Entry]:
        for root in self._places.roots:
            entries = self._site.tree.walk(root, unreadable=self.skipped)
            yield from (entry for entry in entries if not entry.is_directory)


def _encoding_problem(text: Text) -> str | None:
    if text.encoding != "utf-8" and not text.problem:
        return f"The file is not UTF-8: its byte order mark says {text.encoding.upper()}."
    if "\0" in text.content:
        return "The file is not UTF-8: it has NUL bytes, as UTF-16 without a byte order mark has."
    return text.problem
