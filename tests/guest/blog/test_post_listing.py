import json
import os
import time

import pytest

from fumehood_common.refusal import Refusal


@pytest.mark.parametrize(
    ("written", "read"),
    [
        *(
            (spelling, "2026-03-15")
            for spelling in (
                *("2026-03-15", '"2026-03-15"', "2026-3-15", "2026/03/15", "20260315"),
                *("15.03.2026", "03/15/2026", "Mar 15 2026", "Sunday, March 15th, 2026"),
                *("15 Mart 2026", "15 MART 2026 Pazar", "15. März 2026", "15 de marzo de 2026"),
                "2026年3月15日",
            )
        ),
        ("2026-03-15 10:30", "2026-03-15T10:30:00"),
        ("2026-03-15T10:30:00Z", "2026-03-15T10:30:00+00:00"),
        ("2026-03-15 10:30:00 +0300", "2026-03-15T10:30:00+03:00"),
        ("Sun, 15 Mar 2026 10:30:00 GMT", "2026-03-15T10:30:00+00:00"),
        ("1 ARALIK 2026 09:05", "2026-12-01T09:05:00"),
        ("04/04/2026", "2026-04-04"),
        ("{created: 2026-03-15}", "2026-03-15"),
        ("git Last Modified", None),
    ],
)
def test_date_spellings(blog, written, read):
    blog.post("en/a.md", date=written)
    assert (blog.listed("date"), blog.page()["problems"]) == ([read], [])


@pytest.mark.parametrize(
    "written",
    ["2026-02-30", "2026-13-01", "03/04/2026", "3.4.2026", "15/03/26", "March 2026", "soon", "[a"],
)
def test_a_post_with_a_bad_date_is_listed_with_a_problem(blog, written):
    blog.post("en/2026-01-01-a.md", date=written)
    assert (blog.listed("date"), blog.listed("title")) == ([None], ["A title"])
    assert [problem["path"] for problem in blog.page()["problems"]] == blog.listed("path")


def test_month_names_follow_the_locale(blog):
    blog.configure({"pl": "content/{slug}.md"})
    blog.post("a.md", date="15 października 2026")
    assert blog.listed("date") == ["2026-10-15"]


def test_newest_first_whatever_the_source_of_the_date(blog):
    blog.post("en/undated.md")
    blog.post("en/2026-03-14-named.markdown")
    blog.post("en/east.md", date="2026-03-15T01:00:00+03:00")
    blog.post("en/astro.mdx", pubDate="Mar 15 2026")
    blog.post("en/2026-03-16-bundle/index.md")
    blog.post("en/theme.MD", published="2026-03-17")
    assert blog.listed() == ["theme", "bundle", "astro", "east", "named", "undated"]


def test_what_is_not_a_post(blog):
    for name in ("_index.md", "_index.tr.md", "README.md", "index.md", "a/cover.png", ".a.md"):
        blog.post(f"en/{name}")
    os.mkfifo(blog.root / "content/en/pipe.md")
    os.symlink(".", blog.root / "content/en/loop")
    blog.write("en/a/index.md", "# From the heading\n")
    assert (blog.listed(), blog.listed("title")) == (["a"], ["From the heading"])


@pytest.mark.parametrize(
    ("english", "turkish", "files"),
    [
        ("{slug}.md", "{slug}.tr.md", ("a.md", "a.tr.md")),
        ("{slug}.md", "{slug}.tr.md", ("2026/a.en.md", "a/index.TR.md")),
        ("{slug}/index.md", "{slug}/index.tr.md", ("a/index.md", "a/index.tr.md")),
        ("{slug}/en.md", "{slug}/tr.md", ("a/en.md", "a/tr.md")),
        ("{slug}.md", "{slug}-tr.md", ("a.md", "a-tr.mdx")),
        ("{date}-{slug}.md", "tr/{date}-{slug}.md", ("2026-01-01-a.md", "tr/2026-01-01-a.md")),
        ("en/{slug}.md", "tr/{slug}.md", ("en/a.md", "tr/a.tr.md")),
    ],
)
def test_each_post_has_one_locale_and_its_own_slug(blog, english, turkish, files):
    blog.configure({"tr": f"content/{turkish}", "en": f"content/{english}"})
    for name in files:
        blog.post(name)
    assert blog.listed() == ["a", "a"]
    assert blog.listed("path", locale="en") == [f"content/{files[0]}"]
    assert blog.listed("path", locale="tr") == [f"content/{files[1]}"]


@pytest.mark.parametrize(
    "field", [{"draft": "True"}, {"Draft": "yes"}, {"published": "false"}, {"Status": "Draft"}]
)
def test_draft_flags(blog, field):
    blog.post("en/hidden.md", **field)
    blog.post("en/shown.md", draft="false", published="true", status="published")
    assert (blog.listed(draft=True), blog.listed(draft=False)) == (["hidden"], ["shown"])


def test_the_policys_own_flag_counts(blog):
    blog.post("en/a.md", visible="false")
    assert blog.listed("draft") == [False]
    blog.configure(flag={"visible": False})
    assert blog.listed("draft") == [True]


def test_the_published_list_says_nothing_of_drafts(blog):
    blog.post("en/secret-date.md", draft="true", date="2026-02-30")
    blog.post("en/secret-yaml.md", draft="true", note="a: b")
    blog.write("en/secret-js.md", "---js\nconst draft = true;\n---\n")
    blog.site.drafts["content/en/secret-waiting.md"] = b"---\n"
    assert len(blog.page()["problems"]) == 4
    assert blog.page(draft=False) == {"posts": [], "total": 0, "nextCursor": None, "problems": []}


def test_waiting_drafts_and_edits(blog):
    blog.post("en/old.md", title="Before")
    blog.site.drafts = {
        f"content/en/{slug}.md": b"---\ntitle: After\n---\n" for slug in ("new", "old")
    }
    assert (blog.listed("title"), blog.listed("draft")) == (["After", "After"], [True, False])
    blog.site.drafts = {}
    assert blog.listed("title") == ["Before"]


def test_tags_match_in_any_letter_case(blog):
    blog.post("tr/a.md", tags="[İstanbul]")
    blog.post("tr/b.md", tags="[Ankara]")
    assert blog.listed(tag="istanbul") == ["a"]


def test_bad_files_hide_no_others(blog, monkeypatch):
    blog.post("en/good.md")
    blog.post("en/locked/inner.md")
    blog.post("en/huge.md", "x" * 3_000_000)
    blog.write("en/legacy.md", "---\ntitle: Café\n---\n".encode("cp1252"))
    blog.write("en/wide.md", "---\ntitle: Çığ\n---\n".encode("utf-16"))
    blog.post(os.fsdecode(b"en/\xff.md"))
    children = blog.site.tree.children

    def refuse_locked(path, *options):  # Permission bits would not stop root.
        if path.endswith("locked"):
            raise Refusal("FILE_READ_FAILED", "Permission denied.") from PermissionError()
        return children(path, *options)

    monkeypatch.setattr(blog.site.tree, "children", refuse_locked)
    page = blog.page()
    assert blog.listed() == ["good", "huge", "legacy", "wide", "?"]
    assert blog.listed("title")[3] == "Çığ"
    named = [problem["path"].removeprefix("content/en/") for problem in page["problems"]]
    assert named == ["huge.md", "legacy.md", "locked", "wide.md"]
    assert json.dumps(page, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    "number", ["0x" + "f" * 4000, "[0o" + "7" * 6000 + "]", "9" * 5000], ids=len
)
def test_an_endless_number_is_a_problem_of_its_post_alone(blog, number):
    content = f'+++\ntitle = "Big"\nweight = {number}\n+++\n'
    blog.write("en/big.md", content)
    blog.post("en/good.md")
    assert blog.listed("title") == ["Big", "A title"]
    message = "Line 3: The TOML header has a number with too many digits. Quote it."
    assert blog.page()["problems"] == [{"path": "content/en/big.md", "message": message}]
    assert blog.check("---\ntitle: New\n---\n")["title"] == "New"
    with pytest.raises(Refusal, match="too many digits"):
        blog.check(content)


def test_a_parser_that_fails_on_one_post_hides_no_other(blog, monkeypatch):
    blog.write("en/odd.md", '+++\ntitle = "Odd"\n+++\n')
    blog.post("en/good.md")
    monkeypatch.setattr("tomllib.loads", lambda *_, **__: 1 / 0)
    assert blog.listed() == ["good", "odd"]
    assert [problem["path"] for problem in blog.page()["problems"]] == ["content/en/odd.md"]


def test_a_field_name_that_is_not_unicode_stops_no_save(blog):
    blog.write("en/odd.md", '{"title": "Odd", "a\\ud800": 1}\n')
    warnings = blog.check('{"title": "New"}\n')["warnings"]
    assert warnings == ["The header lacks what all the site's posts have: a?."]


def test_only_changed_files_are_read_again(blog, monkeypatch):
    blog.post("en/a.md", title="One")
    blog.post("en/b.md")
    time.sleep(0.05)
    blog.page()
    reads, read = [], blog.site.tree.read
    monkeypatch.setattr(blog.site.tree, "read", lambda *call: reads.append(call[0]) or read(*call))
    blog.post("en/a.md", title="Two")
    assert blog.listed("title")[0] == "Two"
    assert reads == ["content/en/a.md"]


def test_an_unsettled_stamp_is_never_trusted(blog, monkeypatch):
    children, settled = blog.site.tree.children, False

    def frozen(path, *options):
        return [entry._replace(stamp=(1,), settled=settled) for entry in children(path, *options)]

    monkeypatch.setattr(blog.site.tree, "children", frozen)
    blog.post("en/a.md", title="One")
    assert blog.listed("title") == ["One"]
    blog.post("en/a.md", title="Two")
    settled = True
    assert blog.listed("title") == ["Two"]


def test_pages_are_bounded_and_survive_edits(blog):
    tags = [f"{number}{'t' * 100}" for number in range(40)]
    for number in range(60):
        blog.post(f"en/{number:02}.md", title="T" * 900, tags=tags, date="never")
    pages = [blog.page()]
    (blog.root / pages[0]["posts"][-1]["path"]).unlink()
    blog.post("en/newer.md", date="2026-01-01")
    while cursor := pages[-1]["nextCursor"]:
        pages.append(blog.page(cursor=cursor))
    assert [post["slug"] for page in pages for post in page["posts"]] == [
        f"{number:02}" for number in range(60)
    ]
    assert max(len(json.dumps(page, ensure_ascii=False)) for page in pages) <= 22_000
    assert "40 more files" in pages[0]["problems"][-1]["message"]


def test_a_page_has_at_most_fifty_posts(blog):
    for number in range(51):
        blog.post(f"en/{number}.md")
    page = blog.page()
    assert (len(page["posts"]), page["total"]) == (50, 51)
    assert blog.listed(cursor=page["nextCursor"]) == ["9"]


@pytest.mark.parametrize("cursor", ["", "nonsense", "ğ", "WzEsMl0="])
def test_a_bad_cursor_is_refused(blog, cursor):
    with pytest.raises(Refusal) as refusal:
        blog.page(cursor=cursor)
    assert refusal.value.code == "INVALID_ARGUMENTS"


def test_a_no_break_space_in_a_fields_name_is_a_named_problem(blog):
    blog.write("en/a.md", "---\ntitle\u00a0: A\n---\n")
    assert blog.page()["problems"][0]["message"].startswith("Line 2: ")
