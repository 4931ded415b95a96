import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fumehood_guest.blog.header.parser import parse
from fumehood_guest.blog.marks.code_lines import listed, mark

HEADER = "---\ntitle: A\n---\n"


def marked(text, extension="md"):
    return [found.line for found in listed(mark(text, parse(text), f"a.{extension}").kinds)]


def marked_in_body(body, extension="md"):
    return [line - 3 for line in marked(HEADER + body, extension)]


ORDINARY = """\
# JavaScript: the parts I use

Look at the data: 3 < 4 and 5 > 2, so x <= y... It costs $5. Türkçe de olur.
import duties rose, and we now
export more than before.

A [link](https://example.org/a?b=1&c=2), <https://example.org>, <me@example.org>,
![a picture](../images/a.png "Its title") and a [reference][1].

Use `<div>` or (`Map<K, V>`) with [`{ a: 1 }`](https://example.org).

<!--more-->

[1]: /posts/other/

| a | b |
|---|---|
| `<b>` | 2 |

1. Run it:

   ```sh
   make all
   ```

For example:
```jsx
import React from "react";
export const a = () => <a href="javascript:void(0)">{b}</a>;
```

~~~~
```
.. raw:: html
~~~~
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_ordinary_post_has_none(ending):
    fields = 'title: "JavaScript: a tour"\nlayout: post\nurl: /a/b/\nimage: ../a.png\ntags: [a]'
    assert marked(f"---\n{fields}\n---\n{ORDINARY}".replace("\n", ending)) == []


@pytest.mark.parametrize(
    "body",
    [
        *("{{ site.secret }}", "{% include a %}", "{# a #}", "{{< a >}}", "<%= a %>"),
        *("<script>", "a <img", "</div>", "<!-- a -->", "<?php", "<>", "\\<b>"),
        *("[a](javascript:b)", "[a]( <JaVaScRiPt:b>)", "![a](data:text/html,b)", "<vbscript:b>"),
        *("[a](java&#115;cript:b)", "[a](&#x6A;ava&Tab;script&colon;b)", "[a](javascript\\:b)"),
        *("[a](&#" + "0" * 5000 + "106;avascript:b)", "[a](%6Aavascript:b)", "[a]: javascript:b"),
        *("[a](\njavascript:b)", "> [a]:\n> javascript:b", "[a](java\nscript:b)"),
        *("a\n{: onclick='b'}", "# a {onclick=b}", "{::nomarkdown}", "{process.exit()}"),
        *(".. raw:: html", "- .. include:: a", ":ref:`a`", '--8<-- "a"', "::: os", "/// html | a"),
        *(
            "{!a!}",
            "[a](|tag|a)",
            "[a]({static}/a)",
            "```python exec=on",
            "```{r}",
            "a\u2028b",
            "a\x1b[8m",
        ),
        *("import a from 'b'", "import a", "import {a} from 'b'", "export const a = b()"),
        # Literal code to one parser, and live to another.
        *("```\n{{ a }}", "`{% a %}`", "```\n--8<-- 'a'", "```\n<script>", "    <script>"),
        *("\\`<script>`", "`a\n`<script>`", "`a | <script>`", "` <script> `", "``<script>`"),
        *('[a](b " `") <script>`', "http://a/`<script>`", "- a\n\n  ```\n  <script>"),
    ],
    ids=lambda body: body[:40],
)
def test_code_is_marked_on_its_line(body):
    assert body.count("\n") + 1 in marked_in_body(body)


@pytest.mark.parametrize(
    "before",
    [
        "<div>\n```",
        "- a\n```\n",
        "-|-\n```",
        "> ```\n```",
        "```a b\n```",
        "```\n````",
        "```\n ```",
        "$$\n```\n$$",
        "```mermaid",
        " ```",
    ],
)
def test_a_fence_that_parsers_read_differently_hides_nothing(before):
    assert marked_in_body("```\n<script>\n```\n") == []
    assert before.count("\n") + 2 in marked_in_body(f"{before}\n<script>\n```\n")


@pytest.mark.parametrize(
    ("extension", "body"),
    [
        ("mdx", "import duties rose"),
        ("mdx", "<https://example.org>"),
        ("rst", ".. _a: https://example.org"),
        ("rst", "See javascript:a"),
        ("rst", "Subtitle\n--------\n:save_as: a"),
        ("rst", "```\n.. raw:: html\n```"),
    ],
)
def test_some_text_is_code_only_in_its_own_format(extension, body):
    assert marked_in_body(body) == []
    assert marked_in_body(body, extension)


@pytest.mark.parametrize(
    "field",
    [
        *("templateEngineOverride: njk", "eleventyComputed:\n  a: b", "Save_As: a.html"),
        *('"save\\x5fas": a', "markup: pandoc", "pagination:\n  data: a", "<<: [ ]"),
        *("permalink: ../a", "url: /a/%2e%2e/b", "aliases:\n- /a/\n- ../b", "slug: ../a.png"),
        *("layout: ../a.astro", "layout: /a", "permalink: /sw.js", "permalink: /_redirects"),
        *("url: /", "cover: ../../.env", 'note: "\\x7b\\x7b a }}"', 'note: "\\u003cscript>"'),
        *("link: ' JavaScript:a'", "a:\n- b: <script>", "note: 'a\" onload=\"b'", "# {{ a }}"),
        *("---a: b", "categories: ../a.png", "permalink:\n  build: /sw.js"),
        *("override:permalink: /sw.js", ":published: true", "_status: a", "permalink: /index"),
        *("permalink: /a/index", "url: /INDEX.html", "permalink: /404.html", "slug: index"),
        'note: "a\\u202eb"',
    ],
)
def test_header_fields_that_run_or_reach_out(field):
    assert 3 in marked(f"---\ntitle: A\n{field}\n---\n")


def test_fields_are_judged_in_every_format():
    assert marked('+++\ntitle = "A"\n"url" = "\\u002e./a"\n+++\n') == [3]
    assert marked('{"title": "A",\n"a": {"b": 1},\n"c": "\\u003cb>"}\n') == [3]
    assert marked("Title: A\nSave_as: a\n") == [2]
    assert marked("A\n###\n:save_as: a\n", "rst") == [3]


def test_a_field_that_only_pelican_sees():
    assert marked("---\ntitle: |\n  save_as: a\n---\n") == [3]
    assert marked("Title: A\n \tB\nSave_as: a\n") == [3]


@pytest.mark.parametrize(
    "body",
    [
        "A.\n\n<!--more-->```\n\n```\n<script>\n```",
        "A.\n\nB <!-- more --> ~~~\n\n~~~\n<script>\n~~~",
        "A.\n\n```\n<script>\n<!--more-->\n```",
        "A.\n\n```\n<script>\n<!-- excerpt-end -->\n```",
        "A `<script> <!--more--> b`",
        "A `<script> --- b`",
        "```html\n<script>\n\n</p>\n```",
        "\n\nA line.\n```html\n<script>\n\n</p>\n```",
        "A.\r\n\r\n```html\n<script>\n\n</p>\n```",
        "A.\n\n```\n[a]: <script>\n```",
        "A.\n\n```\n[\n<script>\n]: a\n```",
    ],
)
def test_literal_code_that_an_excerpt_makes_live_is_marked(body):
    assert body[: body.index("<script>")].count("\n") + 1 in marked_in_body(body)


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("A.\n\n<---script>", 3),
        ("A.\n\n<<!--more-->script>", 3),
        ("A.\n\n[a](java---script:b)", 3),
        ("A.\n\n```\n{---{ a }}\n```", 4),
        ("A.\n\n```\n`---``\n<script>\n```", 5),
        ("A `\n\n\n---\n`<script>`", 5),
    ],
)
def test_code_that_forms_when_a_separator_is_taken_out_is_marked(body, line):
    assert marked_in_body(body) == [line]


@pytest.mark.parametrize(
    "body",
    [
        "A.\n\n```html\n<script>\n\n</script>\n```",
        "```html\n<script>\n```\n\nA.",
        "A.<!--more-->\n\n```\n<script>\n```",
        "See [this][1] and `<script>`.",
    ],
)
def test_literal_code_that_no_excerpt_cuts_is_not(body):
    assert marked_in_body(body) == []


ENGLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"


@pytest.mark.parametrize(
    "text",
    [
        *(f"a{chr(code)}b" for code in (0xE0041, 0x202A, 0x202E, 0x2066, 0x200F, 0x61C, 0x200B)),
        *(f"a{chr(code)}b" for code in (0x200C, 0x200D, 0xFE0F, 0xFEFF, 0x3164, 0xE0100)),
        *("\U0001f3f4\U000e0068\U000e0069\U000e007f", f"{ENGLAND}\U000e0041", "☕\ufe0f\ufe0f"),
        "می\u200c\u200c\u200cخواهم",
    ],
    ids=ascii,
)
def test_invisible_characters_are_marked_even_in_a_fence(text):
    assert marked_in_body(f"{text}\n\n```\n{text}\n```") == [1, 4]


@pytest.mark.parametrize(
    "text",
    [
        *("👩\u200d👩\u200d👧", "👩🏽\u200d💻", "🏳\ufe0f\u200d🌈", "❤\ufe0f", "1\ufe0f\u20e3"),
        *(ENGLAND, "می\u200cخواهم", "क्\u200dष", "Donau\xaddampfer"),
    ],
    ids=ascii,
)
def test_those_of_ordinary_writing_are_not(text):
    assert marked(f"\ufeff---\ntitle: {text}\n---\n{text}\n") == []


def test_marks_are_numbered_by_every_line_end():
    assert marked_in_body("a\r\nb\rc\rd\n<script>")[-1] == 5


def test_at_most_two_hundred_lines():
    assert marked_in_body("<b>\n" * 300) == list(range(1, 201))


@pytest.mark.parametrize(
    "unit",
    [
        *(*" `<:[\n", " `a", "](", ".. ", "&#1", "<a", "```a\n", "<a a=", "a\n", "é", "[\n", "!["),
        *("<b>\n", "<x></x>", "{% a %}\n", "::: a\n", "<!--a", "{a", "a\n\n", "\u200c", "]["),
    ],
)
@pytest.mark.timeout(30)
def test_a_huge_draft_is_judged(blog, unit):
    text = HEADER + unit * (128 * 1024 // len(unit))
    assert blog.check(text, set_flag=True)["title"] == "A"
    blog.write("en/old.md", text + "<b>")
    assert blog.check_edit("content/en/old.md", text + "<i>")["title"] == "A"


PIECES = ["\n", "\n\n", "```", "\n```\n", "~~~", "`", " `", " ", "    ", "- ", "> ", "\\", "a"]
PIECES += ["<x>", "<x>", "[a](", ")", '"', "|", "[a]: ", "$$", "1. "]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=3, max_size=12).map("".join))
def test_html_that_commonmark_passes_on_is_always_marked(body):
    assert marked_in_body(body) or "<x>" not in MarkdownIt().enable("table").render(body)
