"""`audit list`, `audit show` and `policy replay`, on the records of real calls."""

import json
import subprocess

import pytest

from harness import BLOG_POLICY, FUMEHOOD, post


@pytest.fixture(scope="module")
def used(make_shared_site):
    files = {"content/posts/en/a.md": post(), "notes/a.md": ""}
    site = make_shared_site(BLOG_POLICY + '[limits]\nlist_files = "1/hour"', files)
    (site.root / "content/posts/link.md").symlink_to("../../notes/a.md")
    for path in ("content/posts/en/a.md", "notes/a.md", "notes/a.md", "content/posts/link.md"):
        site.call("read_file", path=path)
    assert site.error("read_file", path="x" * 2000) == "INVALID_ARGUMENTS"
    assert "error" not in site.save("long", post(body="word " * 1000))
    assert [site.error("list_files") for _ in range(2)] == [None, "RATE_LIMITED"]
    assert site.error("run_shell") == "UNKNOWN_TOOL"
    site.cli("policy", "approve", "--yes")
    return site


def replay(site, *proposed):
    return json.loads(site.cli("policy", "replay", "--json", *proposed).stdout)


def test_the_same_policy_decides_the_same(used):
    found = replay(used)
    assert (found["judged"], found["differences"]) == (7, [])
    assert [row["calls"] for row in found["notJudged"]] == [1, 1]
    unused = {row["grant"] for row in found["unused"]}
    assert {"files.read: public/images", "posts.locales.tr", "search_posts"} <= unused
    assert not {"files.read: content/posts", "posts.locales.en", "read_file"} & unused
    assert "too long to be recorded" in used.cli("policy", "replay").stdout


def test_another_policy_decides_differently(used):
    found = replay(used, used.write("proposed.toml", '[files]\nread = ["notes"]'))
    assert [(d["subject"], d["before"], d["after"], d["calls"]) for d in found["differences"]] == [
        ("content/posts/en/a.md", "allowed", "ACCESS_DENIED", 1),
        ("notes/a.md", "ACCESS_DENIED", "allowed", 2),
        ("en", "allowed", "UNKNOWN_TOOL", 1),
        ("", "RATE_LIMITED", "allowed", 1),
    ]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--limit 2", [9, 10]),
        ("--tool list_files", [7, 8]),
        ("--kind write --caller local", [6]),
        ("--outcome access_denied --limit 2", [3, 4]),
        ("--failed --tool list_files", [8]),
        ("--caller owner --since 1h", [10]),
        ("--until 1h", []),
        ("--since 2999-01-01", []),
        ("--until 2999-01-01T00:00+03:00 --limit 1", [10]),
    ],
)
def test_list_filters(used, options, ids):
    listed = json.loads(used.cli("audit", "list", "--json", *options.split()).stdout)
    assert [record["id"] for record in listed] == ids


def test_show_gives_one_record_whole(used):
    assert json.loads(used.cli("audit", "show", 2).stdout) == used.audit()[1]
    assert used.cli("audit", "show", 999).exit_code == 1
    assert used.cli("audit", "list", "--since", "03/04/2026").exit_code == 2


def test_follow_prints_new_records(site):
    site.set_policy(BLOG_POLICY, approve=False)
    site.cli("policy", "approve", "--yes")
    command = [FUMEHOOD, "audit", "list", "--follow", "--json"]
    with subprocess.Popen(command, cwd=site.root, stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["id"] == 1
            site.cli("policy", "approve", "--yes")
            assert json.loads(process.stdout.readline())["id"] == 2
        finally:
            process.terminate()


def test_the_report_shows_refusals_and_is_not_written_within_reach(used, no_engine):
    assert "run_shell" in used.cli("policy", "report", "--output", "-").stdout
    assert used.cli("policy", "report", "-o", used.root / "content/posts/r.html").exit_code == 1
    assert not (used.root / "content/posts/r.html").exists()
