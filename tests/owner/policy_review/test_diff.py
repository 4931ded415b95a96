import json

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from fumehood.owner.cli import fumehood
from harness import shell_build

READ = '[files]\nread = ["posts"]\n'
WIDER = '[files]\nread = ["posts", "notes"]\n'


def test_two_files_are_compared_in_real_files(site, tmp_path):
    for number in range(12):
        site.write(f"notes/{number}.md", "")
    new, old = str(site.write("policy.toml", WIDER)), str(site.write("../copy.toml", READ))
    wider = CliRunner().invoke(fumehood, ["policy", "diff", old, new])
    assert wider.exit_code == 1 and "files.read (line 2): adds notes" in wider.stdout
    assert "12 more files readable, among them notes/0.md" in wider.stdout
    narrower = CliRunner().invoke(fumehood, ["policy", "diff", new, old])
    assert narrower.exit_code == 0 and "12 fewer files readable" in narrower.stdout


def test_revisions_and_the_links_in_them(site, git, monkeypatch):
    def commit(tag):
        git("add", "--all")
        git("commit", "--message", tag)
        git("tag", tag)

    def verdict(*versions):
        result = site.cli("policy", "diff", "--json", *versions)
        found = json.loads(result.stdout)
        assert result.exit_code == (found["verdict"] == "wider")
        return found["verdict"]

    site.write("notes/salary.md", "")
    commit("none")
    site.set_policy("[fils]", approve=False)
    commit("invalid")
    site.write("policy.toml", READ)
    site.cli("policy", "approve", "--yes")
    commit("first")
    assert verdict() == verdict("HEAD") == verdict("first:policy.toml", "approved") == "same"
    assert verdict("none", "first") == verdict("invalid", "first") == "wider"
    assert verdict("first", "none") == "narrower"
    assert site.cli("policy", "diff", "first", "invalid").exit_code == 1
    (site.root / "posts").symlink_to("notes")
    commit("linked")
    assert verdict("first", "linked") == verdict("first") == verdict() == "wider"
    assert verdict("linked") == "same"
    monkeypatch.chdir(site.write("first", READ).parent)
    assert (verdict("./first"), verdict("first")) == ("same", "wider")


def test_a_policy_swapped_for_a_link_to_a_wider_one(site, git):
    site.set_policy(READ, approve=False)
    site.write("wide.toml", WIDER)
    git("add", "--all")
    git("commit", "--message", "Both")
    assert site.cli("policy", "diff", "HEAD").exit_code == 0
    site.project.policy_file.unlink()
    site.project.policy_file.symlink_to("wide.toml")
    assert "adds notes" in site.cli("policy", "diff", "HEAD").stdout


def test_an_unknown_version_is_wrong_usage_and_no_option_for_git(site, git):
    site.set_policy(READ, approve=False)
    for name in ("absent.toml", "--git-dir"):
        arguments = ["policy", "diff", "--policy", str(site.project.policy_file), "--", name]
        result = CliRunner().invoke(fumehood, arguments)
        assert result.exit_code == 2 and "neither a file nor a revision" in result.stderr


def test_names_stay_text_and_secrets_stay_out(site):
    site.set_policy(READ)
    for name in ("` <img src=x> ``", "\n\n# [a](b)", "\x1b[2J\u202e"):
        site.write(f"notes/{name}", "")
    token = "ghp_" + "A1b2" * 9
    build = shell_build("a", f"echo {token}; cat notes") + 'env.PASSWORD = "hunter2"'
    site.set_policy(WIDER + build, approve=False)
    for options in ((), ("--markdown",), ("--json",)):
        text = site.cli("policy", "diff", *options).stdout
        assert "<img src=x>" in text and "cat notes" in text
        assert not any(part in text for part in ("\x1b", "\u202e", token[4:], "hunter2"))
    html = MarkdownIt().render(site.cli("policy", "diff", "--markdown").stdout)
    assert "&lt;img" in html and not any(tag in html for tag in ("<img", "<a", "<h1"))


@pytest.mark.parametrize("secret", ["hunter2-and-3", "A1b2" * 9])
@pytest.mark.parametrize(
    "url",
    ["https://ci:{}@other.test/simple", "https://{}@other.test", "https://a.test/?token={}&b"],
)
def test_of_a_url_only_the_secret_is_hidden(site, no_engine, url, secret):
    site.set_policy(READ)
    index = f'env.INDEX = "{url.format(secret)}"'
    site.set_policy(READ + shell_build("a", "true") + index, approve=False)
    assert url.format("(looks like a secret)") in site.cli("policy", "diff").stdout
    assert "this looks like a secret" in site.cli("policy", "check").stdout
