"""`policy diff` between revisions, where the files change and the policy may not."""

import json

import pytest

from harness import shell_build

PAY = "".join(f"Person {number} earns {number * 37} a month.\n" for number in range(30))
POLICY = (
    '[files]\nread = ["posts"]\ndeny = ["private/"]\n[expect]\ndeny = ["posts/private"]\n'
    + shell_build("a", "true")
    + 'prepare = { command = ["sh", "scripts/fetch.sh"], inputs = ["scripts"], keep = ["kept"] }'
)
FILES = {
    "posts/a.md": "A post that stays as it is.",
    "posts/private/pay.md": PAY,
    "notes/plan.md": "A plan that is out of reach.",
    "scripts/fetch.sh": "mkdir kept",
    ".gitignore": "*.local\n/dist\n",
}


@pytest.fixture(params=["committed", "staged", "untracked"])
def compared(request, site, git):
    """Gives the exit code and the text of the diff from the first commit to what is there now."""
    for path, content in (FILES | {"policy.toml": POLICY}).items():
        site.write(path, content)
    git("add", "--all")
    git("commit", "--message", "First")

    def compare():
        if request.param != "untracked":
            git("add", "--all")
        if request.param == "committed":
            git("commit", "--message", "Second")
            git("checkout", "--detach", "HEAD^")  # Neither side may be taken from the disk.
        versions = ("HEAD", "@{-1}") if request.param == "committed" else ("HEAD",)
        result = site.cli("policy", "diff", *versions)
        return result.exit_code, result.stdout

    return compare


@pytest.mark.parametrize(
    ("source", "target", "named"),
    [
        ("posts/private", "posts/team", "posts/team/pay.md (was posts/private/pay.md)"),
        ("notes/plan.md", "posts/plan.md", "posts/plan.md (was notes/plan.md)"),
    ],
)
def test_a_file_that_is_moved_into_reach_is_named(site, compared, source, target, named):
    (site.root / source).rename(site.root / target)
    exit_code, text = compared()
    assert exit_code == 1 and named in text


@pytest.mark.parametrize("compared", ["committed", "staged"], indirect=True)
def test_a_rename_is_followed_through_an_edit(site, compared):
    (site.root / "posts/private/pay.md").unlink()
    site.write("posts/people.md", PAY + "One more line.\n")
    exit_code, text = compared()
    assert exit_code == 1 and "posts/people.md (was posts/private/pay.md)" in text


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        ("posts/copy.md", PAY, "posts/copy.md (was posts/private/pay.md)"),
        ("posts/users.sql", "", "named like a secret: posts/users.sql"),
        ("posts/a.md", "token # fumehood:not-a-secret", "not-a-secret line: posts/a.md"),
        (".gitignore", "/dist\n", ".gitignore: removes *.local"),
        ("posts/.gitignore", "!a.local\n", "posts/.gitignore: adds !a.local"),
    ],
)
def test_a_change_of_the_files_can_be_wider(site, compared, path, content, named):
    site.write(path, content)
    exit_code, text = compared()
    assert exit_code == 1 and named in text


@pytest.mark.parametrize("compared", ["staged"], indirect=True)
def test_an_ignored_file_whose_directory_is_renamed_is_named(site, git, compared):
    site.write("posts/user/a.md", "A tracked file, which shows the rename.")
    site.write("posts/user/local.cfg", "")
    site.write(".gitignore", "/posts/user/local.cfg\n")
    git("add", "--all")
    git("commit", "--message", "Ignore it")
    git("mv", "posts/user", "posts/guide")
    exit_code, text = compared()
    assert exit_code == 1 and "posts/guide/local.cfg (was posts/user/local.cfg)" in text


def test_ordinary_work_is_no_widening(site, compared):
    site.write("posts/new/b.md", "A new post.")
    site.write("posts/empty.md", "")
    site.write("posts/logs/.gitignore", "*\n!.gitignore\n")
    site.write("posts/private/more.md", "Still denied.")
    site.write(".gitignore", "*.cache\n*.local\n")
    (site.root / "posts/a.md").rename(site.root / "posts/renamed.md")
    assert compared() == (0, "The same: the new policy grants what the old one did.\n")


def test_a_changed_input_of_prepare_is_named(site, compared):
    site.write("scripts/fetch.sh", "mkdir kept; echo changed")
    exit_code, text = compared()
    assert exit_code == 0 and text.startswith("Changed:") and "network: scripts/fetch.sh" in text


@pytest.mark.parametrize("compared", ["staged"], indirect=True)
def test_check_warns_of_an_expected_path_that_is_gone(site, compared, no_engine):
    def gone():
        found = json.loads(site.cli("policy", "check", "--json").stdout)["findings"]
        return [(f["rank"], f["subject"]) for f in found if f["code"] == "expected-path-gone"]

    assert gone() == []
    (site.root / "posts/private").rename(site.root / "posts/team")
    assert gone() == [("warning", "posts/private")]
