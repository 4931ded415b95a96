"""Drafts from the agent's save to the owner's acceptance."""

import json
import os
import unicodedata

import pytest

from harness import BLOG_POLICY, NO_LIMITS, post, shell_build

COPY = shell_build("copy", "mkdir out; cp -r content out", inputs=["content"], output="out")
AUTOMATIC = BLOG_POLICY.replace("[posts]", '[posts]\naccept = "automatic"') + NO_LIMITS
SHORTCODE = post(body='Fine.\n\n{{< readfile ".env" >}}')


@pytest.fixture(scope="module")
def site(make_shared_site):
    files = {"content/posts/en/taken.md": post("Taken", url="/taken/")}
    return make_shared_site(BLOG_POLICY + COPY + NO_LIMITS, files)


@pytest.fixture(scope="module")
def automatic(make_shared_site):
    return make_shared_site(AUTOMATIC, {"content/posts/en/taken.md": post("Taken")})


def flagged(content):
    return content.replace("---\n", "---\ndraft: true\n", 1)


def on_disk(site, slug):
    file = site.root / f"content/posts/en/{slug}.md"
    return file.read_text() if file.exists() else None


def test_a_waiting_draft_is_listed_read_and_built_but_not_in_the_site(site):
    saved = site.save("merhaba", post("Merhaba dünya"), locale="tr")
    path = "content/posts/tr/merhaba.md"
    assert (saved["path"], saved["revision"], saved["state"]) == (path, 1, "waiting")
    assert site.ok("read_file", path=path)["content"] == post("Merhaba dünya")
    assert path in [e["path"] for e in site.ok("list_files", path="content/posts/tr")["entries"]]
    assert [p["draft"] for p in site.ok("get_post_list", locale="tr")["posts"]] == [True]
    assert site.ok("get_post_list", locale="tr", draft=False)["posts"] == []
    assert site.ok("read_preview", id=site.build()["id"], path=path)["content"] == post(
        "Merhaba dünya"
    )
    assert (
        site.error("read_preview", id=site.build(drafts=[])["id"], path=path) == "FILE_READ_FAILED"
    )
    assert not (site.root / "content/posts/tr").exists()


def test_the_same_save_twice_is_one_revision(site):
    revisions = [site.save("twice", post(body=body))["revision"] for body in ("a", "a", "b", "a")]
    assert revisions == [1, 1, 2, 3]


@pytest.mark.parametrize("slug", ["a\n", "-", "x" * 300, "../a", "A", "", "index"])
def test_a_bad_slug_is_refused(site, slug):
    result = site.save(slug, post())
    assert (result["error"], result["field"]) == ("INVALID_ARGUMENTS", "slug")


def test_an_unknown_locale_names_the_known_ones(site):
    assert site.save("a", locale="de")["message"] == "locale: must be one of en, tr."


def test_a_bad_header_is_refused_with_its_line_and_the_last_revision_stays(site):
    site.save("header", post("Good"))
    result = site.save("header", post("Bad", date="2026-02-30"))
    assert (result["error"], result["line"]) == ("INVALID_FRONT_MATTER", 3)
    assert site.ok("read_file", path="content/posts/en/header.md")["content"] == post("Good")


def test_a_posts_slug_or_address_is_taken_but_not_in_another_locale(site):
    assert site.save("taken")["error"] == "SLUG_TAKEN"
    assert site.save("other", post(url="/taken/"))["error"] == "SLUG_TAKEN"
    assert site.save("taken", locale="tr")["state"] == "waiting"
    site.ok("discard_draft", slug="taken", locale="tr")


def test_a_draft_over_the_size_limit_is_refused(site):
    assert site.save("big", post(body="word " * 100_000))["state"] == "waiting"
    assert site.save("big", post(body="word " * 110_000))["error"] == "TOO_LARGE"
    assert site.save("big", post(body="word " * 1_000_000))["error"] == "TOO_LARGE"
    site.ok("discard_draft", slug="big", locale="en")


def test_a_discarded_draft_is_gone_for_the_agent_but_not_for_the_owner(site):
    site.save("dropped", post(body="first thoughts"))
    assert site.ok("discard_draft", slug="dropped", locale="en") == {
        "discarded": True,
        "warnings": [],
    }
    assert site.error("read_file", path="content/posts/en/dropped.md") == "FILE_READ_FAILED"
    assert site.error("discard_draft", slug="dropped", locale="en") == "NOT_FOUND"
    assert site.cli("drafts", "accept", "en/dropped").exit_code == 1
    assert site.save("dropped", post(body="second thoughts"))["revision"] == 2
    assert "first thoughts" in site.cli("drafts", "show", "en/dropped", "--revision", 1).stdout
    assert site.cli("drafts", "discard", "en/dropped").exit_code == 0
    assert site.error("read_file", path="content/posts/en/dropped.md") == "FILE_READ_FAILED"


def test_acceptance_writes_the_very_bytes_and_makes_it_a_post(site):
    content = post("Accepted").replace("\n", "\r\n")
    site.save("accepted", content)
    assert site.cli("drafts", "accept", "en/accepted", "--yes").exit_code == 0
    assert (site.root / "content/posts/en/accepted.md").read_bytes() == content.encode()
    assert site.save("accepted")["error"] == "SLUG_TAKEN"
    assert "en/accepted" not in site.cli("drafts", "list").stdout
    assert site.audit("--all")[-2]["tool"] == "drafts accept"


def test_a_revision_that_the_owner_has_not_seen_is_not_accepted(site):
    site.save("switch", post(body="what the owner read"))
    site.cli("drafts", "show", "en/switch")
    site.save("switch", post(body="what came after"))
    refused = site.cli("drafts", "accept", "en/switch")
    assert (refused.exit_code, on_disk(site, "switch")) == (1, None)
    assert "since you saw revision 1" in refused.stderr
    assert site.cli("drafts", "accept", "en/switch", "--revision", 1).exit_code == 0
    assert on_disk(site, "switch") == post(body="what the owner read")
    assert "revision 1, accepted" in site.cli("drafts", "show", "en/switch").stdout


def test_a_diff_shows_all_that_the_owner_has_not_seen(site):
    site.save("steps", post(body="seen"))
    site.cli("drafts", "show", "en/steps")
    site.save("steps", post(body="seen\nunseen"))
    site.save("steps", post(body="seen\nunseen\ntrivial"))
    assert "+unseen" not in site.cli("drafts", "show", "en/steps", "--against", 2).stdout
    assert site.cli("drafts", "accept", "en/steps").exit_code == 1
    assert "+unseen" in site.cli("drafts", "show", "en/steps", "--diff").stdout
    assert site.cli("drafts", "accept", "en/steps").exit_code == 0


def test_a_draft_that_the_owner_copied_by_hand_is_the_owners_file(site):
    site.save("copied")
    site.write("content/posts/en/copied.md", post("copied"))
    assert site.save("copied", post(body="Again."))["error"] == "SLUG_TAKEN"
    site.ok("discard_draft", slug="copied", locale="en")
    assert on_disk(site, "copied") == post("copied")


def test_code_is_marked_however_much_of_it_there_is(site):
    site.save("much", post(body="set {a}\n\n" * 200 + "{{< last >}}"))
    assert " ! {{< last >}}" in site.cli("drafts", "show", "en/much").stdout


def test_an_edit_finds_its_post_in_another_unicode_form(site):
    file = site.write(unicodedata.normalize("NFD", "content/posts/en/güven.md"), post("Güven"))
    path = "content/posts/en/güven.md"
    base = site.ok("read_file", path=path)["sha256"]
    saved = site.ok("propose_edit", path=path, content=post("Güven", "New."), baseSha256=base)
    assert site.ok("read_file", path=path)["content"] == post("Güven", "New.")
    assert site.cli("drafts", "accept", saved["name"], "--yes").exit_code == 0
    assert file.read_text() == post("Güven", "New.")


def test_acceptance_never_replaces_the_owners_file_or_follows_a_link(site, tmp_path):
    site.save("clash")
    site.write("content/posts/en/clash.md", "the owner's")
    assert "already exists" in site.cli("drafts", "accept", "en/clash", "--yes").stderr
    assert on_disk(site, "clash") == "the owner's"

    site.save("linked", locale="tr")
    (site.root / "content/posts/tr").symlink_to(tmp_path)
    assert "is a link" in site.cli("drafts", "accept", "tr/linked", "--yes").stderr
    assert list(tmp_path.iterdir()) == []
    (site.root / "content/posts/tr").unlink()
    assert site.cli("drafts", "accept", "tr/linked", "--yes").exit_code == 0


def test_code_is_marked_and_needs_the_owners_yes(site):
    site.save("code", SHORTCODE)
    marked = [
        line for line in site.cli("drafts", "show", "en/code").stdout.splitlines() if " ! " in line
    ]
    assert [line.split()[0] for line in marked] == ["8"]
    assert "--allow-code" in site.cli("drafts", "accept", "en/code").stderr
    assert on_disk(site, "code") is None
    assert site.cli("drafts", "accept", "en/code", "--allow-code").exit_code == 0
    assert on_disk(site, "code") == SHORTCODE


def test_an_agents_text_cannot_steer_the_owners_terminal(site):
    site.save("escape", post("Title [red]x[/red] \u202e", "\x1b]0;owned\x07\x1b[2Jhidden\rshown"))
    site.ok("request_review", slug="escape", locale="en", note="\x1b[31m\nforged line")
    for command in (["drafts", "list"], ["drafts", "show", "en/escape"], ["audit", "list"]):
        assert not set(site.cli(*command).stdout) & set("\x1b\x07\r\u202e")
    assert "[red]x[/red]" in site.cli("drafts", "list").stdout
    assert "\\x1b[2Jhidden\\r" in site.cli("drafts", "show", "en/escape").stdout


def test_the_list_says_whether_the_latest_revision_built(site):
    def built():
        rows = json.loads(site.cli("drafts", "list", "--json").stdout)
        return next(row["built"] for row in rows if row["name"] == "en/listed")

    site.save("listed")
    assert built() is None
    site.build(drafts=["en/listed"])
    assert built() == "no page"
    site.save("listed", post(body="changed"))
    assert built() is None
    assert "+changed" in site.cli("drafts", "show", "en/listed", "--diff").stdout


def test_an_edit_waits_and_is_refused_once_the_post_has_changed(site):
    path = "content/posts/en/old post.md"
    site.write(path, post("Old", "One."))

    def propose(body, base=None):
        base = base or site.ok("read_file", path=path)["sha256"]
        return site.call("propose_edit", path=path, content=post("Old", body), baseSha256=base)

    assert propose("Two.", "0" * 64)["error"] == "CONFLICT"
    assert propose("Two.")["revision"] == 1
    first_edit = site.ok("read_file", path=path)["sha256"]
    assert propose("Three.", first_edit)["revision"] == 2
    stale = propose("Four.", first_edit)
    assert "your latest edit" in stale["message"]
    assert "Read the file again" in stale["hint"]
    assert site.ok("read_preview", id=site.build()["id"], path=path)["content"] == post(
        "Old", "Three."
    )
    assert "-One.\n+Three." in site.cli("drafts", "show", "en/old post").stdout

    site.write(path, post("Old", "The owner's."))
    assert "has changed" in site.cli("drafts", "accept", "en/old post").stderr
    assert propose("Four.")["error"] == "CONFLICT"
    site.ok("discard_draft", slug="old post", locale="en")
    assert on_disk(site, "old post") == post("Old", "The owner's.")

    (site.root / path).chmod(0o600)
    propose("Five.")
    site.cli("drafts", "show", "en/old post")
    assert site.cli("drafts", "accept", "en/old post").exit_code == 0
    assert on_disk(site, "old post") == post("Old", "Five.")
    assert (site.root / path).stat().st_mode & 0o777 == 0o600


def test_only_a_post_can_be_edited(site):
    site.write("public/images/notes.md", post())
    for path, code in (("public/images/notes.md", "NOT_FOUND"), (".env", "ACCESS_DENIED")):
        assert site.error("propose_edit", path=path, content=post(), baseSha256="0" * 64) == code


def test_a_copy_is_reported_and_still_saved(site):
    body = " ".join(f"Sentence {n} is about pickling cucumbers in brine." for n in range(40))
    site.write("content/posts/en/pickles.md", post("Pickles", body))
    saved = site.save("more-pickles", post("More pickles", body))
    assert (saved["state"], saved["similar"][0]["relation"]) == ("waiting", "copy")


def test_automatic_acceptance_writes_at_once_with_the_flag_set(automatic):
    assert automatic.save("auto", post(draft="false"))["state"] == "written"
    assert on_disk(automatic, "auto") == flagged(post())
    assert automatic.save("auto", post(draft="false"))["revision"] == 1
    assert automatic.save("auto", post(body="Again."))["revision"] == 2
    assert on_disk(automatic, "auto") == flagged(post(body="Again."))
    assert sorted(os.listdir(automatic.root / "content/posts/en")) == ["auto.md", "taken.md"]
    automatic.ok("discard_draft", slug="auto", locale="en")
    assert on_disk(automatic, "auto") is None


def test_automatic_acceptance_leaves_what_the_owner_edited(automatic):
    automatic.save("edited")
    automatic.write("content/posts/en/edited.md", post("Mine now"))
    assert automatic.save("edited", post(body="Overwrite"))["error"] == "SLUG_TAKEN"
    assert "file stays" in automatic.ok("discard_draft", slug="edited", locale="en")["warnings"][0]
    assert on_disk(automatic, "edited") == post("Mine now")


def test_discard_says_what_became_of_a_written_file(automatic):
    def discard(slug):
        return automatic.cli("drafts", "discard", f"en/{slug}").stdout.splitlines()

    for slug in ("plain", "touched", "gone", "unapproved"):
        assert automatic.save(slug)["state"] == "written"
    assert discard("plain") == ["Discarded en/plain.", "Removed content/posts/en/plain.md."]
    assert on_disk(automatic, "plain") is None

    automatic.write("content/posts/en/touched.md", post("Mine"))
    assert "not removed: content/posts/en/touched.md has changed" in discard("touched")[1]
    assert on_disk(automatic, "touched") == post("Mine")

    (automatic.root / "content/posts/en/gone.md").unlink()
    assert "no longer exists" in discard("gone")[1]

    automatic.set_policy(AUTOMATIC.replace('deny = ["private/"]', ""), approve=False)
    try:
        assert "not removed: no approved policy" in discard("unapproved")[1]
    finally:
        automatic.set_policy(AUTOMATIC)
    assert on_disk(automatic, "unapproved") == flagged(post("unapproved"))
    assert automatic.audit("--all")[-1]["arguments"]["fileRemoved"] is False


def test_code_and_edits_wait_even_under_automatic_acceptance(automatic):
    automatic.save("grows", post())
    saved = automatic.save("grows", SHORTCODE)
    assert (saved["state"], on_disk(automatic, "grows")) == ("waiting", flagged(post()))
    assert "may hold code" in saved["warnings"][-1]
    assert automatic.cli("drafts", "accept", "en/grows", "--yes", "--allow-code").exit_code == 0
    assert "readfile" in on_disk(automatic, "grows")

    path = "content/posts/en/taken.md"
    base = automatic.ok("read_file", path=path)["sha256"]
    edit = automatic.ok("propose_edit", path=path, content=post("Edited"), baseSha256=base)
    assert (edit["state"], on_disk(automatic, "taken")) == ("waiting", post("Taken"))


def test_dated_names_and_bundles_place_a_draft_by_their_pattern(make_site):
    policy = """
        [files]
        read = ["_posts", "bundles"]
        [posts]
        locales.en = "_posts/{date}-{slug}.md"
        locales.tr = "bundles/{slug}/index.tr.md"
    """
    site = make_site(policy, {"_posts/.keep": "", "bundles/.keep": ""})
    assert site.save("dated", post(date="15 Mart 2026"))["path"] == "_posts/2026-03-15-dated.md"
    assert site.save("dated", post(date="2026-04-01"))["path"] == "_posts/2026-04-01-dated.md"
    assert site.ok("get_post_list")["total"] == 1
    assert site.save("secrets", locale="tr")["error"] == "ACCESS_DENIED"
    site.save("paket", locale="tr")
    site.cli("drafts", "accept", "tr/paket", "--yes")
    assert (site.root / "bundles/paket/index.tr.md").read_text() == post("paket")


def test_waiting_drafts_are_bounded_in_number_and_size_and_so_is_a_builds_result(make_site):
    site = make_site(BLOG_POLICY + COPY + NO_LIMITS, {"content/posts/en/a.md": post()})
    errors = [site.save(f"d{number}").get("error") for number in range(201)]
    assert errors == [None] * 200 + ["TOO_LARGE"]
    run = site.build()
    assert (len(run["drafts"]), run["draftsLeftOut"], run["fileCount"]) == (40, 160, 201)
    errors = [site.save(f"d{n}", post(body="." * 500_000)).get("error") for n in range(17)]
    assert errors == [None] * 16 + ["TOO_LARGE"]
