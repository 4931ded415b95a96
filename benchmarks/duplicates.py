"""Measures how well copies are found in a real directory of posts.

A fifth of the posts are held out, and the rest form the site. Every query gets a title that
says nothing, so only its text can find the source.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from fumehood_common.messages.reader import FindDuplicates, ListPosts
from fumehood_common.rules import PathRules
from fumehood_common.text import decode
from fumehood_common.tree import Tree
from fumehood_guest.blog.header.parser import body_start
from fumehood_guest.blog.service import Posts
from fumehood_guest.files.site import Site

MIN_WORDS = 100
TITLE = "Untitled"


def open_site(directory: Path) -> Posts:
    rules = PathRules({"": "benchmark"}, [])
    return Posts(Site(Tree.below(str(directory), rules)), {"en": "{slug}.md"}, {})


def read_bodies(directory: Path) -> dict[str, str]:
    posts, bodies, cursor = open_site(directory), {}, None
    while True:
        page = posts.page(ListPosts(locale=None, tag=None, draft=None, cursor=cursor))
        for post in page.posts:
            text = decode((directory / post.path).read_bytes()).content
            bodies[post.path] = text[body_start(text) :]
        if not (cursor := page.next_cursor):
            return {path: body for path, body in bodies.items() if len(body.split()) >= MIN_WORDS}


def lightly_edited(body: str, other: str, chance: random.Random) -> str:
    """One word in twenty is dropped, replaced or followed by a new one."""
    spare, edited = other.split(), []
    for word in body.split(" "):
        if "\n" in word or chance.random() >= 0.05:
            edited.append(word)
        else:
            edited += chance.choice([[], [chance.choice(spare)], [word, chance.choice(spare)]])
    return " ".join(edited)


def half_copied(body: str, other: str, chance: random.Random) -> str:
    """Half of the post, from a random place, then as much text from a held-out post."""
    half = len(body) // 2
    start = chance.randrange(half)
    # An excerpt that begins inside a code block keeps that block's fence.
    fence = "```\n" * (body.count("```", 0, start) % 2)
    excerpt = fence + body[start : start + half]
    return excerpt + "\n```" * (excerpt.count("```") % 2) + "\n\n" + other[:half]


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=200, help="of each kind of copy")
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    bodies = read_bodies(arguments.directory)
    if len(bodies) < 10:
        parser.error(f"the directory needs at least 10 posts of {MIN_WORDS} words or more")
    paths = chance.sample(sorted(bodies), len(bodies))
    held_out, kept = paths[: len(paths) // 5], paths[len(paths) // 5 :]
    for path in kept:
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(arguments.directory / path, scratch / path)
    posts = open_site(scratch)
    print(f"{len(kept)} posts in the site, {len(held_out)} held out")
    times = []

    def best(text: str) -> dict[str, str]:
        started = time.perf_counter()
        matches = posts.duplicates(FindDuplicates(title=TITLE, content=text, locale=None)).matches
        times.append(time.perf_counter() - started)
        return matches[0].to_json() if matches else {"path": "", "relation": "nothing"}

    sources = kept[: arguments.queries]
    for change in (lightly_edited, half_copied):
        found = [best(change(bodies[p], bodies[chance.choice(held_out)], chance)) for p in sources]
        first = sum(match["path"] == path for match, path in zip(found, sources, strict=True))
        relations = dict(Counter(match["relation"] for match in found))
        print(f"{change.__name__}: source first in {first} of {len(sources)}; {relations}")
    relations = Counter(best(bodies[path])["relation"] for path in held_out)
    print(f"held_out: {relations['copy']} of {len(held_out)} called a copy; {dict(relations)}")
    print(f"median call: {statistics.median(times) * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
