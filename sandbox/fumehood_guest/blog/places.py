"""Which files are posts, and what a path says of a post's slug, locale and day."""

import re
from collections.abc import Mapping
from typing import Final, NamedTuple

from fumehood_common.paths import is_within, nfc
from fumehood_guest.blog.header.parser import NO_HEADER, Header

EXTENSIONS: Final = (".md", ".mdx", ".markdown", ".rst")
_DAY: Final = r"\d{4}-\d\d?-\d\d?"
_DATED: Final = re.compile(rf"({_DAY})(?:[-_ ](.+))?")
_NOT_POSTS: Final = ("", "_index", "readme")


class Place(NamedTuple):
    slug: str
    locale: str
    day: str | None


class _Pattern(NamedTuple):
    locale: str
    directory: str
    affixed: re.Pattern[str] | None
    """Matches the paths below the directory, if the pattern adds text of its own to them."""


class Places:
    def __init__(self, locales: Mapping[str, str], has_pages: bool = False) -> None:
        """Pelican, known by its draft flag, keeps pages in a directory among the posts."""
        self._locales = locales
        self._has_pages = has_pages
        self._by_language = {locale.lower().replace("_", "-"): locale for locale in locales}
        patterns = [_compile(locale, nfc(pattern)) for locale, pattern in locales.items()]
        self._patterns = sorted(patterns, key=lambda pattern: -len(pattern.directory))
        every = {pattern.directory for pattern in patterns}
        self.roots = [d for d in sorted(every) if not any(is_within(d, o) for o in every - {d})]

    def new_path(self, locale: str, slug: str, day: str) -> str:
        return self._locales[locale].replace("{slug}", slug).replace("{date}", day)

    def locate(self, path: str, header: Header = NO_HEADER) -> Place | None:
        """None if the file is not a post. The header may name its language."""
        path = nfc(path)
        around = [pattern for pattern in self._patterns if is_within(path, pattern.directory)]
        if not around or not path.lower().endswith(EXTENSIONS):
            return None
        directory = around[0].directory
        stem = path.removeprefix(directory).lstrip("/").rpartition(".")[0]
        *folders, name = stem.split("/")
        if self._has_pages and folders[:1] == ["pages"]:
            return None
        peers = [pattern for pattern in around if pattern.directory == directory]
        locale, name = self._locale_in_name(peers, stem, name)
        if name.lower() == "index":
            name = folders[-1] if folders else ""
        if name.lower().partition(".")[0] in _NOT_POSTS or "/." in f"/{stem}":
            return None
        day = re.search(r"(?:^|/)(\d{4}[-/]\d\d?[-/]\d\d?)(?![^-_/. ])", stem)
        slug = (dated[2] or name) if (dated := _DATED.fullmatch(name)) else name
        return Place(slug, locale or self._default_locale(directory, header), day and day[1])

    def _locale_in_name(
        self, peers: list[_Pattern], stem: str, name: str
    ) -> tuple[str | None, str]:
        """The locale that the name itself gives, as in `tea.tr`, and the name without it."""
        base, _, suffix = name.rpartition(".")
        if base and (locale := self._by_language.get(suffix.lower().replace("_", "-"))):
            return locale, base
        for pattern in peers:
            if pattern.affixed and (found := pattern.affixed.fullmatch(stem)):
                return pattern.locale, found["slug"]
        return None, name

    def _default_locale(self, directory: str, header: Header) -> str:
        language = header.text("lang") or header.text("language") or header.text("locale")
        language = language.lower().replace("_", "-")
        named = self._by_language.get(language) or self._by_language.get(language.split("-")[0])
        if any(p.locale == named and is_within(p.directory, directory) for p in self._patterns):
            return str(named)
        peers = (pattern for pattern in self._patterns if pattern.directory == directory)
        return min(peers, key=lambda pattern: pattern.affixed is not None).locale


def _compile(locale: str, pattern: str) -> _Pattern:
    directory = pattern.partition("{")[0].rpartition("/")[0]
    stem = pattern.removeprefix(directory).lstrip("/").rpartition(".")[0]
    if not re.sub(r"\{date\}|\{slug\}|/index$", "", stem).strip("-_/"):
        return _Pattern(locale, directory, None)
    regex = re.escape(stem).replace(r"\{date\}", _DAY).replace(r"\{slug\}", "(?P<slug>[^/]+)", 1)
    regex = regex.replace(r"\{slug\}", "(?P=slug)")
    return _Pattern(locale, directory, re.compile(f"(?:.*/)?{regex}", re.IGNORECASE))
