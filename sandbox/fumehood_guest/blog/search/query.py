"""Turns free text into full-text queries, from strict to lenient."""

from itertools import islice
from typing import Final

from fumehood_common.messages.reader import SearchMatch
from fumehood_guest.blog.catalog import Catalog
from fumehood_guest.blog.post import Post
from fumehood_guest.blog.search.index import Index
from fumehood_guest.blog.search.words import snippet, words

MAX_MATCHES: Final = 20
MAX_TERMS: Final = 16


def search(index: Index, catalog: Catalog, query: str, locale: str | None) -> list[SearchMatch]:
    # A term is letters, digits and spaces, so inside quotes nothing in it is query syntax.
    phrases = (" ".join(words(part[:100])) for part in query[:2000].split())
    terms = list(dict.fromkeys(filter(None, phrases)))[:MAX_TERMS]
    if not terms:
        return []
    found: dict[str, Post] = {}

    def add(expression: str) -> None:
        ranked = index.ranked(expression)
        fresh = (p for p in ranked if locale in (None, p.locale) and p.path not in found)
        found.update({post.path: post for post in islice(fresh, MAX_MATCHES - len(found))})

    add(" AND ".join(f'"{term}"' for term in terms))
    if len(found) < MAX_MATCHES:
        add(" AND ".join(map(inflected, terms)))
    if not found:
        add(" OR ".join(inflected(word) for word in " ".join(terms).split()[:MAX_TERMS]))
    stems = [term.split()[0][:length] for term in terms for length in (4, None)]
    return [
        SearchMatch(**vars(post.listed()), snippet=snippet(catalog.body(path), stems))
        for path, post in found.items()
    ]


def inflected(term: str) -> str:
    """A query for the term with any ending. The index's stemmer knows only English."""
    if len(term) < 3 or not term.isalpha():
        return f'"{term}"'
    # A Turkish suffix softens the last consonant: kitap, kitabı.
    softened = term[:-1] + term[-1].translate(str.maketrans("kpt", "gbd"))
    stems = dict.fromkeys((_stem(term), _stem(softened) if len(term) > 4 else term))
    return f'("{term}" OR ' + " OR ".join(f'"{stem}"*' for stem in stems) + ")"


def _stem(word: str) -> str:
    return word[: max(5, len(word) - 3)]
