from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fumehood_guest.blog.header.parser import parse
from fumehood_guest.blog.marks.code_lines import mark
from fumehood_guest.blog.marks.edit_marks import new_marks

HEADER = "---\ntitle: A\n---\n"
OLD_CODE = """\
Some <b>bold</b> text.

{{< figure src="a.png" >}}

{% highlight js %}
go();
{% endhighlight %}

<script>
run();
</script>

```mermaid
a --> b
```

:::note
Careful.
:::

    <i>indented</i>

A tpyo.
"""


def marked(blog, old, new):
    blog.write("en/old.md", old)
    return [found["line"] for found in blog.check_edit("content/en/old.md", new)["codeLines"]]


def marked_in_body(blog, old, new):
    return [line - 3 for line in marked(blog, HEADER + old, HEADER + new)]


def test_a_typo_fix_below_old_code_is_not_marked(blog):
    old = HEADER + "<b>Bold</b>\n\nA tpyo.\n"
    assert marked(blog, old, old.replace("tpyo", "typo")) == []
    assert marked(blog, old, old.replace("tpyo", "<i>typo</i>")) == [6]


@pytest.mark.parametrize(
    "change",
    [
        ("tpyo", "typo"),
        ("title: A", "title: B\ntags: [tea]"),
        ("A tpyo.", "One paragraph.\n\nAnd another."),
        ("\n", "\r\n"),
    ],
)
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_code_that_an_edit_leaves_alone_is_not_marked(blog, change, bom):
    old = HEADER + OLD_CODE
    assert marked(blog, bom + old, old.replace(*change)) == []


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("<b>a</b>\n\nb\n", "<i>c</i>\n\n<b>a</b>\n\nb\n", [1]),
        ("a\n\nb\n\n<hr>\n", "a\n\n<hr>\n\nb\n\n<hr>\n", [3]),
        ("<script>\na();\n</script>", "<script>\na();\nb();\n</script>", [1, 3, 4]),
        ("<script>\n/*\na();\n</script>", "<script>\na();\n</script>", [1, 3]),
        ("<img\n src=a>", "<img\n onerror=b\n src=a>", [1, 2]),
        ("{{ a\n}}", "{{ a\n| b\n}}", [1, 2]),
        ("```mermaid\na\n```\nb", "```mermaid\nc\n```\nd", [1, 2]),
    ],
)
def test_added_code_is_marked_and_so_is_the_construct_that_it_joins(blog, old, new, lines):
    assert marked_in_body(blog, old, new) == lines


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("```\n", "\n```"),
        ("<!--\n", "\n-->"),
        ("<!--\n\n", "\n\n-->"),
        ("{% comment %}\n\n", "\n\n{% endcomment %}"),
        ("{{< hide >}}\n\n", "\n\n{{< /hide >}}"),
        ("<textarea>\n\n", "\n\n</textarea>"),
        ('<a title="\n', '\n">'),
        ("a `\nb ", "\n`"),
        ("![\na ", "\n](/b)"),
        ("> a\n```\n", "\n```"),
    ],
)
def test_old_text_that_an_edit_uncovers_is_marked(blog, before, after):
    line = before.rpartition("\n")[2] + "<script>a()</script>"
    old = f"{before}<script>a()</script>{after}"
    assert marked_in_body(blog, old, line) == [1]
    assert marked_in_body(blog, f"{old}\n\nA tpyo.", f"{old}\n\nA typo.") == []


def test_what_else_makes_old_text_live(blog):
    assert marked_in_body(blog, "a\n\n    <script>", "a\n    <script>") == [2]
    assert marked_in_body(blog, "<p>\n<a b='\n<script>", "<a b='\n<script>") == [1, 2]
    definition = "\n\n[b]: javascript:c"
    assert marked_in_body(blog, f"[a]{definition}", f"[b]{definition}") == [3]
    assert marked(blog, "---\ntitle: A\nrender_with_liquid: no\n---\n{{ a }}", HEADER + "{{ a }}")
    assert marked(blog, "{{ a }}", HEADER + "{{ a }}") == [4]


SENTENCE = "Update: this is fixed (in 2.1), see [the notes](https://a.test/n)."


@pytest.mark.parametrize(
    "old",
    [
        *(
            OLD_CODE,
            "    <i>a</i>\n",
            "- `a` <br>\n\n",
            ".. code-block:: python\n\n    a = {}\n\nb\n",
        ),
        "See [a][b]: `GET /v2/<name>`.\n\n- a\n",
    ],
)
def test_an_appended_sentence_marks_nothing(blog, old):
    assert marked_in_body(blog, old, f"{old}\n{SENTENCE}\n") == []


@pytest.mark.parametrize("tag", ["<script>", "<STYLE>", "<svg>", "<my-widget>", "<a b='"])
def test_a_sentence_below_unclosed_code_is_marked(blog, tag):
    assert marked_in_body(blog, f"{tag}\n", f"{tag}\n\n{SENTENCE}\n") == [1, 3]


def test_an_appended_reference_may_bring_an_old_footnote_to_life(blog):
    old = "[^1]: <script>a()</script>\n"
    assert marked_in_body(blog, old, f"{old}\nSee[^1].\n") == [1]


def test_rests_double_colon_is_no_link():
    for line, kinds in (("In your settings file::", 0), ("See file::a", 1), ("See file:/a", 1)):
        assert len(mark(HEADER + line, parse(HEADER), "a.rst").kinds) == kinds


def test_a_marked_field_is_judged_by_its_whole_value(blog):
    old = "---\ntitle: A\neleventyComputed:\n  a: b\n---\nA tpyo.\n"
    assert marked(blog, old, old.replace("tpyo", "typo")) == []
    assert marked(blog, old, old.replace("a: b", "a: c")) == [3, 4]


def test_old_code_does_not_use_up_the_limit_on_marks(blog):
    assert marked_in_body(blog, "<br>\n" * 300, "<br>\n" * 300 + "<hr>") == [301]


LINES = ["", "", "a", "```", "~~~", "`", "a `", "- a", "> a", "<div>", "<!--", "-->", "![", "](/b)"]
LINES += ["<x></x>", "    <x></x>", "a <x></x>", "  ```", "[a]: /b '", "'", "<pre>", "</pre>"]
LINES += [SENTENCE, "a <y>"]


def is_live(body):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(MarkdownIt().render(body))
    return "x" in tags


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(LINES), min_size=2, max_size=7), st.data())
def test_an_edit_that_makes_an_element_live_in_commonmark_is_marked(lines, data):
    at = data.draw(st.integers(0, len(lines) - 1))
    bodies = ["\n".join(lines), "\n".join(lines[:at] + lines[at + 1 :])]
    hidden, shown = sorted(bodies, key=is_live)
    if is_live(shown) and not is_live(hidden):
        old, new = (mark(HEADER + body, parse(HEADER), "a.md") for body in (hidden, shown))
        assert new_marks(old, new)
