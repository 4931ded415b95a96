import html
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood_guest.build.output import Output
from fumehood_guest.build.pages import find_page

TEXT = "Leaves open slowly in hot water."


class Pages:
    """An output in memory, which notes what is read."""

    def __init__(self, pages):
        self.pages, self.reads = pages, []
        self.sizes = {path: len(text) for path, text in pages.items()}

    def read(self, path):
        self.reads.append(path)
        return self.pages[path].encode()


def page(title="Green tea", text=TEXT, lang="en"):
    return f'<html lang="{lang}"><title>{title} | Blog</title><h1>{title}</h1><p>{text}</p>'


LIST = f'<html lang="en"><title>Blog</title><h1><a href="/x/">Green tea</a></h1>{TEXT}'
SHOWING_IT = {
    "index.html": page(),
    "index2.html": page(),
    "blog/index.html": LIST,
    "blog/page/2/index.html": page(),
    "tags/tea/index.html": page(),
    "category/green-tea.html": page(),
    "topics/tea/index.html": page(),
    "topics/tea/index.xml": page(),
    "old/tea/index.html": '<meta http-equiv="refresh" content="0; url=/x/">' + page(),
}


def draft_file(path, slug, locale, title, content):
    return {"path": path, "slug": slug, "locale": locale, "title": title, "content": content}


def find(pages, path="posts/tea.md", locale="en", title="Green tea", header="", body=TEXT, **more):
    output = Pages(pages) if isinstance(pages, dict) else pages
    draft = draft_file(path, "tea", locale, title, f"---\n{header}\n---\n{body}")
    return find_page(output, draft, more.get("sources", [path]))


@pytest.mark.parametrize("body", [TEXT, "Hi.", ""])
@pytest.mark.parametrize(
    ("own", "header"),
    [
        ("posts/tea/index.html", ""),
        ("blog/tea.html", ""),
        ("drinks/2026/01/05/tea.html", "date: 2026-01-05"),
        ("2026/03/01/tea.html", "date: 2026-02-28T23:00:00-05:00\ndraft: true"),
        ("blog/2026/01/05/green-tea/index.html", "date: 2026-01-05"),
        ("drafts/green-tea.html", "status: draft"),
        ("posts/sencha/index.html", "slug: sencha"),
        ("a/b.html", 'permalink: "/a/b.html"'),
        ("p/4f2a9c/index.html", "draft: true"),
    ],
)
def test_own_page_is_found_among_pages_that_show_it(own, header, body):
    assert find(SHOWING_IT | {own: page(text=body)}, header=header, body=body) == (own, None)
    assert find(SHOWING_IT, header=header, body=body)[0] is None


@pytest.mark.parametrize("body", [TEXT, ""])
@pytest.mark.parametrize("path", ["posts/{}/tea.md", "posts/tea/index.{}.md"])
@pytest.mark.parametrize(("locale", "other"), [("en", "tr"), ("tr", "en")])
def test_translation_is_never_taken(locale, other, path, body):
    names = {"en": "posts/tea/index.html", "tr": "tr/posts/tea/index.html"}
    pages = {name: page(lang=lang) for lang, name in names.items()}
    sources = [path.format(lang) for lang in names]
    draft = {"path": path.format(locale), "locale": locale, "body": body, "sources": sources}
    assert find(pages, **draft)[0] == names[locale]
    assert find({names[other]: pages[names[other]]}, **draft)[0] is None


def test_theme_that_calls_every_page_english_hides_none():
    assert find({"tr/tea.html": page()}, "posts/tr/tea.md", "tr")[0] == "tr/tea.html"
    assert find({"tea.html": page()}, "posts/tea.md", "tr")[0] == "tea.html"


@pytest.mark.parametrize(
    "other",
    [
        {"posts/green-tea/index.html": page(text="Quite another text, about the harvest.")},
        {"posts/black-tea/index.html": page(title="Black tea")},
        {"posts/more/index.html": page(title="Green tea again")},
        {"posts/original/index.html": page()},
        {"2020/01/01/tea.html": page()},
    ],
)
def test_another_post_is_never_taken(other):
    draft = {"header": "date: 2999-01-01", "sources": ["posts/tea.md", "posts/original.md"]}
    assert find(other, **draft)[0] is None
    assert find(other | {"2999/01/01/tea.html": page()}, **draft)[0] == "2999/01/01/tea.html"


def test_sources_tell_an_exact_copy_from_a_page_named_by_title():
    pages = {"posts/green-tea/index.html": page()}
    assert find(pages, sources=["posts/tea.md"])[0] == "posts/green-tea/index.html"
    assert find(pages, sources=["posts/tea.md", "posts/green-tea.md"])[0] is None


def test_typography_entities_and_turkish_letters():
    shown = page(
        "Işık&rsquo;ın &ldquo;&Ccedil;ayı&rdquo; &ndash; R&amp;D", "G&uuml;zel&nbsp;şeyler"
    )
    draft = {"title": 'Işık\'ın "Çayı" -- R&D', "body": "*Güzel şeyler*"}
    assert find({"isikin-cayi-rd.html": shown}, **draft)[0] == "isikin-cayi-rd.html"


def test_what_the_generator_does_not_print_is_not_looked_for():
    body = (
        f"{TEXT}\n<!-- a note to myself,\nand a second note, and a third note -->\n"
        '{{< figure caption="some long caption" >}}\n```\nprint every line, and then some\n```\n'
        "{% comment %}one more note, another note, a last note{% endcomment %}"
    )
    assert find({"green-tea.html": page()}, body=body)[0] == "green-tea.html"


def test_page_without_a_layout():
    assert find({"tea.html": f"<p>{TEXT}</p>", "copy.html": page()})[0] == "tea.html"
    assert find({"tea.html": ""}, body="")[0] == "tea.html"


@pytest.mark.parametrize(
    "header",
    [
        '+++\nslug = "sencha"\n+++\n',
        '{\n  "slug": "sencha"\n}\n',
        "\ufeff\r\n---\r\nslug: 'sencha'\r\n---\r\n",
        "---\nslug: sencha # not tea\n---\n",
        '+++\nslug = "sencha"\n[params]\nslug = "tea"\n+++\n',
        "Title: Green tea\nSlug: sencha\n\n",
        "Green tea\n#########\n\n:slug: sencha\n\n",
    ],
)
def test_every_header_format_can_name_the_page(header):
    output = Pages({"tea.html": page(), "sencha.html": page()})
    draft = draft_file("tea.md", "tea", "en", "Green tea", header + TEXT)
    assert find_page(output, draft, ["tea.md"])[0] == "sencha.html"


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        ({"header": "date: 2999-01-01"}, "2999-01-01, is in the future"),
        ({"path": "_posts/2999-01-01-tea.md"}, "2999-01-01, is in the future"),
        ({"header": "published: false"}, "published: false"),
        ({"locale": "tr"}, "locale `tr`"),
        ({"header": "draft: false"}, "does not read posts/"),
    ],
)
def test_reason_names_the_likely_cause(draft, cause):
    found, reason = find({"index.html": LIST}, **draft)
    assert found is None
    assert cause in reason


@pytest.mark.parametrize("own", ["posts/tea/index.html", "green-tea.html"])
def test_one_file_is_read_of_50_000(own):
    output = Pages({f"posts/tea-{n}/index.html": "" for n in range(50_000)} | {own: page()})
    assert find(output)[0] == own
    assert output.reads == [own]


@pytest.mark.parametrize("unit", ["<", "<h1>", "<html ", "{", "[", " ", "\n", "a", "&", "](", "`"])
@pytest.mark.timeout(30)
def test_a_hostile_draft_and_page_are_judged(unit):
    flood = unit * (200_000 // len(unit))
    found = find({"tea.html": page() + flood, "b.html": flood}, header=flood, body=f"a{flood}")
    assert "b.html" not in found


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.text(min_size=1), st.text("abcçğıİ ,.'\n"))
def test_any_title_and_prose_is_found(title, body):
    pages = {"index.html": LIST, "tea.html": page(html.escape(title), html.escape(body))}
    assert find(pages, title=title, body=body)[0] == "tea.html"


@pytest.mark.skipif(not shutil.which("hugo"), reason="needs Hugo")
def test_every_post_of_the_example_blog(tmp_path):
    site = shutil.copytree(Path(__file__).parents[3] / "examples/blog", tmp_path / "blog")
    subprocess.run(["hugo", "--quiet"], cwd=site, check=True)
    root = os.open(site, os.O_RDONLY)
    output = Output(root, {"": ["out"]}, 1 << 20)
    posts = list(site.glob("content/posts/*/*.md"))
    assert len(posts) == 7
    sources = [str(post.relative_to(site)) for post in posts]
    for post in posts:
        locale, text = post.parent.name, post.read_text("utf-8")
        title = text.splitlines()[1].removeprefix("title: ")
        draft = draft_file(str(post.relative_to(site)), post.stem, locale, title, text)
        found, _ = find_page(output, draft, sources)
        own = f"{locale}/posts/{post.stem}/index.html".removeprefix("en/")
        assert found == (None if "draft: true" in text else own)
    os.close(root)
