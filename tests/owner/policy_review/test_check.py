import json
import os
import shutil

import pytest
from click.testing import CliRunner

from fumehood.owner.cli import fumehood
from fumehood.owner.doctor.installation import review_policy
from fumehood.owner.policy_review import secrets
from harness import REPOSITORY, shell_build

READ = '[files]\nread = ["posts"]\n'
BUILD = shell_build("a", "true")
FILL = "A1b2" * 12
# Put together here, so that no scanner takes this file for a leak.
PLANTED = {
    "a private key": "-----BEGIN RSA PRIVATE" + " KEY-----",
    "an AWS access key": "AKIA" + FILL[:16].upper(),
    "a GitHub token": "ghp_" + FILL[:36],
    "a GitLab token": "glpat-" + FILL[:20],
    "a Slack token": "xoxb-1" + FILL[:20],
    "a Slack webhook": "https://hooks.slack.com/services/T1/B1/" + FILL[:24],
    "a Stripe key": "sk_live_" + FILL[:24],
    "a Google API key": "AIza" + FILL[:35],
    "a model provider's key": "sk-ant-" + FILL,
    "an npm token": "npm_" + FILL[:36],
    "a password in a URL": f"postgres://app:{FILL[:8]}@db/app",
    "a key or password": f'"API_KEY": "{FILL}"',
}


def check(site):
    result = site.cli("policy", "check", "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (not found["ok"])
    return found


def test_the_example_policy_passes():
    arguments = ["policy", "check", "--json", "--policy", str(REPOSITORY / "policy.toml")]
    result = CliRunner().invoke(fumehood, arguments)
    assert result.exit_code == 0
    assert json.loads(result.stdout)["findings"] == json.loads(result.stdout)["leftOut"] == []


@pytest.mark.parametrize(
    ("text", "rank", "code", "line", "words"),
    [
        ("[files]\nreed = []", "error", "invalid", 2, "files.reed"),
        ('[files]\nread = ["."]\ndeny = ["*.sql"]', "danger", "repository-exposed", 2, "whole"),
        ('[files]\nread = ["home"]', "danger", "home-exposed", 2, "home directory"),
        ('[files]\nread = ["away"]', "warning", "link-leaves-site", 2, "elsewhere"),
        ('[files]\nread = ["policy.toml"]', "warning", "always-denied", 2, "the policy file"),
        ('[files]\nread = ["posts",\n"postz"]', "warning", "missing-path", 3, "postz"),
        (
            '[files]\nread = ["new"]\n[posts]\nlocales.en = "new/{slug}.md"',
            "note",
            "missing-path",
            2,
            "new",
        ),
        ('[files]\nread = ["data"]', "warning", "secret-name", 2, "data/users.sql"),
        (READ + 'deny = ["privat/"]', "note", "idle-deny", 3, "privat/"),
        ('[metrics]\npagespeed = ["reports"]', "note", "missing-path", 2, "reports"),
        (shell_build("a", "true", "node:22"), "warning", "image-not-pinned", 2, "node:22"),
        (BUILD + f'env.API_TOKEN = "{FILL}"', "danger", "secret-in-policy", 4, "API_TOKEN"),
        (BUILD + f'env.A = "ghp_{FILL}"', "danger", "secret-in-policy", 4, "env.A"),
        (BUILD + 'timeout = "2h"', "warning", "loose-limit", 4, "timeout"),
        (READ + '[limits]\ndefault = "999/second"', "warning", "loose-limit", 4, "default"),
        ("[review]\nwebhook = true", "note", "network", 2, "webhook"),
    ],
)
def test_a_finding(site, no_engine, tmp_path, monkeypatch, text, rank, code, line, words):
    for path in ("posts/passwords.md", "data/users.sql"):
        site.write(path, "")
    for link, target in (("home", "user"), ("away", "elsewhere")):
        (tmp_path / target).mkdir()
        (site.root / link).symlink_to(tmp_path / target)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    site.set_policy(text, approve=False)
    found = check(site)
    (finding,) = found["findings"]
    assert (finding["rank"], finding["code"], finding["line"]) == (rank, code, line)
    assert words in finding["message"] and finding["fix"] and FILL not in json.dumps(found)
    assert found["ok"] == (rank == "note" and not found["leftOut"])
    assert not (site.root / "postz").exists()


@pytest.mark.parametrize("image", [f"node@sha256:{'0' * 64}", f"sha256:{'0' * 64}", "0" * 64])
def test_a_digest_or_an_id_is_a_pin(site, no_engine, image):
    site.set_policy(shell_build("a", "true", image), approve=False)
    assert check(site) == {"ok": True, "findings": [], "files": 0, "leftOut": []}


def test_a_scan_that_cannot_run_fails_the_check(site, no_engine):
    site.write("posts/a.md", PLANTED["a GitHub token"])
    site.set_policy(READ, approve=False)
    found = check(site)
    assert not found["ok"] and "no container engine" in found["leftOut"][0]
    assert [warning.detail for warning in review_policy(site.project)] == found["leftOut"][:1]
    assert not site.project.engine_record.exists()


def test_the_scan_says_where_and_what_kind_but_never_the_secret(site, tmp_path):
    assert list(PLANTED) == [kind for kind, _, _ in secrets.KINDS]
    expected = {}
    for number, (kind, secret) in enumerate(PLANTED.items()):
        site.write(f"posts/{number % 3}/{number}.md", f"Text\n\nsome {secret} here\n")
        expected[f"posts/{number % 3}/{number}.md:3"] = kind
    token = PLANTED["a GitHub token"]
    site.write("config.toml", token)
    site.write("posts/wide.txt", f"\n{token}".encode("utf-16"))
    expected |= {"config.toml:1": "a GitHub token", "posts/wide.txt:2": "a GitHub token"}
    site.write("posts/example.md", f"{token} <!-- {secrets.NOT_A_SECRET} -->")
    site.write("posts/prose.md", "Set the token: /docs/how-to-make-a-long-task-list for a@b.")
    for out_of_reach in ("posts/.env", "notes/a.md", "../outside/a.md"):
        site.write(out_of_reach, token)
    (site.root / "posts/link.md").symlink_to("../notes/a.md")
    (site.root / "away").symlink_to(tmp_path / "outside")
    os.mkfifo(site.root / "posts/pipe")
    # Were the unapproved runtime or image used, nothing would start.
    build = shell_build("a", "true", "absent", inputs=["config.toml", "away"])
    site.set_policy(READ + build + '[sandbox]\nruntime = "absent"', approve=False)

    def scanned():
        found = check(site)
        assert FILL[:8] not in json.dumps(found)
        hits = [f["message"] for f in found["findings"] if f["code"] == "secret-content"]
        return {hit.split()[0]: hit[:-1].partition(" hold ")[2] for hit in hits}, found["leftOut"]

    hits, (left_out,) = scanned()
    assert hits == expected and "outside the repository, and not approved" in left_out
    site.set_policy(READ + build)
    assert scanned() == (expected | {"away/a.md:1": "a GitHub token"}, [])
    assert not site.leftovers()


def test_a_large_file_is_scanned_to_its_end_and_marked_lines_are_listed(site):
    token, filler = PLANTED["a GitHub token"], "word " * 15 + "\n"
    site.write("posts/long.txt", filler * 120_000 + token)
    site.write("posts/wide.txt", (filler * 60_000 + token).encode("utf-16"))
    site.write("posts/cut.txt", " " * (4 * 2**20 - 20) + token)
    site.write("posts/marked.md", f"{token} {secrets.NOT_A_SECRET}\n{token}\n{token}")
    site.set_policy(READ, approve=False)
    found = check(site)
    assert found["leftOut"] == []
    assert {(finding["rank"], finding["message"].split()[0]) for finding in found["findings"]} == {
        ("danger", "posts/long.txt:120001"),
        ("danger", "posts/wide.txt:60001"),
        ("danger", "posts/cut.txt:1"),
        ("note", "posts/marked.md:1"),
        ("danger", "posts/marked.md:2"),
        ("danger", "posts/marked.md:3"),
    }


def test_a_finding_can_be_acknowledged_with_a_reason(site):
    site.write("tests/test_password_form.py", "")
    policy = shell_build("a", "true", inputs=["."])
    site.set_policy(policy)
    ids = [finding["id"] for finding in check(site)["findings"]]
    assert ids == [
        "repository-exposed:builds.a.inputs: .",
        "secret-name:tests/test_password_form.py",
    ]
    assert f'"{ids[1]}" = "WHY"' in site.cli("policy", "check").stdout

    policy += "[acknowledged]\n" + "".join(f'"{name}" = "It is public."\n' for name in ids)
    site.set_policy(policy, approve=False)
    found = check(site)
    assert found["ok"] and [f["fix"] for f in found["findings"]] == [
        *["Acknowledged: It is public."] * 2,
        "Run `fumehood policy approve`.",
    ]
    shown = site.cli("policy", "diff")
    assert shown.exit_code == 1 and ids[1] in shown.stdout and "It is public." in shown.stdout

    site.write("tests/passwords.py", "")
    assert not check(site)["ok"]
    site.set_policy(policy.replace("It is public.", " "), approve=False)
    assert check(site)["findings"][0]["rank"] == "error"


@pytest.mark.parametrize("secret", [".env", "posts/private/pay.txt", "notes/local.py"])
@pytest.mark.parametrize("duplicate", [os.link, shutil.copy, shutil.copy2])
def test_a_copy_or_hard_link_of_a_denied_file_is_a_danger(site, secret, duplicate):
    site.write(".gitignore", "local.py\n")
    site.write(secret, "something private")
    site.write("posts/other.txt", "something  public")
    site.set_policy(READ + 'deny = ["private/"]', approve=False)
    assert check(site)["ok"]
    name = "pay.txt" if secret.endswith(".txt") else "default-settings.txt"
    duplicate(site.root / secret, site.root / "posts" / name)
    os.utime(site.root / secret)  # In a fresh checkout, either may be the newer.
    worst = check(site)["findings"][0]
    assert (worst["rank"], worst["id"]) == ("danger", f"secret-copy:posts/{name}")
    assert secret in worst["message"]


def test_an_acknowledged_secret_may_move_but_not_change(site):
    token = PLANTED["a GitHub token"]
    site.write("posts/a.md", token)
    site.set_policy(READ, approve=False)
    (found,) = check(site)["findings"]
    site.set_policy(READ + f'[acknowledged]\n"{found["id"]}" = "Made up."', approve=False)
    site.write("posts/a.md", f"A new first line.\r\n{token}\r\n")
    assert check(site)["ok"]
    site.write("posts/a.md", token.replace("A", "B"))
    assert not check(site)["ok"]


def test_a_denied_copy_of_an_allowed_file_is_no_danger(site):
    site.write("out/.keep", "")
    shutil.copy2(site.write("posts/logo.svg", "<svg>a logo</svg>"), site.root / "out")
    shutil.copy(site.write("posts/env.example", "TOKEN=fill-me-in"), site.root / ".env")
    site.set_policy(READ + 'deny = ["out/"]', approve=False)
    assert check(site)["ok"]


def test_sarif_points_at_the_line_from_the_top_of_the_repository(site, git, no_engine):
    file = site.write("my site/policy.toml", '[files]\nread = ["[a](b)"]')
    result = CliRunner().invoke(fumehood, ["policy", "check", "--sarif", "--policy", str(file)])
    log = json.loads(result.stdout)
    (found,) = log["runs"][0]["results"]
    assert (result.exit_code, log["version"], found["level"]) == (1, "2.1.0", "warning")
    assert {"id": found["ruleId"]} in log["runs"][0]["tool"]["driver"]["rules"]
    assert r"\[a\](b)" in found["message"]["text"]
    assert found["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20site/policy.toml"},
        "region": {"startLine": 2},
    }
