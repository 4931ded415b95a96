"""Automatic acceptance and the marks on edits, through a real broker and reader."""

from contextlib import closing

import pytest

from fumehood.core.state.database import open_database
from fumehood.core.state.drafts import DraftStore
from harness import BLOG_POLICY, NO_LIMITS, post

POLICY = BLOG_POLICY.replace("[posts]", '[posts]\naccept = "automatic"') + NO_LIMITS
FLAGS = {
    "hugo": "draft = true",
    "eleventy": "draft = true",
    "jekyll": "published = false",
    "pelican": 'Status = "draft"',
}


@pytest.fixture(scope="module")
def shared(make_shared_site):
    return make_shared_site(POLICY, {"content/posts/en/first.md": post("First")})


@pytest.fixture
def site(shared):
    shared.set_policy(POLICY)
    return shared


def file_of(site, slug):
    return site.root / f"content/posts/en/{slug}.md"


def stored(site, slug):
    with closing(open_database(site.project)) as database:
        store = DraftStore(database)
        draft = store.get("en", slug)
        return draft, store.content(draft)


@pytest.mark.parametrize(
    ("generator", "slug", "old", "new", "line"),
    [
        ("jekyll", "language", "---\n", "---yaml\n", 1),
        ("jekyll", "symbol", "date:", ":published: true\ndate:", 4),
        ("pelican", "private", "date:", "_status: published\ndate:", 4),
        ("eleventy", "override", "date:", "override:draft: false\ndate:", 4),
        ("hugo", "month", "2026-03-15", "15 Mart 2026", 4),
        ("hugo", "published", "date:", "published: true\ndate:", 4),
    ],
)
def test_only_a_plain_draft_is_written_at_once(site, generator, slug, old, new, line):
    site.set_policy(POLICY.replace("draft = true", FLAGS[generator]))
    saved = site.save(slug, post(slug).replace(old, new, 1))
    assert (saved["state"], file_of(site, slug).exists()) == ("waiting", False)
    assert saved["warnings"][-1].startswith(f"It waits for the owner. Line {line}: ")

    saved = site.save(slug, post(slug))
    assert (saved["state"], saved["warnings"]) == ("written", [])
    assert file_of(site, slug).exists()


def test_a_written_draft_keeps_its_last_plain_revision(site):
    site.save("again", post(body="One."))
    assert site.save("again", post(body="Two.", weight=1))["state"] == "waiting"
    assert "One." in file_of(site, "again").read_text()
    assert site.save("again", post(body="Three."))["state"] == "written"
    assert "Three." in file_of(site, "again").read_text()


def test_the_owners_copy_of_a_waiting_revision_is_not_replaced(site):
    site.save("copied", post(weight=1))
    draft, content = stored(site, "copied")
    assert draft.code_lines == {}
    file_of(site, "copied").write_text(content)
    assert site.save("copied", post(body="Other."))["error"] == "SLUG_TAKEN"
    assert file_of(site, "copied").read_text() == content


def test_a_write_that_a_crash_left_unrecorded_is_replaced(site):
    site.save("crashed")
    with closing(open_database(site.project)) as database, database.transaction(durable=True):
        DraftStore(database).set_state(stored(site, "crashed")[0], "waiting")
    assert site.save("crashed", post(body="Other."))["state"] == "written"
    assert "Other." in file_of(site, "crashed").read_text()


def edit(site, slug, content):
    path = f"content/posts/en/{slug}.md"
    base = site.ok("read_file", path=path)["sha256"]
    return site.call("propose_edit", path=path, content=content, baseSha256=base)


def test_an_edit_is_marked_only_where_it_adds_code(site):
    old = post(body="<b>Bold</b>\n\nA tpyo.")
    file_of(site, "bold").write_text(old)
    edit(site, "bold", old.replace("tpyo", "typo"))
    assert stored(site, "bold")[0].code_lines == {}
    edit(site, "bold", old.replace("tpyo", "<i>typo</i>"))
    assert stored(site, "bold")[0].code_lines == {8: "raw HTML"}


def test_guessed_bytes_are_not_written_back(site):
    file_of(site, "stray").write_bytes(post(body="Çay").encode() + b"\x92")
    refused = edit(site, "stray", post(body="Tea"))
    assert refused["error"] == "FILE_READ_FAILED"
    assert "not valid UTF-8 (byte 0x92 on line 7)" in refused["message"]


@pytest.mark.parametrize(("generator", "state"), [("hugo", "written"), ("eleventy", "waiting")])
def test_a_new_tag_waits_unless_the_generator_is_known_to_hide_it(site, generator, state):
    site.set_policy(POLICY + f'[builds.a]\nimage = "fumehood-guest"\ncommand = ["bin/{generator}"]')
    assert site.save(f"tag-{generator}", post(tags="[new, tags]"))["state"] == state
