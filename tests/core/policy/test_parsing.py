import json
import os
import tomllib

import jsonschema
import pytest

from fumehood.core import approval
from fumehood.core.policy.parse import InvalidPolicy, parse_policy
from harness import BLOG_POLICY, REPOSITORY

BUILD = '[builds.a]\nimage = "fumehood-hugo"\ncommand = ["hugo"]\n'
READ = '[files]\nread = ["posts"]\n'
MISTAKES = [
    ("[file]", "file", 1, "did you mean `files`"),
    ('\n[files]\nreed = ["VALUE"]', "files.reed", 3, "did you mean `read`"),
    ('[files]\nread = "VALUE"', "files.read", 2, "list in brackets"),
    ('[files]\nread = [\n  "a",\n  "../VALUE",\n]', "files.read", 4, "inside `root`"),
    ('[files]\nread = ["/VALUE"]', "files.read", 2, "relative"),
    ('[files]\nread = ["VALUE/*.md"]', "files.read", 2, "no wildcard"),
    ('[files]\ndeny = ["!VALUE"]', "files.deny", 2, "cannot be undone"),
    ('[files]\ndeny = ["VALUE[[:digit:]]"]', "files.deny", 2, "[0-9]"),
    ("[files]\nread = []\nREAD = []", "files.READ", 2, "given twice"),
    ("[files]\nread = [“VALUE”]", None, 2, "straight quotes"),
    ("version =\xa01", None, 1, "no-break space"),
    ("version = 2", "version", 1, "should be 1"),
    ('root = "VALUE"', "root", 1, "no such directory"),
    (READ + '[posts]\nlocales.en = "posts/VALUE.md"', "posts.locales.en", 4, "{slug}"),
    (READ + '[posts]\nlocales.en = "VALUE/{slug}.md"', "posts.locales.en", 4, "not readable"),
    (
        READ + '[posts]\naccept = "automatic"\nlocales.en = "posts/{slug}.md"',
        "posts.accept",
        4,
        "draft_flag",
    ),
    ('[builds.a]\nimage = "x"', "builds.a.command", 1, "required"),
    (BUILD + 'timeout = "VALUE"', "builds.a.timeout", 4, '"2m"'),
    (BUILD + "memory = 512", "builds.a.memory", 4, '"512MiB"'),
    (BUILD + 'memory = "1MiB"', "builds.a.memory", 4, "at least"),
    (BUILD + "env = { A = 1 }", "builds.a.env.A", 4, "in quotes"),
    ('[limits]\nread_file = "VALUE"', "limits.read_file", 2, '"5/minute"'),
    ('[limits]\nread_files = "5/minute"', "limits.read_files", 2, "`read_file`"),
    (READ + '[expect]\nallow = ["posts/a.md",\n"VALUE"]', "expect.allow", 5, "entry 2 is out of"),
    (READ + '[expect]\ndeny = ["posts/VALUE"]', "expect.deny", 4, "within reach"),
    ('[files]\nread = ["VALUE/b"]\n[expect]\ndeny = ["VALUE"]', "expect.deny", 4, "within reach"),
    (BUILD + 'inputs = ["VALUE"]\n[expect]\ndeny = ["VALUE/a"]', "expect.deny", 6, "within reach"),
]


@pytest.mark.parametrize(("text", "key", "line", "fix"), MISTAKES)
def test_a_mistake_has_key_line_and_fix_but_no_value(site, load, text, key, line, fix):
    with pytest.raises(InvalidPolicy) as invalid:
        load(text)
    (mistake,) = invalid.value.mistakes
    assert (mistake.key, mistake.line) == (key, line)
    assert fix in mistake.message
    assert "VALUE" not in str(mistake) and str(site.root) not in str(mistake)


def test_assertions_that_hold_load_until_a_link_breaks_one(site, load):
    text = READ + '[expect]\nallow = ["posts/a.md"]\ndeny = ["posts/.env", "notes"]'
    site.write("notes/inner/a.md", "")
    assert load(text).policy.expect.deny == ["posts/.env", "notes"]
    (site.root / "posts").symlink_to("notes/inner")
    with pytest.raises(InvalidPolicy, match="entry 2 is within reach"):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(encoding):
    text = BLOG_POLICY.replace("private", "özel")
    assert parse_policy(text.replace("\n", "\r\n").encode(encoding)) == parse_policy(text.encode())


def test_a_legacy_encoding_is_refused_rather_than_guessed():
    with pytest.raises(InvalidPolicy, match=r"line 2.*UTF-8"):
        parse_policy('[files]\ndeny = ["özel"]'.encode("cp1254"))


def test_the_state_directory_cannot_be_mounted(site):
    project = site.project._replace(state_root=site.root / "data/state")
    assert approval.load(project, b'[files]\nread = ["data/other"]').reads.places
    for text in ('[files]\nread = ["data"]', '[metrics]\npagespeed = ["data/state/x"]'):
        with pytest.raises(InvalidPolicy, match=r"line 2.*state directory"):
            approval.load(project, text.encode())


def test_an_engine_socket_cannot_be_mounted_even_through_a_link(site, load, tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    os.symlink(tmp_path / "run", site.root / "posts")
    assert load(READ).reads.mounts
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/run/engine.sock")
    with pytest.raises(InvalidPolicy, match="engine's socket"):
        load(READ)


def test_the_schema_takes_the_example_and_refuses_an_unknown_key(site):
    validator = jsonschema.Draft202012Validator(json.loads(site.cli("policy", "schema").stdout))
    validator.check_schema(validator.schema)
    validator.validate(tomllib.loads((REPOSITORY / "policy.toml").read_text()))
    assert not validator.is_valid({"files": {"reed": []}})
