"""What stays out of reach without a word in the policy, and how the owner hears of a gap."""

import json
import os
import subprocess

import pytest

from fumehood.owner.doctor.installation import review_policy
from harness import NO_LIMITS, SECRET, post, shell_build

READ = '[files]\nread = ["src"]\ndeny = ["local_settings.py", "salary.md"]\n'
PRINT_ALL = shell_build("all", "find src -type f; cat $(find src -type f)", inputs=["src"])
BY_PRODUCTS = [
    "__pycache__/local_settings.cpython-311.pyc",
    "local_settings.pyc",
    *("#.env#", "prod.env~", ".prod.env.swp", "secrets.yml.orig", "wp-config.php.bak"),
    *("salary.md~", "salary.md.old", ".#salary.md", ".mypy_cache/3.11/local_settings.data.json"),
    *("local_settings.py-e", "local_settings.py,cover", "salary_BACKUP_123.md", "salary.md.bak2"),
    *("salary copy.md", "salary (2).md"),
]


def learned(site, path):
    """Whether a read, a listing and a build show the file. They must agree."""
    directory = os.path.dirname(path)
    read = site.call("read_file", path=path)
    listed = path in json.dumps(site.call("list_files", path=directory).get("entries"))
    built = f"{path}\n" in site.ok("get_build_result", id=site.build()["id"], logOffset=0)["log"]
    explained = site.cli("policy", "explain", path).exit_code == 0
    assert ("error" not in read) == listed == built == explained, (read, listed, built, explained)
    assert listed or read == site.call("read_file", path=".env")
    return listed


def git(site, *arguments):
    subprocess.run(["git", *arguments], cwd=site.root, check=True, capture_output=True)


@pytest.fixture
def site(make_site):
    return make_site(READ + PRINT_ALL + NO_LIMITS, {"src/a.txt": "visible\n"})


def test_by_products_of_denied_files_are_out_of_reach(site):
    for name in BY_PRODUCTS:
        site.write(f"src/{name}", SECRET)
    build = site.build()
    assert (build["logTail"], build["incomplete"]) == ("src/a.txt\nvisible\n", False)
    for name in BY_PRODUCTS:
        assert site.error("read_file", path=f"src/{name}") == "ACCESS_DENIED"
    site.set_policy(READ.replace('"src"', '"src", "src/salary.md~"') + PRINT_ALL + NO_LIMITS)
    assert learned(site, "src/salary.md~") and not learned(site, "src/prod.env~")


@pytest.mark.parametrize(
    "file", [".gitignore", ".git/info/exclude", "src/deep/.gitignore", "src/deep/.git/info/exclude"]
)
def test_what_git_ignores_leaves_reach_at_once_and_returns_only_with_approval(site, file):
    site.write("src/deep/notes.txt", SECRET)
    assert learned(site, "src/deep/notes.txt")
    ignore_file = site.write(file, "notes.txt\n")
    assert not learned(site, "src/deep/notes.txt") and site.build()["incomplete"] is False
    ignore_file.unlink()
    site.write("src/.gitignore", "!notes.txt\n")
    assert not learned(site, "src/deep/notes.txt")
    site.close()
    assert site.error("read_file", path="src/deep/notes.txt") == "ACCESS_DENIED"
    assert "no longer ignores src/deep/notes.txt" in site.cli("policy", "check").stdout
    assert "readable: src/deep/notes.txt" in site.cli("policy", "approve", "--yes").stdout
    assert learned(site, "src/deep/notes.txt")


def test_a_secrets_name_with_a_suffix_is_a_secrets_name(site):
    for name in ("secrets.yml.20260101", "server.key.rpmsave", "prod.env.local"):
        site.write(f"src/{name}", SECRET)
        assert site.error("read_file", path=f"src/{name}") == "ACCESS_DENIED"
    for name in ("api.key.ts", "secrets.yml.example", "secrets.md", "salary.mdx"):
        site.write(f"src/{name}", "")
        assert site.ok("read_file", path=f"src/{name}")
    assert site.build()["incomplete"]


@pytest.mark.parametrize("command", [["check"], ["diff"], ["explain", "src/a.txt"]])
def test_an_ignore_rule_that_only_a_review_has_met_holds_too(site, command):
    site.write("src/deep/notes.txt", SECRET)
    ignore_file = site.write("src/deep/.gitignore", "notes.txt")
    site.cli("policy", *command)
    ignore_file.unlink()
    assert site.error("read_file", path="src/deep/notes.txt") == "ACCESS_DENIED"


def test_a_build_that_meets_a_new_ignore_file_first_heeds_it(site):
    site.write("src/deep/notes.txt", SECRET)
    assert SECRET in site.build()["logTail"]
    site.write("src/deep/.gitignore", "*\n")
    assert site.build()["logTail"] == "src/a.txt\nvisible\n"


def test_a_refusal_does_not_tell_whether_an_ignored_directory_exists(site):
    site.write(".gitignore", "build/\n")
    site.write("src/one/build/a.txt", SECRET)
    site.write("src/two/build", "a script")
    site.write("src/three/a.txt", "")
    assert site.ok("read_file", path="src/two/build")["content"] == "a script"
    for tool in ("read_file", "list_files"):
        answers = [site.call(tool, path=f"src/{name}/build") for name in ("one", "three")]
        assert answers[0] == answers[1] and answers[0]["error"] == "ACCESS_DENIED"


def test_an_ignored_post_is_not_listed_or_found_and_no_draft_takes_its_place(make_site):
    files = {".gitignore": "mine*", "src/mine.md": post("Tea", SECRET), "src/a.md": post("Tea")}
    site = make_site(READ + '[posts]\nlocales.en = "src/{slug}.md"', files)
    assert [found["slug"] for found in site.ok("search_posts", query="tea")["matches"]] == ["a"]
    assert site.save("mine") == site.save("mine-too")
    assert site.save("mine")["error"] == "ACCESS_DENIED"


def test_a_hard_link_is_read_only_if_all_its_names_are_in_reach(site):
    os.link(site.root / "src/a.txt", site.root / "src/twin.txt")
    assert learned(site, "src/twin.txt") and site.build()["incomplete"] is False
    for number, secret in enumerate((".env", "src/salary.md")):
        os.link(site.write(secret, SECRET), site.root / f"src/{number}.txt")
        (site.root / f"src/to-{number}.txt").symlink_to(f"{number}.txt")
        assert not learned(site, f"src/{number}.txt")
        assert site.error("read_file", path=f"src/to-{number}.txt") == "ACCESS_DENIED"
    assert SECRET not in (build := site.build())["logTail"] and build["incomplete"]
    (site.root / "src/twin.txt").rename(site.root / "src/twin.pem")
    assert not learned(site, "src/a.txt")
    site.set_policy(READ + 'not_secret = ["src/1.txt"]\n' + PRINT_ALL + NO_LIMITS)
    assert not learned(site, "src/1.txt")


TESTS = shell_build("tests", "for t in $(find -L . -name '*.sh'); do sh $t || exit; done")


def with_tests(inputs, *keys):
    return "\n".join(["[files]", *keys, TESTS, f"inputs = {json.dumps(inputs)}", NO_LIMITS])


def gaps_named(site):
    found = json.loads(site.cli("policy", "check", "--json").stdout)["findings"]
    return [finding["subject"] for finding in found if finding["code"] == "kept-out"]


def test_a_failing_test_behind_a_built_in_deny_is_no_silent_pass(make_site):
    files = {"tests/ok.sh": "true", "tests/credentials/login.sh": "false"}
    files["tests/credentials/real.pem"] = SECRET
    posts = 'read = ["tests"]\n[posts]\nlocales.en = "tests/{slug}.md"'
    site = make_site(with_tests(["tests"], posts), files)
    site.save("a")
    with site.mcp() as agent:
        build = agent.build()
    assert (build["status"], build["incomplete"]) == ("succeeded", True)
    assert "policy check" in build["reason"] and "credentials" not in json.dumps(build)
    for command in (["policy", "check"], ["setup"], ["drafts", "show", "en/a"]):
        assert "tests/credentials/login.sh" in site.cli(*command).stdout, command
    assert "tests/credentials/login.sh" in str(review_policy(site.project))
    assert "incomplete" in site.cli("drafts", "list").stdout

    site.set_policy(with_tests(["tests"], 'not_secret = ["tests/credentials"]'))
    build = site.build()
    assert (build["status"], build["incomplete"]) == ("failed", True)
    assert gaps_named(site) == ["tests/credentials/real.pem"]
    site.set_policy(with_tests(["tests"], 'deny = ["credentials"]'))
    assert (site.build()["incomplete"], gaps_named(site)) == (False, [])


def test_links_and_named_inputs_leave_a_gap_until_the_owner_rules(make_site):
    files = {"tests/ok.sh": "true", "shared/bad.sh": "false", "ci/secrets/a.sh": "true", ".env": ""}
    site = make_site(files=files | {"tests/.env.test": "", "tests/.git/HEAD": ""})
    for link, target in {"more": "../shared", "env": "../.env", "gone": "x", "up": "."}.items():
        (site.root / "tests" / link).symlink_to(target)
    for inputs, keys, status, gaps in (
        (["tests"], "", "succeeded", ["tests/more"]),
        (["tests"], 'deny = ["/tests/more"]', "succeeded", []),
        (["tests"], 'deny = ["/shared"]', "succeeded", []),
        (["tests", "shared"], "", "failed", []),
        (["ci/secrets"], "", "succeeded", ["ci/secrets"]),
        (["ci/secrets"], 'not_secret = ["ci/secrets"]', "succeeded", []),
    ):
        site.set_policy(with_tests(inputs, keys))
        build = site.build()
        assert (build["status"], build["incomplete"]) == (status, bool(gaps)), (inputs, keys)
        assert gaps_named(site) == gaps


def test_not_secret_lifts_only_the_built_in_denies_of_what_it_names(make_site):
    lifted = ["src/ca.pem", "src/.env.example", "src/secrets/a.txt"]
    firm = ["src/salary.md", "src/.git/config", "policy.toml", "src/logs/a.log"]
    beside = ["src/other.pem", "src/secrets/b.txt", "src/credentials/id_rsa"]
    not_secret = f"not_secret = {json.dumps([*lifted, *firm, 'src/credentials', '.'])}\n"
    policy = READ.replace('"src"', '"."') + not_secret + '[metrics]\naccess_logs = ["src/logs"]\n'
    site = make_site(policy, dict.fromkeys([*lifted, *firm, *beside], "text"))
    readable = [p for p in (*lifted, *firm, *beside) if not site.error("read_file", path=p)]
    assert readable == lifted


def test_check_and_setup_name_tracked_files_that_ignore_rules_keep_from_a_build(site):
    git(site, "init")
    for path in ("src/data/table.csv", "src/old.orig", "src/.env.test", "src/data/untracked.csv"):
        site.write(path, "")
    site.write(".gitignore", "data/\n")
    git(site, "add", "--force", "src/data/table.csv", "src/old.orig", "src/.env.test")
    for command in (["policy", "check"], ["setup"]):
        result = site.cli(*command)
        assert "untracked" not in result.stdout
        assert "src/data/table.csv is tracked" in result.stdout
        assert "src/old.orig is tracked" in result.stdout
        assert "src/.env.test is tracked" in result.stdout
