from hashlib import sha256

import pytest

from fumehood_common.refusal import Refusal


def draft(*fields):
    return "\n".join(["---", "title: New", *fields, "---", "Text.\n"])


def test_a_sound_draft(blog):
    assert blog.check(draft("date: 2026-03-15T23:30:00-05:00")) == {
        "day": "2026-03-15",
        "title": "New",
        "flagged": None,
        "codeLines": [],
        "obstacles": [],
        "holders": [],
        "similar": [],
        "warnings": [],
    }


def test_holders_are_the_files_on_disk_in_that_locale(blog):
    files = [blog.post("en/2020-01-01-New.md"), blog.post("en/new/index.md", "x" * 3_000_000)]
    blog.post("tr/new.md")
    blog.site.drafts = {"content/en/new.md": b"", "content/en/2020-01-01-New.md": b"An edit."}
    assert blog.check(draft())["holders"] == [
        {"path": str(file.relative_to(blog.root)), "sha256": sha256(file.read_bytes()).hexdigest()}
        for file in files
    ]


def test_a_file_at_the_drafts_path_holds_it_in_any_locale(blog):
    blog.configure({"en": "content/{date}-{slug}.md", "tr": "content/{date}-{slug}.md"})
    blog.post("2026-03-15-new.md", lang="tr")
    assert blog.check(draft("date: 2026-03-16"))["holders"] == []
    assert len(blog.check(draft("date: 2026-03-15"))["holders"]) == 1
    assert "Set `lang` to tr" in blog.check(draft(), locale="tr")["warnings"][-1]


@pytest.mark.parametrize(
    ("existing", "field"),
    [
        ({}, "slug: OLD"),
        ({}, "url: /posts/old/"),
        ({"slug": "tea"}, "slug: tea"),
        ({"slug": "tea"}, "permalink: /blog/tea/index.html"),
        ({"permalink": "/a/tea/"}, "url: a/tea"),
    ],
)
def test_another_posts_address_is_a_conflict(blog, existing, field):
    blog.post("en/old.md", **existing)
    with pytest.raises(Refusal, match=r"content/en/old\.md") as refusal:
        blog.check(draft(field))
    assert refusal.value.code == "SLUG_TAKEN"
    assert blog.check(draft(field), locale="tr")["title"]
    assert blog.check(draft(field), slug="old")["holders"]


def test_a_drafts_earlier_revision_is_no_conflict(blog):
    blog.configure({"en": "content/{date}-{slug}.md"})
    blog.site.drafts["content/2026-01-01-new.md"] = draft("slug: tea").encode()
    assert blog.check(draft("slug: tea"))["similar"] == []
    with pytest.raises(Refusal, match="2026-01-01-new"):
        blog.check(draft("slug: tea"), slug="other")


@pytest.mark.parametrize("slug", ["index", "readme"])
def test_a_slug_that_makes_no_post_is_refused(blog, slug):
    with pytest.raises(Refusal, match="do not take for a post"):
        blog.check(draft(), slug=slug)


def test_warns_of_fields_that_every_post_has(blog):
    blog.post("en/a.md", coverImage="a.png", mood="calm")
    blog.post("tr/b.md", coverImage="b.png")
    (warning,) = blog.check(draft())["warnings"]
    assert warning.endswith(": coverImage.")
    assert blog.check(draft("coverImage: c.png"))["warnings"] == []


def test_warns_of_a_foreign_header_format(blog):
    blog.post("en/a.md")
    content = '+++\ntitle = "New"\n+++\n'
    assert "The header is TOML" in blog.check(content)["warnings"][0]
    blog.write("en/b.md", content)
    assert blog.check(content)["warnings"] == []


def test_code_lines_count_in_the_flagged_text(blog):
    assert blog.check(draft() + "<b>", set_flag=True)["codeLines"] == [
        {"line": 6, "kind": "raw HTML"}
    ]


def test_an_edit_is_checked_against_the_file_on_disk(blog):
    file = blog.post("tr/2026-01-01-old.md", title="New", slug="tea")
    path = "content/tr/2026-01-01-old.md"
    blog.site.drafts[path] = b"An earlier edit."
    assert blog.check_edit(path, draft("slug: tea")) == {
        "path": path,
        "locale": "tr",
        "slug": "old",
        "title": "New",
        "sha256": sha256(file.read_bytes()).hexdigest(),
        "codeLines": [],
        "similar": [],
        "warnings": [],
    }
    with pytest.raises(Refusal, match="2026-02-30"):
        blog.check_edit(path, draft("date: 2026-02-30"))


@pytest.mark.parametrize("name", ["missing.md", "_index.md", "waiting.md"])
def test_only_a_post_on_disk_can_be_edited(blog, name):
    blog.post("en/_index.md")
    blog.site.drafts["content/en/waiting.md"] = draft().encode()
    with pytest.raises(Refusal) as refusal:
        blog.check_edit(f"content/en/{name}", draft())
    assert refusal.value.code == "NOT_FOUND"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (draft().encode() + "Çay".encode() + b"\x92s\n", "byte 0x92 on line 5"),
        (draft("note: 茶").encode("gbk"), "byte 0xb2 on line 3"),
        (draft().encode("utf-16"), "byte 0xff on line 1"),
    ],
)
def test_a_post_that_is_not_utf8_cannot_be_edited(blog, data, cause):
    blog.write("en/old.md", data)
    with pytest.raises(Refusal, match=rf"not valid UTF-8 \({cause}\)"):
        blog.check_edit("content/en/old.md", draft())
    blog.write("en/old.md", "\ufeff" + draft("note: Çay’s 茶"))
    assert blog.check_edit("content/en/old.md", draft())["title"] == "New"
