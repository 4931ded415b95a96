"""The commands that stand on their own: demo, doctor and call."""

import hashlib
import json
import os
import subprocess
import sys
from pkgutil import iter_modules

import click
import pytest
from click.testing import CliRunner

from fumehood.core.engine_record import recorded_socket
from fumehood.owner import cli
from fumehood.owner.cli import fumehood
from harness import BLOG_POLICY, FUMEHOOD, REPOSITORY, post


def test_the_list_of_commands_agrees_with_their_modules():
    modules = [found.name for found in iter_modules(cli.__path__) if found.name[0] != "_"]
    assert list(cli.SUMMARIES) == modules
    for name, summary in cli.SUMMARIES.items():
        _, command, _ = fumehood.resolve_command(click.Context(fumehood), [name])
        assert (command.name, command.get_short_help_str(200)) == (name, summary)


@pytest.mark.parametrize("name", [None, "audit", "broker", "call", "serve"])
def test_a_quick_command_loads_no_other_and_nothing_slow(name):
    code = (
        "import sys; from fumehood.owner.cli import fumehood\n"
        "fumehood(standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", code, *filter(None, [name]), "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    commands = [each for each in cli.SUMMARIES if f"{cli.__name__}.{each}" in loaded]
    assert commands == ([name] if name else [])
    assert not {"docker", "mcp", "pydantic", "rich"} & set(loaded)


def test_the_demo_fits_a_screen_and_leaves_the_example_alone():
    def example():
        return {path: path.stat().st_mtime_ns for path in (REPOSITORY / "examples").rglob("*")}

    before = example()
    shown = subprocess.run([FUMEHOOD, "demo"], capture_output=True, text=True, check=True).stdout
    for expected in ("ACCESS_DENIED", "INVALID_FRONT_MATTER  Line 3", "<h1>Çeker", "RATE_LIMITED"):
        assert expected in shown
    assert len(shown.splitlines()) < 24
    assert "\x1b" not in shown
    assert example() == before


def test_the_doctor_tries_the_promises(make_site):
    site = make_site(BLOG_POLICY, {"content/posts/en/a.md": post()})
    report = site.cli("doctor", "--json")
    checks = json.loads(report.stdout)["checks"]
    assert [check for check in checks if check["status"] == "failed"] == []
    assert {"S1 server", "S4 secrets", "S5 network", "S6 memory"} <= {c["name"] for c in checks}
    assert report.exit_code == 0


def test_the_doctor_gives_the_fix_for_each_failure(make_site, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    site = make_site("")
    site.write("policy.toml", BLOG_POLICY)
    report = site.cli("doctor")
    assert report.exit_code == 1
    assert "Fix: Run `fumehood policy approve`" in report.stdout
    assert "Fix: Start Docker" in report.stdout


def test_the_current_docker_context_names_the_engine(make_site, tmp_path, monkeypatch):
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"colima").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    endpoint = {"Host": f"unix://{tmp_path}/colima.sock", "SkipTLSVerify": False}
    meta.write_text(
        json.dumps({"Name": "colima", "Metadata": {}, "Endpoints": {"docker": endpoint}})
    )
    (tmp_path / "config.json").write_text('{"currentContext": "colima"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    assert recorded_socket(make_site("").project) == f"{tmp_path}/colima.sock"


def test_call_prints_tables_or_json_and_exits_by_the_outcome(make_site):
    site = make_site(BLOG_POLICY, {"content/posts/en/a.md": post("Çay", tags="[a, b]")})
    heading, row = site.cli("call", "get_post_list").stdout.splitlines()[-2:]
    assert heading.split() == ["slug", "locale", "title", "date", "tags", "draft", "path"]
    assert row.split()[:4] == ["a", "en", "Çay", "2026-03-15"]
    refused = site.cli("call", "read_file", "-", "--json", input='{"path": ".env"}')
    assert (refused.exit_code, json.loads(refused.stdout)["error"]) == (1, "ACCESS_DENIED")
    assert site.cli("call", "read_file", "{broken").exit_code == 2
    assert site.cli("call", "read_file", "[]").exit_code == 1


def test_help_imports_nothing_heavy():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([FUMEHOOD, "--help"], capture_output=True, text=True, env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"mcp", "pydantic", "docker", "rich", "asyncio"}


def test_the_shell_gets_completions():
    environment = {
        "_FUMEHOOD_COMPLETE": "bash_complete",
        "COMP_WORDS": "fumehood drafts a",
        "COMP_CWORD": "2",
    }
    assert CliRunner().invoke(fumehood, env=environment).stdout == "plain,accept\n"


def test_purge_removes_one_projects_state_after_asking(make_site):
    site, other = make_site(BLOG_POLICY, {"content/posts/en/a.md": post()}), make_site("")
    site.save("waiting")
    assert {site.project, other.project} <= set(site.project.siblings())
    assert site.cli("purge", input="n\n").exit_code == 1
    assert "en/waiting" in site.cli("drafts", "list").stdout
    assert site.cli("purge", "--yes").exit_code == 0
    assert (site.project.directory.exists(), other.project.directory.exists()) == (False, True)
    assert (site.leftovers(), site.broker) == ([], None)
    assert (site.root / "content/posts/en/a.md").exists()
