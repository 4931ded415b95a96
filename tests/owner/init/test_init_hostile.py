"""A repository may be a stranger's, and `init` approves what it writes."""

import os

import pytest

from fumehood.core.approval import PolicyInForce
from fumehood.owner.init.generator import generators
from fumehood_common.paths import is_within


def mounted(site):
    return set(PolicyInForce(site.project).get().places.values())


def test_existing_policy_is_neither_overwritten_nor_approved(repository):
    site = repository({"hugo.toml": "", "policy.toml": '[files]\nread = ["."]\n'})
    assert site.init().exit_code == 1
    assert (site.root / "policy.toml").read_text() == '[files]\nread = ["."]\n'
    assert not site.project.approval.exists()


def test_dangling_link_does_not_choose_where_the_policy_is_written(repository, tmp_path):
    site = repository({"hugo.toml": ""})
    (site.root / "policy.toml").symlink_to(tmp_path / "elsewhere.toml")
    assert site.init().exit_code == 1
    assert not (tmp_path / "elsewhere.toml").exists()


@pytest.mark.parametrize(
    "named",
    [
        *("../outside", "{outside}", "text/../../outside", ".", "./", "~", ".git", ".github"),
        *("node_modules", "secrets", "public", "--help", "{{slug}}", "$(id)", "a\x1b[2Jb"),
    ],
)
def test_configuration_cannot_name_just_any_path(repository, tmp_path, named):
    named = named.format(outside=tmp_path / "outside")
    keys = ("contentDir", "staticDir", "source")
    config = "".join(f'{key} = "{named}"\n' for key in keys)
    config += f'[languages.en]\ncontentDir = "{named}"\n'
    site = repository({"hugo.toml": config}, f"{named}/posts/a.md", "content/posts/a.md")
    policy = site.proposed()
    assert set(policy["builds"]["preview"]["inputs"]) <= {"hugo.toml", "content"}
    assert all(is_within(real, str(site.root)) and real != str(site.root) for real in mounted(site))
    assert "\x1b" not in site.said


def test_configuration_can_name_a_plain_directory_but_no_argument(repository):
    site = repository({"hugo.toml": 'contentDir = "my yazılar"\n'}, "my yazılar/posts/a.md")
    build = site.proposed()["builds"]["preview"]
    assert build["inputs"] == ["hugo.toml", "my yazılar"]
    assert build["command"] == generators()["hugo"].build["command"]


def test_names_cannot_add_policy_text(repository):
    injected = '_a"]\n[builds.evil]\ncommand = ["id"]\n#\x1b[2J'
    site = repository({"_config.yml": 'lang: en"]\n'}, f"{injected}/a", f"_posts/{injected}/a.md")
    assert site.proposed()["builds"].keys() == {"preview"}
    assert "evil" not in (site.root / "policy.toml").read_text()
    assert "\x1b" not in site.said


@pytest.mark.parametrize("link", ["static", "content", "content/posts", ".lighthouseci"])
@pytest.mark.parametrize("target", ["outside", "site", "site/.git"])
def test_linked_directory_is_left_out_and_shown(repository, tmp_path, link, target):
    site = repository({"hugo.toml": ""}, "../outside/posts/a.md", ".git/config", "layouts/a.html")
    (site.root / link).parent.mkdir(exist_ok=True)
    (site.root / link).symlink_to(tmp_path / target)
    site.proposed()
    allowed = {str(site.root / name) for name in ("hugo.toml", "layouts", "content")}
    assert str(site.root / "layouts") in mounted(site)
    assert all(any(is_within(real, place) for place in allowed) for real in mounted(site))
    assert f"{link} -> {tmp_path / target}" in site.said


def test_linked_or_special_configuration_is_not_read(repository, tmp_path):
    site = repository({"../config.toml": 'baseURL = "/"\n'})
    (site.root / "config.toml").symlink_to(tmp_path / "config.toml")
    os.mkfifo(site.root / "Gemfile")
    assert "builds" not in site.proposed()


def test_output_inside_an_input_is_denied(repository):
    site = repository({"mkdocs.yml": "site_dir: docs/built\n"}, "docs/a.md", "docs/built/a.html")
    site.proposed()
    rules = PolicyInForce(site.project).get().inputs["preview"].rules
    assert rules.judge("docs/a.md").allowed
    assert not rules.judge("docs/built/a.html").allowed


@pytest.mark.timeout(20)
@pytest.mark.parametrize("filler", [" ", "\n", "[en]\n", " en:\n", "a", "gem "])
def test_huge_configuration_is_read_quickly(repository, filler):
    text = filler * (300_000 // len(filler))
    site = repository({"hugo.toml": text, "hugo.yaml": text, "Gemfile": text})
    assert "preview" in site.proposed()["builds"]
