"""The README and the manual: their links lead somewhere, and their examples run."""

import re
import shlex
import shutil
from contextlib import chdir

import click
import pytest
from click.testing import CliRunner

from fumehood.core.policy.parse import parse_policy
from fumehood.owner.cli import fumehood
from harness import REPOSITORY, post

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
# These run until they are stopped, or need another site. Their own tests run them.
ONLY_PARSED = re.compile(r"^(serve|preview|init)\b|--follow|\"tests\"")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """Each `fumehood` command's arguments, and whether it is one for this machine."""
    for block in blocks(page, "sh"):
        for start, line in re.findall(r"^(.*?)\bfumehood ([a-z].*)", block, re.MULTILINE):
            if "namespace" not in start:
                arguments = shlex.split(line.removesuffix(")"), comments=True)
                yield arguments, start == "" or start.endswith("=$(")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_headings_and_tests(page):
    links = re.findall(
        r"\]\((?!https?:)([^)# ]*)#?([^) ]*)(?: \"(\w+)\")?\)", page.read_text("utf-8")
    )
    for path, anchor, test in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
        assert not test or f"def {test}(" in target.read_text("utf-8")


def test_the_policies_shown_are_valid():
    shown = [
        block for page in PAGES for block in blocks(page, "toml") if "recognised_by" not in block
    ]
    assert len(shown) > 5
    for block in shown:
        if block.startswith("[builds.preview.prepare]"):
            block += '[builds.preview]\nimage = "fumehood-node"\ncommand = ["true"]\n'
        parse_policy(block.encode())


def parse(arguments, command=fumehood):
    if isinstance(command, click.Group):
        _, chosen, rest = command.resolve_command(click.Context(command), list(arguments))
        return parse(rest, chosen)
    return command.make_context(command.name, list(arguments))


def test_the_commands_shown_run(make_site, tmp_path, monkeypatch):
    site = make_site()
    shutil.copytree(REPOSITORY / "examples", site.root / "examples")
    site.set_policy((REPOSITORY / "policy.toml").read_text())
    site.save("my-post", post())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    ran = 0
    for page in PAGES:
        for arguments, is_local in commands(page):
            with chdir(site.root):
                parse(arguments)
                if is_local and not ONLY_PARSED.search(" ".join(arguments)):
                    arguments += ["--yes"] * (arguments == ["policy", "approve"])
                    result = CliRunner().invoke(fumehood, arguments, catch_exceptions=False)
                    assert result.exit_code == 0, (page.name, arguments, result.output)
                    ran += 1
    assert ran > 15
    assert (site.root / "examples/blog/content/posts/en/my-post.md").exists()
