"""Tells a copy from a partial copy, and both from a post on the same topic."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Final, NamedTuple

from fumehood_common.messages.reader import Relation, SimilarPost
from fumehood_guest.blog.catalog import Catalog
from fumehood_guest.blog.post import Post, clip
from fumehood_guest.blog.search.index import Index
from fumehood_guest.blog.search.query import MAX_TERMS, inflected
from fumehood_guest.blog.search.words import RUN, prose_and_code, runs, words

MAX_MATCHES: Final = 10
SURE_COPY: Final = 0.9
COPY: Final = 0.8
OVERLAP: Final = 0.2
RELATED: Final = 0.45
_CANDIDATES: Final = 8
_MIN_SHARED_WORDS: Final = 12
_LONG_PASSAGE: Final = 50
_BOILERPLATE_POSTS: Final = 3
_RELATIONS: Final = ("copy", "overlap", "related")


class _Match(NamedTuple):
    similar: SimilarPost
    strength: tuple[float, ...]


def duplicates(
    index: Index, catalog: Catalog, title: str, body: str, eligible: Callable[[Post], bool]
) -> list[SimilarPost]:
    text = _prose(body)
    hashes = runs(text)
    topics = _topics(index, title)
    on_topic = (catalog.posts[path] for path in sorted(topics, key=lambda p: (-topics[p], p)))
    candidates = {
        post.path: post
        for source, count in ((index.sharing(hashes), _CANDIDATES), (on_topic, MAX_MATCHES))
        for post in islice(filter(eligible, source), count)
    }
    wanted = set(hashes)
    shared = {
        path: wanted.intersection(runs(_prose(catalog.body(path)))) if wanted else set()
        for path in candidates
    }
    holders = Counter(run for held in shared.values() for run in held)
    boilerplate = {run for run, count in holders.items() if count >= _BOILERPLATE_POSTS}
    matches = []
    relation: Relation
    for path, post in candidates.items():
        covered = _passages(hashes, shared[path])
        own = _passages(hashes, shared[path] - boilerplate)
        shared_words, own_words = sum(map(len, covered)), sum(map(len, own))
        share, topic = shared_words / (len(text) or 1), topics.get(path, 0)
        enough = max(_MIN_SHARED_WORDS, OVERLAP * len(text))
        evidence = _text_evidence(text, share, own or covered)
        if share >= SURE_COPY or (share >= COPY and 2 * own_words >= len(text)):
            relation, strength = "copy", (share, topic)
        elif own_words >= enough or any(len(passage) >= _LONG_PASSAGE for passage in own):
            relation, strength = "overlap", (own_words, share)
        elif shared_words >= enough:
            relation, strength = "related", (max(topic, share), own_words)
            evidence = f"{share:.0%} of the text is in this post, partly as wording that recurs."
        elif topic:
            relation, strength = "related", (topic, own_words)
            evidence = _topic_evidence(title, post)
        else:
            continue
        similar = SimilarPost(
            **vars(post.listed()),
            relation=relation,
            shared_share=round(share, 3) if hashes else None,
            evidence=evidence,
        )
        matches.append(_Match(similar, strength))
    return _best_first(matches)


def _best_first(matches: list[_Match]) -> list[SimilarPost]:
    """Leaves out the translations of a better match."""
    matches.sort(key=lambda m: (-_RELATIONS.index(m.similar.relation), m.strength), reverse=True)
    locales: dict[str, str] = {}
    kept = [p for p, _ in matches if locales.setdefault(p.slug, p.locale) == p.locale]
    return kept[:MAX_MATCHES]


def _prose(body: str) -> list[str]:
    prose, code = prose_and_code(body)
    return words(prose) or words(code)


def _passages(hashes: list[int], shared: set[int]) -> list[range]:
    """The stretches of words that the shared runs cover."""
    passages: list[range] = []
    for position in [position for position, run in enumerate(hashes) if run in shared]:
        start = passages.pop().start if passages and position < passages[-1].stop else position
        passages.append(range(start, position + RUN))
    return passages


def _topics(index: Index, title: str) -> dict[str, float]:
    """How much of the title each post has, by path. Rare words weigh more, the body half."""
    terms = [inflected(word) for word in dict.fromkeys(words(title[:1000]))][:MAX_TERMS]
    total = len(index)
    weights = {t: math.log((total + 2) / (min(index.count(t), total) + 1)) for t in terms}
    least = max(weights.values(), default=0) / 8
    weights = {term: weight for term, weight in weights.items() if weight >= least}
    scores: dict[str, float] = defaultdict(float)
    for term, weight in weights.items():
        half = weight / sum(weights.values()) / 2
        for expression in (term, f"{{title tags}} : {term}"):
            for post in index.matching(expression):
                scores[post.path] += half
    # A title of one or two words must match in a post's title or tags, not only in its body.
    enough = RELATED if len(weights) > 2 else 0.51
    return {path: score for path, score in scores.items() if score >= enough}


def _text_evidence(text: list[str], share: float, passages: list[range]) -> str:
    longest = max(passages, key=len, default=range(0))
    quote = clip(" ".join(text[longest.start : longest.stop][:40]), 160)
    return f'{share:.0%} of the text is in this post, such as {len(longest)} words from "{quote}".'


def _topic_evidence(title: str, post: Post) -> str:
    ours, theirs = words(title[:1000]), words(post.title or "")
    if ours == theirs:
        return "It has the same title."
    theirs += words(" ".join(post.tags))
    common = clip(", ".join(dict.fromkeys(word for word in ours if word in theirs)), 160)
    return f"Its title or tags have: {common}." if common else "Its text has the title's words."
