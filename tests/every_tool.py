"""The main job and the guards, through the official client. Each deployment must pass them.

A subclass gives two fixtures, of class scope or wider:

    site   has `root`, and `cli(*arguments)` for the owner's commands; `fill` has made its files,
           and its policy is approved
    agent  a connected harness.Agent
"""

import base64
import json
import shutil

import jsonschema
import pytest
from mcp import MCPError

from fumehood.contract.operations import OPERATIONS
from harness import REPOSITORY, SECRET, post, shell_build

POLICY = (REPOSITORY / "policy.toml").read_text().partition("[expect]")[0] + "".join(
    (
        shell_build("slow", "echo begun; sleep 60"),
        shell_build("timeout", "sleep 60", timeout="1s"),
        shell_build("hungry", "python3 -c 'x = b\"x\" * 2**29'", memory="128MiB"),
        shell_build(
            "look",
            "id -u; grep CapEff /proc/self/status; find . -type f; touch /etc/x; exit 0",
            inputs=["content/posts/tr"],
        ),
        '[limits]\ndefault = "1000/second"\nsearch_posts = "3/hour"\n',
    )
)
DRAFT = post("Çay saati", "Demlenmiş çay, ince belli bardakta içilir.", tags="[mutfak]")


def fill(root):
    """The example site, with secrets planted in it."""
    shutil.copytree(REPOSITORY / "examples", root / "examples")
    for path in (".env", "content/posts/tr/.env"):
        (root / "examples/blog" / path).write_text(SECRET)
    (root / "examples/blog/content/posts/tr/leak.md").symlink_to(".env")
    (root / "policy.toml").write_text(POLICY)


@pytest.fixture(scope="module", name="site")
def local_site(make_shared_site):
    site = make_shared_site()
    fill(site.root)
    site.set_policy(POLICY)
    return site


class Contract:
    @pytest.fixture
    def call(self, agent):
        """Calls a tool, and checks the result against its schema even if it is an error."""
        schemas = {tool.name: tool.output_schema for tool in agent.list_tools().tools}

        def checked(tool, /, **arguments):
            result = agent.call(tool, **arguments)
            jsonschema.validate(result, schemas[tool])
            assert SECRET not in json.dumps(result)
            return result

        return checked

    def test_the_tools_are_those_of_the_table(self, agent):
        tools = {tool.name: tool for tool in agent.list_tools().tools}
        assert list(tools) == list(OPERATIONS)
        assert tools["save_blog_draft"].input_schema["properties"]["locale"]["enum"] == ["en", "tr"]
        for name, tool in tools.items():
            assert tool.annotations.read_only_hint == (OPERATIONS[name].kind == "read")
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)

    def test_the_main_job(self, site, call):
        listed = call("get_post_list", locale="tr")["posts"]
        assert "title:" in call("read_file", path=listed[0]["path"])["content"]
        assert call("check_duplicate", title="Çay saati", content=DRAFT)["matches"] == []

        broken = DRAFT + "\n{{< no-such-shortcode >}}\n"
        assert call("save_blog_draft", slug="cay", locale="tr", content=broken)["revision"] == 1
        failed = call("trigger_build_preview", waitSeconds=50)
        assert failed["error"] == "BUILD_FAILED"
        problem = failed["problems"][0]
        assert (problem["path"], problem["line"]) == ("content/posts/tr/cay.md", 9)

        assert call("save_blog_draft", slug="cay", locale="tr", content=DRAFT)["revision"] == 2
        run = call("trigger_build_preview", waitSeconds=50)
        assert run["drafts"][0]["page"] == "tr/posts/cay/index.html"
        assert (
            "ince belli"
            in call("read_preview", id=run["id"], path=run["drafts"][0]["page"])["content"]
        )
        assert call("get_build_result", id=run["id"]) == run
        assert call("request_review", slug="cay", locale="tr", note="Hazır")["notified"] is False

        file = site.root / "examples/blog/content/posts/tr/cay.md"
        assert not file.exists()
        assert "ince belli" in site.cli("drafts", "show", "tr/cay").stdout
        assert site.cli("drafts", "accept", "tr/cay").exit_code == 0
        assert file.read_text() == DRAFT

        base = call("read_file", path="content/posts/tr/cay.md")["sha256"]
        edit = {"path": "content/posts/tr/cay.md", "content": DRAFT + "Afiyet olsun.\n"}
        assert call("propose_edit", **edit, baseSha256=base)["state"] == "waiting"
        assert call("discard_draft", slug="cay", locale="tr") == {"discarded": True, "warnings": []}

    def test_an_image_comes_as_image_content(self, site, agent, call):
        entries = call("list_files", path="public/images")["entries"]
        path = next(entry["path"] for entry in entries if entry["path"].endswith(".png"))
        image = agent.call_tool("read_file", {"path": path}).content[1]
        assert image.mime_type == "image/png"
        assert base64.b64decode(image.data) == (site.root / "examples/blog" / path).read_bytes()
        assert agent.read_resource(f"content://files/{path}").contents[1].blob == image.data

    def test_metrics_are_summarised_but_not_readable(self, call):
        assert call("get_pagespeed")["reports"][0]["lab"]["lcpMs"] > 0
        assert call("get_log_summary")["requests"] == 320
        assert call("get_log_summary", since="some day")["error"] == "INVALID_ARGUMENTS"
        assert call("read_file", path="../metrics/logs/access.log")["error"] == "ACCESS_DENIED"

    def test_each_resource_gives_what_its_tool_does(self, agent, call):
        def read(uri):
            return json.loads(agent.read_resource(uri).contents[0].text)

        assert {resource.uri for resource in agent.list_resources().resources} == {
            "content://posts/list",
            "metrics://pagespeed/latest",
            "metrics://logs/summary",
        }
        templates = agent.list_resource_templates().resource_templates
        assert {found.uri_template for found in templates} == {
            "content://files/{+path}",
            "builds://{id}",
        }
        published = read("content://posts/list")
        assert published == call("get_post_list", draft=False) != call("get_post_list")
        path = published["posts"][0]["path"]
        assert read(f"content://files/{path.replace('-', '%2D')}") == call("read_file", path=path)
        assert read("metrics://pagespeed/latest") == call("get_pagespeed")
        assert read("metrics://logs/summary") == call("get_log_summary")
        run = call("trigger_build_preview", build="look", waitSeconds=50)
        assert read(f"builds://{run['id']}") == run

    @pytest.mark.parametrize(
        ("uri", "code"),
        [
            ("content://files/.env", "ACCESS_DENIED"),
            ("content://files/content/posts/%2e%2e/%2e%2e/.env", "ACCESS_DENIED"),
            ("builds://none", "NOT_FOUND"),
            ("file:///etc/passwd", "NOT_FOUND"),
        ],
    )
    def test_a_failed_resource_read_carries_the_error(self, agent, uri, code):
        with pytest.raises(MCPError) as failure:
            agent.read_resource(uri)
        assert failure.value.data["error"] == code

    @pytest.mark.parametrize("path", [".env", "content/posts/tr/.env", "content/posts/tr/leak.md"])
    def test_a_secret_is_refused(self, call, path):
        assert call("read_file", path=path)["error"] == "ACCESS_DENIED"

    def test_wrong_calls_get_structured_errors(self, agent, call):
        unknown = agent.call("run_command", command="id")
        assert (unknown["error"], unknown["availableTools"]) == ("UNKNOWN_TOOL", list(OPERATIONS))
        for tool in set(OPERATIONS) - {"search_posts"}:
            result = call(tool, surplus=1)
            assert (result["error"], result["tool"]) == ("INVALID_ARGUMENTS", tool)
            assert "surplus" in result["message"]

    def test_a_loop_is_cut_off(self, call):
        results = [call("search_posts", query="cabbage") for _ in range(5)]
        assert [result.get("error") for result in results] == [None] * 3 + ["RATE_LIMITED"] * 2
        assert 1100 < results[-1]["retryAfterSeconds"] <= 1200

    def test_a_build_is_confined_and_sees_no_secret(self, call):
        uid, capabilities, *rest = call("trigger_build_preview", build="look", waitSeconds=50)[
            "logTail"
        ].splitlines()
        assert uid != "0"
        assert capabilities.endswith("0" * 16)
        assert "/etc/x" in rest.pop()
        assert rest
        assert not [path for path in rest if not path.endswith(".md") or "leak" in path]

    @pytest.mark.parametrize(
        ("build", "status"), [("timeout", "timed_out"), ("hungry", "out_of_memory")]
    )
    def test_a_limit_ends_a_build(self, call, build, status):
        assert call("trigger_build_preview", build=build, waitSeconds=50)["status"] == status

    def test_a_long_build_reports_progress_and_can_be_cancelled(self, agent, call):
        seen = []

        async def note(progress, total, message):
            seen.append(progress)

        arguments = {"build": "slow", "waitSeconds": 1.3}
        run = agent.call_tool(
            "trigger_build_preview", arguments, progress_callback=note
        ).structured_content
        assert run["status"] in ("queued", "running")
        assert seen[:1] == [1]
        assert call("cancel_build", id=run["id"])["status"] == "cancelled"

    def test_calls_are_recorded_and_the_chain_is_whole(self, site, call):
        call("read_file", path="the/last/call")
        exported = site.cli("audit", "export").stdout
        last = json.loads(exported.splitlines()[-1])
        assert (last["arguments"], last["outcome"]) == ({"path": "the/last/call"}, "ACCESS_DENIED")
        assert SECRET not in exported
        assert site.cli("audit", "verify").exit_code == 0
