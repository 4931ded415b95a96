import json
import tomllib
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from fumehood.owner.connect import json_text
from fumehood.owner.connect.hosts import HOSTS
from harness import BLOG_POLICY, SECRET, Site, mcp_session

URL = "http://127.0.0.1:8765/mcp"
PROJECT_FILES = {
    "claude-code": ".mcp.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "günlük notes", "", approve=False)


def servers(host, text):
    if host == "codex":
        return tomllib.loads(text)["mcp_servers"]
    return json.loads(text)["servers" if host == "vscode" else "mcpServers"]


def printed(site, host, *options):
    return servers(host, site.cli("connect", host, *options).stdout)["fumehood"]


def is_kept(before, after):
    """Whether every byte is still there, in order."""
    rest = iter(after)
    return all(byte in rest for byte in before)


def test_the_printed_command_serves_from_any_directory_with_a_bare_path(make_site, tmp_path):
    site = make_site(BLOG_POLICY, {"content/posts/a.md": "Hello", "public/images/a.txt": ""})
    entry = printed(site, "claude-desktop")
    (tmp_path / "fumehood.py").write_text("raise SystemExit('the wrong fumehood')")
    entry["env"]["PATH"] = "/nowhere"
    with mcp_session(StdioServerParameters(**entry, cwd=tmp_path)) as agent:
        assert agent.ok("read_file", path="content/posts/a.md")["content"] == "Hello"


@pytest.mark.parametrize("host", HOSTS)
def test_every_host_gets_the_same_command_and_printing_writes_nothing(site, host, home):
    entry = printed(site, host)
    assert entry.items() >= printed(site, "claude-desktop").items()
    assert Path(entry["command"]).is_absolute()
    assert entry["args"][-1] == str(site.project.policy_file)
    assert [file.name for file in site.root.iterdir()] == ["policy.toml"]
    assert not home.exists()


def test_the_state_directory_is_carried_only_when_it_was_moved(site, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUMEHOOD_STATE_DIR", "state")
    assert printed(site, "codex")["env"] == {"FUMEHOOD_STATE_DIR": str(tmp_path / "state")}
    monkeypatch.delenv("FUMEHOOD_STATE_DIR")
    assert "env" not in printed(site, "codex")


@pytest.mark.parametrize(("host", "path"), PROJECT_FILES.items())
def test_write_makes_the_projects_file_once(site, host, path):
    result = site.cli("connect", host, "--write")
    file = site.root / path
    assert file.read_text() == result.stdout
    first = file.stat().st_ino
    assert "Already in" in site.cli("connect", host, "--write").stderr
    assert file.stat().st_ino == first


@pytest.mark.parametrize(
    "before",
    [
        '{"z": 1.50, "servers": {"other": {"command": "\\u00e9"}}, "a": []}',
        '{\n  // "servers": {},\n  "url": "http://x/*y*/" // last\n}\n',
        '{\n  "servers": {\n    "other": {"args": [",]",],}, /* } */\n  },\n}',
        '{"servers": { // none yet\n}, "inputs": [{"id": "other"} // mine\n]}',
        '{"servers": {"hidden": {}}, "servers": {}, "inputs": []}',
    ],
)
@pytest.mark.parametrize("options", [(), ("--url", URL)])
def test_write_only_adds_to_json(site, before, options):
    file = site.write(".vscode/mcp.json", before)
    for _ in range(2):
        assert site.cli("connect", "vscode", "--write", *options).exit_code == 0
    assert is_kept(before, file.read_text())
    after = json_text.parse(file.read_text())
    assert after["servers"]["fumehood"] == printed(site, "vscode", *options)
    assert [i["id"] for i in after.get("inputs", [])].count("fumehood-token") == bool(options)


def test_write_follows_the_files_own_style_link_and_mode(site, tmp_path):
    def styled(document):
        return ("\ufeff" + json.dumps(document, indent="\t", ensure_ascii=False)).replace(
            "\n", "\r\n"
        )

    document = {"z": "ş", "mcpServers": {"other": {"command": "x"}}, "a": 1}
    target = site.root / "shared.json"
    target.write_bytes(styled(document).encode())
    target.chmod(0o664)
    (site.root / ".mcp.json").symlink_to(target)
    site.cli("connect", "claude-code", "--write")
    document["mcpServers"]["fumehood"] = printed(site, "claude-code")
    assert target.read_bytes() == styled(document).encode()
    assert (site.root / ".mcp.json").is_symlink()
    assert target.stat().st_mode & 0o777 == 0o664


def test_a_repositorys_link_does_not_lead_the_write_out_of_the_site(site, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "settings.json"
    (site.root / ".mcp.json").symlink_to(elsewhere)
    assert "leaves the site" in site.cli("connect", "claude-code", "--write").stderr
    assert not elsewhere.exists()


def test_variables_that_the_owner_added_stay(site):
    file = site.write(".mcp.json", '{"mcpServers": {"fumehood": {"env": {"MINE": "1"}}}}')
    site.cli("connect", "claude-code", "--write")
    assert json.loads(file.read_text())["mcpServers"]["fumehood"]["env"]["MINE"] == "1"


@pytest.mark.parametrize(
    "before",
    [
        '# Mine\nmodel = "x"  # why\n\n[mcp_servers.other]\ncommand = "y"\n\n[tui]\na = 1\n',
        '\ufeffmodel = "x"\r\n[mcp_servers.a]\r\nb = 1\r\n[tui]\r\n[mcp_servers.c]\r\nd = 1\r\n',
        'mcp_servers = { other = { command = "y" } }\n',
        'model = "x" # no line end',
    ],
)
def test_write_only_adds_to_toml(site, before):
    file = site.write(".codex/config.toml", before)
    assert site.cli("connect", "codex", "--write").exit_code == 0
    after = file.read_bytes().decode()
    assert is_kept(before, after)
    assert after.count("\r") == (after.count("\n") if "\r" in before else 0)
    assert servers("codex", after.lstrip("\ufeff"))["fumehood"] == printed(site, "codex")


@pytest.mark.parametrize(
    ("host", "before"),
    [
        ("gemini", '{"mcpServers": {"fumehood": {"command": "old", "timeout": 5}}}'),
        (
            "codex",
            '[mcp_servers.fumehood]\ntimeout = 5\n[mcp_servers.fumehood.env]\nDOCKER_HOST = "b"\n',
        ),
    ],
)
def test_a_new_transport_replaces_the_old_and_keeps_the_owners_keys(site, host, before):
    file = site.write(PROJECT_FILES[host], before)
    for options in ((), ("--url", URL), ()):
        site.cli("connect", host, "--write", *options)
        wanted = printed(site, host, *options) | {"timeout": 5}
        assert servers(host, file.read_text()) == {"fumehood": wanted}


@pytest.mark.parametrize(
    ("host", "before"),
    [
        ("cursor", b'{"mcpServers": {'),
        ("cursor", b"[]"),
        ("cursor", b'{"mcpServers": null}'),
        ("cursor", b'{"mcpServers": {"fumehood": {/* mine */}}}'),
        ("cursor", "{}".encode("utf-16")),
        ("codex", b"model = \n"),
    ],
)
def test_a_file_that_cannot_be_kept_is_refused_with_what_to_paste(site, host, before):
    file = site.write(PROJECT_FILES[host], before)
    result = site.cli("connect", host, "--write")
    assert result.exit_code == 1
    assert f"{file} is left as it was" in result.stderr
    assert "fumehood" in servers(host, result.stdout)
    assert file.read_bytes() == before


def test_sites_share_a_user_wide_file(tmp_path, home):
    sites = [Site(tmp_path / owner / "blog", "", approve=False) for owner in "abc"]
    for site in sites + sites:
        site.cli("connect", "claude-desktop", "--write")
    [file] = home.rglob("claude_desktop_config.json")
    found = servers("claude-desktop", file.read_text())
    assert list(found) == ["fumehood", "fumehood-blog", "fumehood-2"]
    assert [e["args"][-1] for e in found.values()] == [str(s.project.policy_file) for s in sites]


@pytest.mark.parametrize(
    ("host", "url_key", "reference"),
    [
        ("claude-code", "url", "Bearer ${FUMEHOOD_TOKEN}"),
        ("cursor", "url", "Bearer ${env:FUMEHOOD_TOKEN}"),
        ("vscode", "url", "Bearer ${input:fumehood-token}"),
        ("codex", "url", 'bearer_token_env_var = "FUMEHOOD_TOKEN"'),
        ("gemini", "httpUrl", "Bearer ${FUMEHOOD_TOKEN}"),
    ],
)
def test_http_refers_to_the_token_and_never_holds_it(site, host, url_key, reference, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_TOKEN", SECRET)
    result = site.cli("connect", host, "--write", "--url", URL)
    text = (site.root / PROJECT_FILES[host]).read_text()
    assert servers(host, text)["fumehood"][url_key] == URL
    assert reference in text
    assert SECRET not in text + result.output


@pytest.mark.parametrize("url", ["localhost:8765", f"{URL}?token=x", "http://a:b@localhost/mcp"])
def test_a_url_must_be_plain(site, url):
    assert site.cli("connect", "cursor", "--url", url).exit_code == 2


def test_claude_desktop_is_told_what_to_use_instead_of_a_url(site):
    result = site.cli("connect", "claude-desktop", "--url", URL)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--compose" in result.stderr


def test_compose_needs_no_local_policy_and_names_absolute_paths(tmp_path, monkeypatch):
    site = Site(tmp_path)
    file = site.write("compose.yaml", "")
    site.write("bin/docker", "").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "bin")
    entry = printed(site, "cursor", "--compose", "compose.yaml")
    assert entry["command"] == str(tmp_path / "bin/docker")
    assert " ".join(entry["args"]) == f"compose -f {file} exec -T broker fumehood serve"
    assert "fumehood init" in site.cli("connect", "cursor").stderr


@pytest.mark.parametrize("host", PROJECT_FILES)
def test_a_host_with_its_own_tools_gets_rules_that_parse(site, host):
    site.write(".env", SECRET)
    advice = site.cli("connect", host).stderr
    assert "its own shell and file tools" in advice
    blocks = [block[3:].split(":\n", 1) for block in advice.split("\n\n") if block[:3] == "In "]
    for file, text in blocks:
        parse = {".json": json.loads, ".toml": tomllib.loads}.get(Path(file).suffix, str.split)
        assert parse(text)
    rules = "".join(text for _, text in blocks).replace("\\", "")
    assert ".env" in rules
    assert str(site.project.state_root) in rules
    assert "fumehood" in rules
