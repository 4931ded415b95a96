"""Measures how many of a real blog's posts automatic acceptance would write at once.

Each post's body is put under a plain header and saved as a draft on an empty site. Posts with a
template tag or HTML are left out. A CommonMark parser, not Fumehood, says which those are.
The plain header has no tags. A second figure also holds back each post whose own header has a
tag, category, author or series that no older post has.
"""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

from markdown_it import MarkdownIt

from fumehood_common.messages.reader import CheckDraft
from fumehood_common.rules import PathRules
from fumehood_common.text import decode
from fumehood_common.tree import Tree
from fumehood_guest.blog.header.fields import LINE_END
from fumehood_guest.blog.header.parser import NO_HEADER, body_start, try_parse
from fumehood_guest.blog.service import Posts
from fumehood_guest.blog.usage import TAXONOMY_FIELDS, Usage, uses_of
from fumehood_guest.files.site import Site

HEADER = "---\ntitle: A post\ndate: 2026-03-15\n---\n"


def has_template_tag_or_html(body: str) -> bool:
    blocks = MarkdownIt().enable("table").parse(body)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    markup = {token.content.strip() for token in tokens if token.type.startswith("html_")}
    return bool(re.search(r"\{[{%]", body) or markup - {"<!--more-->", "<!-- more -->"})


def with_new_terms(files: list[Path]) -> set[Path]:
    posts = []
    for file in files:
        text = decode(file.read_bytes()).content
        header = try_parse(text) or NO_HEADER
        uses = tuple(use for use in uses_of(header, text) if use.name.lower() in TAXONOMY_FIELDS)
        posts.append((header.text("date") or file.name, file, uses))
    posts.sort()
    found = set()
    for count, (_, file, uses) in enumerate(posts):
        older = Usage(("", uses) for _, _, uses in posts[:count])
        if not all(map(older.has_values, uses)):
            found.add(file)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--lines", action="store_true", help="show where each post is stopped")
    options = parser.parse_args()
    files = sorted(f for f in options.directory.rglob("*") if f.suffix in (".md", ".markdown"))
    causes: Counter[str] = Counter()
    eligible, new_terms, wait_for_terms = 0, with_new_terms(files), 0
    with tempfile.TemporaryDirectory() as empty:
        site = Site(Tree.below(empty, PathRules({"": "benchmark"}, [])))
        posts = Posts(site, {"en": "{slug}.md"}, {"draft": True})
        for file in files:
            text = decode(file.read_bytes()).content
            body = text[body_start(text) :]
            if not body.strip() or has_template_tag_or_html(body):
                continue
            eligible += 1
            checked = posts.check_draft(
                CheckDraft(
                    locale="en", slug="post", content=HEADER + body, path=None, set_flag=True
                )
            )
            wait_for_terms += file in new_terms and not checked.obstacles
            for obstacle in checked.obstacles[:1]:
                causes[obstacle.cause] += 1
                if options.lines:
                    line = LINE_END.split(checked.flagged)[obstacle.line - 1]
                    print(f"{file.name}: {obstacle.cause}: {line[:160]!r}")
    written = eligible - causes.total()
    print(f"{len(files)} posts, {eligible} with no template tag or HTML")
    print(f"{written} written at once ({written / max(eligible, 1):.1%})")
    with_terms = written - wait_for_terms
    print(f"{with_terms} with their own tags and authors ({with_terms / max(eligible, 1):.1%})")
    for cause, count in causes.most_common():
        print(f"{count:>6} wait: {cause}")


if __name__ == "__main__":
    main()
