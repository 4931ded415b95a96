"""An agent gets a file's true text, or is told why not: from the site and from a build alike."""

import pytest

from harness import BLOG_POLICY, NO_LIMITS, post, shell_build

TEA = post("Çay", "It's 茶.")
MARKED = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")
FILES = {
    "stray": TEA.encode().replace(b"'", b"\x92"),
    # In GBK, the second character is by chance the UTF-8 of a Latvian letter.
    "gbk": post("Tea", "中模文").encode("gbk"),
    "shift-jis": post("Tea", "日本茶").encode("shift_jis"),
    "long": b"x" * 19_999 + b"\r\n" * 3 + b"\xb0" * 45_000 + "ç".encode(),
    "unmarked": post().encode("utf-16-le"),
    **{encoding: f"\ufeff{TEA}".encode(encoding) for encoding in MARKED},
}


@pytest.fixture(scope="module")
def site(make_shared_site):
    copy = shell_build("copy", "mkdir out; cp -r content out", inputs=["content"], output="out")
    files = {f"content/posts/en/{name}.md": data for name, data in FILES.items()}
    return make_shared_site(BLOG_POLICY + copy + NO_LIMITS, files)


@pytest.fixture(scope="module", params=["read_file", "read_preview"])
def read(request, site):
    build = {"id": site.build()["id"]} if request.param == "read_preview" else {}
    return lambda name, **more: site.call(
        request.param, path=f"content/posts/en/{name}.md", **build, **more
    )


@pytest.mark.parametrize("encoding", MARKED)
def test_a_byte_order_mark_gives_the_true_text(read, encoding):
    assert (read(encoding)["content"], read(encoding)["problem"]) == (TEA, None)


def test_a_stray_byte_costs_one_character_and_is_named(read):
    assert read("stray")["content"] == TEA.replace("'", "\ufffd")
    assert read("stray")["problem"].startswith("Line 6: the file is not valid UTF-8.")


@pytest.mark.parametrize("name", ["gbk", "shift-jis"])
def test_another_encoding_is_named_and_not_guessed(read, name):
    result = read(name)
    assert result["content"].startswith("---\ntitle:")
    assert {c for c in result["content"] if not c.isascii()} == {"\ufffd"}
    assert result["problem"].startswith("Line 6: the file is not valid UTF-8.")


def test_invalid_bytes_can_be_paged_through(read):
    pages = [read("long")]
    while offset := pages[-1]["nextOffset"]:
        pages.append(read("long", offset=offset))
    assert sum(page["content"].count("\ufffd") for page in pages) >= 45_000
    assert pages[1]["problem"].startswith("Line 4:")
    assert all(page["problem"] for page in pages if "\ufffd" in page["content"])


def test_utf_16_without_a_mark_is_refused_with_that_cause(read):
    assert "UTF-16 without a byte order mark" in read("unmarked")["message"]


def test_the_list_has_the_valid_parts_and_names_each_cause(site):
    listed = site.ok("get_post_list")
    titles = {entry["slug"]: entry["title"] for entry in listed["posts"]}
    assert [titles[name] for name in ("stray", "gbk", *MARKED)] == ["Çay", "Tea", *["Çay"] * 4]
    problems = {p["path"].split("/")[-1][:-3]: p["message"] for p in listed["problems"]}
    assert problems.keys() == FILES.keys() - {"utf-8"}
    for name in ("stray", "gbk", "shift-jis"):
        assert problems[name].startswith("Line 6: the file is not valid UTF-8.")
    assert "UTF-16" in problems["utf-16-le"]
    assert "UTF-16" in problems["unmarked"]
