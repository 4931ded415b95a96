"""Finds a site's locales, and where a new post goes in each, from how its posts are kept."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from locale import locale_alias
from typing import Final

from fumehood.owner.init.generator import Generator
from fumehood.owner.init.repository import Repository
from fumehood_common.paths import is_within, join

_CODE: Final = re.compile(r"([a-z]{2,3})(?:[-_][A-Za-z]{2,4})?")
# These are language codes, but in a blog they more often name topics. One counts as a language
# only if the site's configuration declares it, or if it lies beside an unambiguous one.
_TOPICS: Final = ("as", "cs", "cv", "id", "it", "ml", "my", "ps", "sh", "so", "ts", "universal")
_MANY_POSTS: Final = 10


def post_patterns(site: Repository, generator: Generator, content: str) -> dict[str, str]:
    layout = _Layout(site, generator, content)
    homes = layout.homes()
    posts = [post for home in homes.values() for post in site.posts_in(home)]
    stem, extension = _usual_name(posts, generator.dated_names)
    if len(homes) != 1:
        return {locale: f"{home}/{stem}{extension}" for locale, home in homes.items()}
    ((first, home),) = homes.items()
    suffixes = Counter(posixpath.splitext(posixpath.splitext(post)[0])[1][1:] for post in posts)
    suffixed = layout.languages(suffix for suffix in suffixes if _CODE.fullmatch(suffix))
    if suffixed and not suffixes[""] and first not in suffixed:
        first = next(iter(suffixed))
    locales = [first, *suffixed, *(layout.declared if generator.locale_suffixes else ())]
    unsuffixed = first if suffixes[first] <= suffixes[""] else None
    return {
        locale: f"{home}/{stem}{'' if locale == unsuffixed else f'.{locale}'}{extension}"
        for locale in locales
    }


class _Layout:
    def __init__(self, site: Repository, generator: Generator, content: str) -> None:
        self._site, self._content, self._sections = site, content, generator.sections
        self.declared: list[str] = []
        configured = {}
        for _, match in site.matches(*generator.locales):
            if _CODE.fullmatch(locale := match["value"]) and _language(locale):
                self.declared.append(locale)
                if directory := site.configured(match.groupdict().get("directory") or "."):
                    configured[locale] = directory
        self._default = [*self.declared, "en"][0]
        self._own_content = configured or self._language_folders(content)

    def languages(self, names: Iterable[str]) -> dict[str, str]:
        """The names that stand for languages, by locale."""
        found = {locale: name for name in sorted(names) if (locale := _language(name))}
        is_sure = any(name in self.declared or name not in _TOPICS for name in found.values())
        return found if is_sure else {}

    def homes(self) -> dict[str, str]:
        """Each locale's directory of posts, the default locale's first."""
        for section in self._sections:
            candidates = self._all_sections() if section == "*" else [section]
            homes = max(map(self._homes_in, candidates), key=self._count, default={})
            if self._count(homes):
                return homes
        # A few files at the top are pages such as `about`; many are the posts.
        if self._content and self._count(loose := self._homes_in("")) >= _MANY_POSTS:
            return loose
        return self._homes_in(self._sections[0])

    def _homes_in(self, section: str) -> dict[str, str]:
        shared = join(self._content, section)
        homes = {locale: join(own, section) for locale, own in self._own_content.items()}
        if not self._count(homes) and (self._site.posts_in(shared) or not homes):
            homes = self._language_folders(shared)
        outside = [
            post
            for post in self._site.posts_in(shared)
            if not any(is_within(post, home) for home in homes.values())
            and posixpath.splitext(post)[0] != f"{shared}/index"
        ]
        if not homes or (outside and shared not in homes.values()):
            homes = {"default" if self._default in homes else self._default: shared} | homes
        ordered = sorted(homes, key=lambda locale: locale != self._default)
        # A policy may not give two locales the same directory, so the first one keeps it.
        first_in = {homes[locale]: locale for locale in reversed(ordered)}
        return {
            locale: homes[locale]
            for locale in ordered
            if first_in[homes[locale]] == locale and self._site.may_name(homes[locale])
        }

    def _all_sections(self) -> list[str]:
        contents = (self._content, *self._own_content.values())
        names = {name for content in contents for name in self._site.directories_in(content)}
        return sorted(name for name in names if join(self._content, name) not in contents)

    def _language_folders(self, directory: str) -> dict[str, str]:
        if directory and not self._site.may_name(directory):
            return {}
        found = self.languages(self._site.directories_in(directory))
        return {locale: join(directory, name) for locale, name in found.items()}

    def _count(self, homes: dict[str, str]) -> int:
        return sum(len(self._site.posts_in(home)) for home in homes.values())


def _language(name: str) -> str | None:
    """The locale that a name such as `tr`, `pt-BR` or `turkish` stands for."""
    if code := _CODE.fullmatch(name):
        is_known = (len(code[1]) == 2 and code[1] in locale_alias) or code[1] in ("fil", "yue")
        return name if is_known else None
    spelled_out = re.match(r"([a-z]{2})_", locale_alias.get(name.lower(), ""))
    return spelled_out[1] if spelled_out and name.isalpha() else None


def _usual_name(posts: list[str], always_dated: bool) -> tuple[str, str]:
    def most_match(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, post)) for post in posts) > len(posts)

    is_dated = always_dated or most_match(r"/\d{4}-\d\d-\d\d-")
    is_bundle = not always_dated and len(posts) > 1 and most_match(r"/index\.[^/]+$")
    extensions = Counter(posixpath.splitext(post)[1].lower() for post in posts)
    extension = max(sorted(extensions), key=extensions.__getitem__, default=".md")
    return "{date}-" * is_dated + "{slug}" + "/index" * is_bundle, extension
