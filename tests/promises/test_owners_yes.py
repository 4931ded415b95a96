"""What the owner is shown of a draft, and when that lets `drafts accept` write it."""

import json
import os
import pty
import subprocess

import pytest

from fumehood.owner.drafts.display import print_diff
from fumehood.owner.terminal import print_json, safe
from harness import BLOG_POLICY, FUMEHOOD, NO_LIMITS, post

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def site(make_shared_site):
    return make_shared_site(BLOG_POLICY + NO_LIMITS, {"content/posts/en/a.md": post()})


def accept(site, slug, *options):
    return site.cli("drafts", "accept", f"en/{slug}", *options)


def show(site, slug, *options):
    return site.cli("drafts", "show", f"en/{slug}", *options).stdout


def on_disk(site, slug):
    file = site.root / f"content/posts/en/{slug}.md"
    return file.read_bytes().decode() if file.exists() else None


def edit(site, slug, content):
    path = f"content/posts/en/{slug}.md"
    base = site.ok("read_file", path=path)["sha256"]
    site.ok("propose_edit", path=path, content=content, baseSha256=base)


def accept_on_a_terminal(site, slug, answer, *options, **streams):
    """Returns what the terminal showed."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal} | streams
    command = [FUMEHOOD, "drafts", "accept", f"en/{slug}", *options]
    with subprocess.Popen(command, cwd=site.root, **streams), open(keyboard, "rb", 0) as screen:
        os.close(terminal)
        shown = b""
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # This is how Linux says that the command has closed the terminal.
            pass
    return shown.decode()


def test_without_a_terminal_an_unseen_revision_needs_yes_or_its_number(site):
    site.save("unseen", post(body="First."))
    site.ok("request_review", slug="unseen", locale="en")
    site.save("unseen", post(body="Second."))
    for _ in range(2):  # A refusal does not count as showing it.
        refused = site.cli("drafts", "accept", "en/unseen", input="y\n")
        assert (refused.exit_code, on_disk(site, "unseen")) == (1, None)
        assert "--yes or --revision" in refused.stderr
    assert accept(site, "unseen", "--yes").exit_code == 0
    assert on_disk(site, "unseen") == post(body="Second.")
    site.save("numbered")
    assert accept(site, "numbered", "--revision", 1).exit_code == 0


def test_on_a_terminal_an_unseen_revision_is_shown_and_asked_about(site):
    site.save("asked", post(body="First."))
    assert "First." in accept_on_a_terminal(site, "asked", "n", "--revision", "1")
    site.save("asked", post(body="Second."))
    assert "no terminal" not in accept_on_a_terminal(site, "asked", "n")
    assert on_disk(site, "asked") is None
    site.save("asked", post(body="Third."))
    shown = accept_on_a_terminal(site, "asked", "y")
    assert shown.index("Third.") < shown.index("Accept revision 3 of en/asked?")
    assert on_disk(site, "asked") == post(body="Third.")

    edit(site, "asked", post(body="Fourth."))
    assert "no terminal" in accept_on_a_terminal(site, "asked", "y", stdout=subprocess.DEVNULL)
    shown = accept_on_a_terminal(site, "asked", "y")
    assert shown.index("-Third.") < shown.index("+Fourth.") < shown.index("Accept revision 4")
    assert on_disk(site, "asked") == post(body="Fourth.")


def test_yes_does_not_allow_code(site):
    site.save("code", post(body=SCRIPT))
    assert "--allow-code" in accept(site, "code", "--yes").stderr
    assert "may run these lines" in accept_on_a_terminal(site, "code", "n", "--yes")
    assert "--yes or --revision" in accept(site, "code", "--allow-code").stderr
    assert on_disk(site, "code") is None
    assert accept(site, "code", "--yes", "--allow-code").exit_code == 0


@pytest.mark.parametrize("slug", ["saved-again", "discarded-first"])
def test_yes_does_not_cover_a_revision_after_the_one_that_was_read(site, slug):
    site.save(slug, post(body="Read."))
    show(site, slug)
    if slug == "discarded-first":
        site.ok("discard_draft", slug=slug, locale="en")
    site.save(slug, post(body="Swapped in."))
    assert "since you saw revision 1" in accept(site, slug, "--yes").stderr
    assert on_disk(site, slug) is None


def test_a_name_that_the_owner_ended_starts_anew(site):
    site.save("anew", post(body="Turned down."))
    show(site, "anew")
    site.cli("drafts", "discard", "en/anew")
    site.save("anew", post(body="Turned down."))
    assert "not seen revision 2" in accept(site, "anew").stderr
    assert "+Turned down." in show(site, "anew", "--diff")


@pytest.mark.parametrize(
    ("options", "is_seen"),
    [
        ("", True),
        ("--json", True),
        ("--json --against 2", True),
        ("--diff", True),
        ("--against 1", True),
        ("--against 2", False),
        ("--against 3", False),
        ("--revision 2", False),
        ("--revision 2 --json", False),
    ],
)
def test_a_revision_is_seen_once_all_that_is_new_in_it_was_shown(site, options, is_seen):
    slug = "route" + options.replace(" ", "")
    site.save(slug, post(body="One."))
    show(site, slug)
    site.save(slug, post(body="One.\nTwo."))
    site.save(slug, post(body="One.\nTwo.\nThree."))
    shown = show(site, slug, *options.split())
    assert not is_seen or ("Two." in shown and "Three." in shown)
    assert (accept(site, slug).exit_code == 0) == is_seen


def test_a_diff_that_hides_what_an_edit_undoes_does_not_count(site):
    site.write("content/posts/en/undone.md", post(body="One."))
    edit(site, "undone", post(body="Two."))
    show(site, "undone")
    site.ok("discard_draft", slug="undone", locale="en")
    site.write("content/posts/en/undone.md", post(body="One.\nThe owner's."))
    edit(site, "undone", post(body="Two!"))
    assert "does not count" in show(site, "undone", "--against", 1)
    assert accept(site, "undone").exit_code == 1
    assert "-The owner's." in show(site, "undone")
    assert accept(site, "undone").exit_code == 0


def test_a_diff_from_another_version_of_the_post_does_not_count(site):
    site.write("content/posts/en/branch.md", post(body="One."))
    edit(site, "branch", post(body="Two."))
    site.write("content/posts/en/branch.md", post(body="Two."))
    assert "has changed since the draft was saved" in show(site, "branch")
    site.write("content/posts/en/branch.md", post(body="One."))
    assert accept(site, "branch").exit_code == 1


def test_stray_carriage_returns_are_shown_and_move_no_mark(site):
    site.save("returns", post(body=f"one\rtwo\r\r\n{SCRIPT}\n\nthree\n\nfour"))
    assert all(line in show(site, "returns") for line in (r" one\r", r" two\r"))
    for shown in (show(site, "returns"), accept_on_a_terminal(site, "returns", "n")):
        assert f"   9 ! {SCRIPT}" in shown
        assert not any(f"! {word}" in shown for word in ("three", "four"))


@pytest.mark.parametrize(
    ("slug", "changed", "said"),
    [
        ("crlf", post().replace("\n", "\r\n"), r"Every line end changes from LF (\n) to CRLF"),
        ("mixed", post().replace("text.\n", "text.\r\n"), "-Some text.\n+Some text.\\r\n"),
        ("last", post().removesuffix("\n"), "+Some text.\n\\ No newline at end of file\n"),
        ("mark", "\ufeff" + post(), "A byte order mark is added."),
    ],
    ids=["crlf", "mixed", "last", "mark"],
)
def test_an_edit_that_changes_no_word_is_shown(site, slug, changed, said):
    site.write(f"content/posts/en/{slug}.md", post())
    edit(site, slug, changed)
    assert said in show(site, slug)


def test_a_diff_does_not_mention_line_ends_that_stay(capsys):
    print_diff("a\r\nb\r\n", "a\r\nc\r\n")
    assert capsys.readouterr().out == "--- before\n+++ draft\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"


@pytest.mark.parametrize(
    "text",
    [
        *(f"a{c}b" for c in "\U000e0041\U000e0100\u202e\u2066\u200b\u200d\ufe0f\ufeff\xad\u3164"),
        "\U0001f3f4\U000e0068\U000e0069\U000e007f",
        "\u0645\u200c\u200d\u0645",
        "\u2764\ufe0f\ufe0e",
    ],
    ids=ascii,
)
def test_invisible_characters_are_shown_and_json_keeps_their_value(text, capsys):
    assert "\\" in safe(text)
    print_json(text)
    printed = capsys.readouterr().out
    assert ("\\u" in printed, json.loads(printed)) == (True, text)


@pytest.mark.parametrize(
    "text",
    [
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
        "\U0001f469\U0001f3fd\u200d\U0001f4bb \u2764\ufe0f\u200d\U0001f525 1\ufe0f\u20e3",
        "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ],
    ids=["Persian", "emoji", "Scotland"],
)
def test_ordinary_spelling_stays_readable(text):
    assert safe(text) == text


def test_show_prints_hidden_tag_characters(site):
    site.save("tags", post(body="Plain\U000e0068\U000e0069."))
    assert r"Plain\U000e0068\U000e0069." in show(site, "tags")
    assert r"Plain\udb40\udc68\udb40\udc69." in show(site, "tags", "--json")
