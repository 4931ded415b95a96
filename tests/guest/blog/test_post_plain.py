"""Which drafts automatic acceptance writes at once."""

import pytest

HUGO, JEKYLL, PELICAN = {"draft": True}, {"published": False}, {"Status": "draft"}


def draft(*fields, body="Text."):
    return "\n".join(["---", "title: New", *fields, "---", body, ""])


def obstacles(blog, content, slug="new"):
    """By line of the flagged text, in which a draft's first field after the title is line 4."""
    found = blog.check(content, slug, set_flag=True)["obstacles"]
    return {obstacle["line"]: obstacle["cause"] for obstacle in found}


@pytest.mark.parametrize("flag", [HUGO, JEKYLL])
@pytest.mark.parametrize("save", [str, "\ufeff{}".format, lambda text: text.replace("\n", "\r\n")])
def test_plain_prose_under_a_plain_header_is_written(blog, flag, save):
    blog.configure(flag=flag)
    blog.post("en/a.md", layout="post", tags="[green tea, 'C#', tea]", categories="[10 cups, a b]")
    blog.post("en/b.md")
    fields = (
        *("date: 2026-03-15T09:30:00+03:00", 'description: "Çay: \\"10\\" cups"', "slug: new"),
        *("tags: [tea, 'C#', green tea]", "categories:\n  - a b\n  - 10 cups", "layout: post"),
        *("summary: It's at http://a.test/#b", "draft: false"),
    )
    body = "# Tea\n\n![a](/a.png) [b](../b/) `<b>`\n\n<!--more-->\n\n```c\nf() { a<b; }\n```"
    assert obstacles(blog, save(draft(*fields, body=body))) == {}


@pytest.mark.parametrize(
    "field",
    [
        *(":published: true", "_status: published", "override:draft: false", "published: true"),
        *("date: 15 Mart 2026", "date: 2026-3-5", "date: 2026-03-15 09:30", "lastmod: 2026-02-30"),
        *("date: 0001-01-01", "expiryDate: soon", "weight: 1", "url: /about/", "aliases: [/a/]"),
        *("layout: nope", "lang: de", "slug: other", "description: [a]", "description: 12"),
        *("description: no", "description: 1e3", "description: :a", "description:", "tags: [1]"),
        *("tags: [[a]]", "tags: ['?']", "tags: [a, no]", "summary: &a b", "summary: !!str a"),
        *("summary: >\n  a", 'summary: "\\x41"', "summary: a #b", "# a", "'summary': a"),
        *("summary: .inf", "summary: .NaN", "summary: .5", "summary: .e+3", "summary:\n  a: b"),
    ],
)
def test_any_other_field_waits_with_its_line(blog, field):
    blog.post("en/a.md")
    assert min(obstacles(blog, draft(field))) == 4


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        (JEKYLL, "---yaml\ntitle: New\n---\n"),
        (JEKYLL, "---\ntitle: New\n...\n"),
        (JEKYLL, "+++\ntitle = 'New'\n+++\n"),
        (HUGO, "---toml\ntitle = 'New'\n---\n"),
        (HUGO, '{"title": "New"}\n'),
        (HUGO, "Title: New\n\n"),
        (PELICAN, "+++\ntitle = 'New'\n+++\n"),
        (PELICAN, "Title: New\n_status: published\n\n"),
        (PELICAN, "Title: New\nText at once.\n"),
        (PELICAN, "---\ntags:\n- a\ntitle: New\n---\n"),
        (PELICAN, "---\ntitle: New\ndate: '2026-03-15'\n---\n"),
    ],
)
def test_a_header_that_the_generator_may_misread_waits(blog, flag, content):
    blog.configure(flag=flag)
    blog.write("en/a.md", "+++\ntitle = 'A'\n+++\n")
    assert obstacles(blog, content)
    assert obstacles(blog, draft()) == {}


def test_toml_is_trusted_where_most_posts_have_it(blog):
    content = "+++\ntitle = 'New'\ndate = 2026-03-15T09:30:00Z\ntags = ['a']\n+++\n"
    blog.post("en/a.md")
    blog.write("en/b.md", content)
    assert "may ignore a TOML header" in obstacles(blog, content)[1]
    blog.write("en/c.md", content)
    assert obstacles(blog, content) == {}


def test_a_draft_has_the_fields_of_all_posts_with_values_of_their_kind(blog):
    blog.post("en/a.md", pubDate="2026-01-01", cover="a.png", issue=1)
    blog.post("en/b.md", pubDate="2026-01-02", cover="b.png", issue=2)
    date, cover, issue = "pubDate: 2026-03-15", "cover: b.png", "issue: 3"
    assert obstacles(blog, draft(date, cover, issue)) == {}
    assert obstacles(blog, draft(date, issue))[1].endswith("posts have: cover")
    assert "no published post has" in obstacles(blog, draft(date, "cover: c.png", issue))[5]
    for other in ("pubDate: '2026-03-15'", "pubdate: 2026-03-15"):
        assert "`pubDate`, with a date" in obstacles(blog, draft(other, cover, issue))[4]


@pytest.mark.parametrize("flag", [HUGO, JEKYLL, PELICAN])
@pytest.mark.parametrize(
    "name", ["tags", "categories", "category", "keywords", "author", "authors", "series"]
)
def test_each_term_must_be_exactly_a_published_posts(blog, flag, name):
    blog.configure(flag=flag)
    blog.write("en/a.md", draft(f"{name}: second tag"))
    blog.write("en/b.md", draft(f"{name}: [tea, 'a,b']"))
    blog.write("en/c.md", draft(f"{name}: [hidden]", "draft: true", "slug: c"))
    for value in ("tea", "[second tag]", "[tea, second tag]", "['a,b']", "[]"):
        assert obstacles(blog, draft(f"{name}: {value}")) == {}
    for value in ("new", "Second Tag", "second-tag", "日本語", "[tea, new]", "[hidden]", "a,b"):
        assert "no published post has" in obstacles(blog, draft(f"{name}: {value}"))[4]


def test_a_new_tag_is_written_under_pelicans_own_header(blog):
    blog.configure(flag=PELICAN)
    assert obstacles(blog, "Title: New\nTags: a, b\nCategory: c\nAuthor: d\n\n") == {}


@pytest.mark.parametrize(
    "template",
    [
        draft("author:\n  name: NAME\n  tag: oci"),
        draft("authors:\n  - name: NAME\n    tag: oci"),
        draft("cover:\n  alt: NAME"),
        "+++\ntitle = 'New'\n[author]\nname = 'NAME'\n+++\n",
    ],
)
def test_a_table_is_written_if_a_published_post_has_it(blog, template):
    blog.write("en/a.md", template.replace("NAME", "Open Container Initiative"))
    assert obstacles(blog, template.replace("NAME", "Open Container Initiative")) == {}
    assert "no published post has" in obstacles(blog, template.replace("NAME", "Other"))[4]


@pytest.mark.parametrize(
    "title", [".NET and C# tips", "¿Qué pasa?", "“Done” is better", "🎉 We shipped", "(Not) $5"]
)
def test_a_title_that_is_text_to_every_parser_needs_no_quotes(blog, title):
    assert obstacles(blog, draft().replace("New", title)) == {}


def test_a_lacking_field_is_named_once(blog):
    blog.post("en/a.md", cover="a.png")
    assert str(blog.check(draft(), set_flag=True)).count("lacks") == 1


@pytest.mark.parametrize(("extension", "is_warned"), [("md", False), ("rst", True)])
def test_pelican_reads_its_own_header_in_markdown(blog, extension, is_warned):
    blog.configure({"en": f"content/{{slug}}.{extension}"}, PELICAN)
    blog.post("a.md")
    assert ("may ignore it" in str(blog.check("Title: New\n\n"))) == is_warned


def test_a_hidden_post_vouches_for_nothing(blog):
    blog.post("en/a.md", layout="odd", draft="true")
    assert obstacles(blog, draft("layout: odd"))
    blog.post("en/a.md", layout="odd")
    assert obstacles(blog, draft("layout: odd")) == {}


@pytest.mark.parametrize(
    "body", ["<b>", "{{ a }}", "a\u202eb", "![a](a.png)", "[a](|tag|b)", "- " * 40 + "a"]
)
def test_any_other_body_waits_with_its_line(blog, body):
    assert list(obstacles(blog, draft(body=f"Text.\n\n{body}"))) == [7]


def test_rest_waits(blog):
    blog.configure({"en": "content/{slug}.rst"}, PELICAN)
    assert obstacles(blog, "Title: New\n\nText.\n") == {1: "only Markdown is written at once"}


@pytest.mark.parametrize("pattern", ["content/en/{slug}.md", "content/en/{slug}/index.md"])
def test_a_slug_that_may_take_another_page_waits(blog, pattern):
    blog.configure({"en": pattern})
    blog.post("en/old.md", slug="tea")
    blog.post("en/travel/rome/index.md")
    for slug in ("tea", "travel", "tags"):
        assert "may take" in obstacles(blog, draft(), slug)[1]
    assert obstacles(blog, draft(), "coffee") == {}


def test_a_file_of_another_type_holds_its_name_and_a_translation_does_not(blog):
    blog.configure({"en": "content/{slug}.md", "tr": "content/{slug}.tr.md"})
    blog.write("page.html", "A page.")
    blog.post("new.tr.md")
    assert "content/page.html" in obstacles(blog, draft(), "page")[1]
    assert obstacles(blog, draft()) == {}


def test_two_pelican_drafts_cannot_share_a_page(blog):
    blog.configure(flag=PELICAN)
    blog.write("en/a.md", "Title: Çay, hot!\nStatus: draft\n\n")
    assert "content/en/a.md" in obstacles(blog, "Title: cay hot\n\n")[2]
    assert "add `Slug: new`" in obstacles(blog, "Title: Чай\n\n")[2]
    assert obstacles(blog, "Title: cay hot\nSlug: new\nDate: 2026-03-15 09:30\n\n") == {}
    assert obstacles(blog, "Title: cay hot\n\n", slug="a") == {}


@pytest.mark.parametrize("unit", ["a ", "a, ", "'a', ", " ", "a:", "''"])
@pytest.mark.timeout(30)
def test_a_huge_field_is_judged(blog, unit):
    assert obstacles(blog, draft(f"tags: [a{unit * 9000}b] #"))
