"""Finds a draft's own page in a build's output.

No rule gives a page's address for every generator, so names only suggest where to look. A page
is accepted for what it shows: the draft's title, text and language.
"""

import html
import posixpath
import re
import time
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Final, NamedTuple

from fumehood_common.messages.stager import DraftFile
from fumehood_common.paths import fold
from fumehood_guest.blog.header.flag import USUAL_FLAGS
from fumehood_guest.blog.header.parser import NO_HEADER, body_start, try_parse

MAX_SEARCHED_BYTES: Final = 128 << 20
MAX_PHRASES: Final = 24

# Markup that a generator does not print as written. An unclosed block runs to the end of the
# text, so that it is scanned only once.
_NOT_PROSE: Final = re.compile(
    r"(```|~~~|\$\$).*?(?:\1|\Z)|<!--.*?(?:-->|\Z)|<(script|style).*?(?:</\2|\Z)"
    r"|\{%-? *+(?:comment|if|unless).*?(?:\{%-? *+end\w+|\Z)|\{[^}]*|<[^>]*|\]\([^)]*|&\w+;"
    r"|`[^`\n]*`?|^(?:import |export |\.\. |:|\[[^\]\n]*+\]:|    |\t)[^\n]*",
    re.DOTALL | re.MULTILINE,
)
# Words without punctuation come through Markdown and smart quotes unchanged.
_PHRASE: Final = re.compile(r"[^\W_]+(?: [^\W_]+){0,7}")
_HEADING: Final = re.compile(r"<(?:title|h1)\b[^<>]*+>((?>(?:[^<]++|<(?!/?(?:title|h1)\b))*))")
_HREF: Final = re.compile(r"""href=(?!["']?#)""")
_TAG: Final = re.compile(r"<[^<>]*+>")
_TITLE_SEPARATOR: Final = re.compile(r"(?: [-–—·•»/~]{1,3}|:) |\|")
_REDIRECT: Final = re.compile(r"""http-equiv=["']?refresh""", re.IGNORECASE)
_HTML_LANGUAGE: Final = re.compile(r"""<html\b[^<>]*?\slang=["']?([a-zA-Z]+)""")
_LANGUAGE_FOLDER: Final = re.compile(r"([a-z]{2})(?:-[a-zA-Z]{2,4})?/")
_DAY: Final = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)")
_DAY_IN_ATTRIBUTE: Final = re.compile(r"""=["']?(\d{4})-(\d\d)-(\d\d)""")
_LIST: Final = re.compile(r"(?:^|/)(?:(?:tags?|categor(?:y|ies)|authors?|series)/[^/]+|page/?\d+)$")
_DATE_FIELDS: Final = ("publishdate", "date", "pubdate", "published")


class Output(NamedTuple):
    """A build's output, as the parsers see it."""

    sizes: Mapping[str, int]
    read: Callable[[str], bytes]


class _Match(NamedTuple):
    """How well a page fits the draft. Matches compare field by field, and the greatest wins."""

    titled: bool
    in_language: bool
    share_of_text: float
    same_day: bool
    shared_folders: int
    shortness: int
    page: str


def find_page(
    output: Output, file: DraftFile, sources: Collection[str]
) -> tuple[str | None, str | None]:
    """The draft's page, or else the reason why there is none.

    `sources` are the paths of the site's files. They keep the page of a translation, or of a post
    that the draft copies word for word, from being taken for the draft's.
    """
    draft = _Draft(file, sources)
    for pages, named in _candidates(output, draft):
        if matches := [match for page in pages if (match := draft.match(output, page, named))]:
            return max(matches).page, None
    return None, _why_missing(output, draft)


class _Draft:
    def __init__(self, file: DraftFile, sources: Collection[str]) -> None:
        content, locale = file["content"].replace("\r\n", "\n"), file["locale"].lower()
        self.header = try_parse(content) or NO_HEADER
        header_end = self.header.end or body_start(content)
        self.header_text = content[:header_end]
        self.path, self.slug, self.title = file["path"], file["slug"], file["title"]
        self.sources = sources
        self.title_parts = _title_parts(self.title)
        self.language = re.split("[-_]", locale)[0]
        self.locale_names = {self.language, locale}
        fields = self.header.fields
        dates = (str(fields[name].value) for name in _DATE_FIELDS if name in fields)
        day = _DAY.search(" ".join((*dates, self.path)))
        self.day = day.groups() if day else None
        self.held_back = list(self._reasons_to_hold_back())
        prose = _NOT_PROSE.sub("\n", content[header_end:][:50_000])
        phrases = [phrase for phrase in _PHRASE.findall(prose) if len(phrase) >= 10]
        self.phrases = phrases[:: len(phrases) // MAX_PHRASES + 1]

    def match(self, output: Output, page: str, named: bool) -> _Match | None:
        """A page that is `named` after the draft's slug needs less other evidence."""
        if not named and not self.title:
            return None
        text = output.read(page).decode(errors="replace")
        # A heading that points to another page is an entry in a list of posts.
        headings = [found[1][:2000] for found in islice(_HEADING.finditer(text), 8)]
        unlinked = (heading for heading in headings if named or not _HREF.search(heading))
        titled = any(self.title_parts in _title_parts(heading) for heading in unlinked)
        if not (titled or named) or _REDIRECT.search(text, 0, 2000):
            return None
        text = " ".join(html.unescape(text).split())
        shown = sum(phrase in text for phrase in self.phrases)
        share = shown / len(self.phrases) if self.phrases else 1
        if share < (0.5 if named else 0.8):
            return None
        if not (titled or shown or not headings or self.title in text):
            return None
        language = self._language_of(page, text)
        if language != self.language and self._other_post_has(self.name_in(self.path)):
            return None  # It is the page of a translation.
        days = _DAY.findall(page) or ([] if named else _DAY_IN_ATTRIBUTE.findall(text))
        same_day = any(self._is_near(day) for day in days)
        if self.held_back and self.day and days and not same_day:
            return None
        if not named and self._other_post_has(self.name_in(page)):
            return None
        shared = len(_words(page) & (_words(self.path) | self.locale_names))
        return _Match(titled, language == self.language, share, same_day, shared, -len(page), page)

    def name_in(self, path: str) -> str:
        """A page's or post's name, without the date and language that generators add."""
        stem = posixpath.splitext(path)[0].lower()
        for locale in self.locale_names:
            stem = stem.removesuffix(f".{locale}").removesuffix(f"-{locale}")
        name = stem.removesuffix("/index").rpartition("/")[2]
        return _letters(re.sub(r"^\d{4}-\d\d-\d\d-", "", name))

    def _reasons_to_hold_back(self) -> Iterator[str]:
        if self.day and "-".join(self.day) > time.strftime("%Y-%m-%d", time.gmtime()):
            yield f"its date, {'-'.join(self.day)}, is in the future"
        for key, value in USUAL_FLAGS:
            if self.header.text(key).lower() == value:
                yield f"its header has the draft flag `{key}: {value}`"

    def _language_of(self, page: str, text: str) -> str:
        # The address comes first, because many themes write one `lang` on every page.
        if self.locale_names & _words(page):
            return self.language
        folder = _LANGUAGE_FOLDER.match(page)
        if folder and folder[1] not in _words(f"{self.path} {self.header_text}"):
            return folder[1]
        declared = _HTML_LANGUAGE.search(text, 0, 2000)
        return declared[1].lower() if declared else self.language

    def _is_near(self, day: tuple[str, ...]) -> bool:
        """A time zone can move a post into the next day, or the next month."""
        ours, theirs = (int(y) * 372 + int(m) * 31 + int(d) for y, m, d in (self.day or day, day))
        return abs(ours - theirs) <= 4

    def _other_post_has(self, name: str) -> bool:
        suffix = posixpath.splitext(self.path)[1]
        others = (path for path in self.sources if path.endswith(suffix) and path != self.path)
        return any(self.name_in(re.sub(r"\.\w\w(?=\.\w+$)", "", path)) == name for path in others)


def _candidates(output: Output, draft: _Draft) -> Iterator[tuple[Iterable[str], bool]]:
    """Groups of pages, the likeliest first, and whether they are named after the draft's slug."""

    def may_be_post(page: str) -> bool:
        address = page.removesuffix(".html").removesuffix("/index")
        is_home = address in draft.locale_names or re.fullmatch(r"index\d*", address)
        is_list = _LIST.search(address) and address.split("/")[-2:][0] not in _words(draft.path)
        has_feed = page.endswith("/index.html") and f"{address}/index.xml" in output.sizes
        return not (is_home or is_list or has_feed)

    def named_after(name: str) -> list[str]:
        hint, wanted = max(re.split(r"[^a-z0-9]", name.lower()), key=len), draft.name_in(f"{name}.")
        likely = (page for page in pages if hint in page.lower() and page not in tried)
        found = [page for page in likely if draft.name_in(page) == wanted and may_be_post(page)]
        tried.update(found)
        return found

    pages = [page for page in output.sizes if page.endswith(".html")]
    tried: set[str] = set()
    for key in ("save_as", "url", "permalink", "slug"):
        if address := draft.header.text(key).removesuffix(".html").strip("/"):
            yield named_after(address), True
    yield named_after(draft.slug), True
    yield named_after(draft.title.replace("/", " ")), False
    words = set(re.findall(r"[a-z0-9]{3,}", fold(f"{draft.slug} {draft.title}")[:200]))
    pages.sort(key=lambda page: -sum(word in page for word in words))
    budget, rest = MAX_SEARCHED_BYTES, []
    for page in pages:
        budget -= max(output.sizes[page], 16 << 10)  # Opening a file costs as much as 16 KiB.
        if budget > 0 and page not in tried and may_be_post(page):
            rest.append(page)
    yield rest, False


def _why_missing(output: Output, draft: _Draft) -> str:
    if not any(page.endswith(".html") for page in output.sizes):
        return "The build's output holds no HTML pages."
    causes = list(draft.held_back)
    home = output.read("index.html") if "index.html" in output.sizes else b""
    declared = _HTML_LANGUAGE.search(home[:2000].decode(errors="replace"))
    languages = {page.partition("/")[0].lower() for page in output.sizes}
    is_code = len(draft.language) == 2
    if is_code and declared and not draft.locale_names & {declared[1].lower(), *languages}:
        causes.append(f"the build seems to leave out the locale `{draft.language}`")
    otherwise = f"the generator skipped it, or does not read {posixpath.dirname(draft.path)}/"
    return f"The build made no page for this draft. Likely cause: {'; '.join(causes) or otherwise}."


def _words(path: str) -> set[str]:
    return set(re.findall(r"[\w-]+", path.lower()))


def _letters(text: str) -> str:
    """What is left when case, accents, spaces and punctuation are ignored."""
    plain = text.lower() if text.isascii() else unicodedata.normalize("NFKD", fold(text))
    return re.sub(r"[\W_]+", "", plain)


def _title_parts(title: str) -> str:
    """Gives `|tea|blog|` for "Tea - Blog", so that "Tea" is found there but not in "Tea time"."""
    text = " ".join(html.unescape(_TAG.sub("", html.unescape(title))).split())
    return f"|{'|'.join(_letters(part) for part in _TITLE_SEPARATOR.split(text))}|"
