"""From `init` to a rendered draft with the real generators. Run by scripts/test-generators."""

import tomllib
from pathlib import Path

import pytest

from harness import REPOSITORY, engine

SITES = tomllib.loads(Path(__file__).with_name("sites.toml").read_text("utf-8"))
TEXT = "Copper kettles boil water rather quickly on cold mornings."


@pytest.fixture
def site(make_site, case):
    made = make_site(files=case["files"])
    yield made
    made.close()
    with engine() as client:
        kept = client.volumes(filters={"label": f"fumehood.stored={made.project.id}"})
        for volume in kept["Volumes"] or ():
            client.remove_volume(volume["Name"])


@pytest.mark.parametrize("case", SITES.values(), ids=SITES)
def test_from_init_to_a_rendered_and_a_broken_draft(site, case):
    for command in (["init", site.root], ["setup", "--host-network"]):
        result = site.cli(*command)
        assert result.exit_code == 0, result.output
    with site.mcp() as agent:
        assert [post["slug"] for post in agent.ok("get_post_list")["posts"]] == ["first"]

        draft = f"{case['header']}\n\n{TEXT}\n"
        path = agent.save("kettles", draft)["path"]
        build = agent.build()
        assert build["status"] == "succeeded", build
        assert build["drafts"][0]["page"] == case["page"]
        assert TEXT in agent.ok("read_preview", id=build["id"], path=case["page"])["content"]

        fault = case["fault"]
        agent.save("kettles", draft.replace(fault["after"], fault["after"] + fault["add"]))
        build = agent.build()
        assert build["error"] == "BUILD_FAILED", build
        problem = build["problems"][0]
        assert fault["says"] in problem["message"], build
        assert (problem["path"], problem["line"]) == (path, fault.get("line")), build
    assert not (site.root / path).exists()


PROJECT = {
    "mkdocs.yml": "site_name: Tea\n",
    "docs/index.md": f"# Tea\n\n{TEXT}\n",
    "docs/requirements.txt": "mkdocs~=1.6\n",
    "requirements-dev.txt": "pytest\n",
    "src/tea.py": "def minutes():\n    return 3\n",
    "tests/test_tea.py": "import tea\n\ndef test_minutes():\n    assert tea.minutes() == 3\n",
}


@pytest.mark.parametrize("case", [{"files": PROJECT}], ids=["other-uses"])
def test_documented_policy_builds_docs_and_runs_tests(site):
    page = (REPOSITORY / "docs/other-uses.md").read_text("utf-8")
    site.set_policy(page.partition("```toml")[2].partition("```")[0])
    assert site.cli("setup", "--host-network").exit_code == 0
    assert site.ok("read_preview", id=site.build("docs")["id"], path="index.html")["content"]
    report = site.ok("read_preview", id=site.build("tests")["id"], path="junit.xml")
    assert 'failures="0"' in report["content"]
    site.write("src/tea.py", "def minutes():\n    return 30\n")
    problem = site.build("tests")["problems"][0]
    assert (problem["path"], problem["line"]) == ("tests/test_tea.py", 4)
