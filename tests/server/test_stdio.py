"""The server on standard input and output."""

import json
import os
import subprocess
import sys

import mcp_types as types
import pytest

import every_tool
from harness import BLOG_POLICY, FUMEHOOD, NO_LIMITS, SECRET, mcp_session, post

INITIALIZE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "0"},
}


site = every_tool.local_site


class TestContract(every_tool.Contract):
    @pytest.fixture(scope="class")
    @staticmethod
    def agent(site):
        with site.mcp() as agent:
            yield agent


class Wire:
    """A client that sends lines as they are given."""

    def __init__(self, process):
        self.process = process
        self.ask(
            json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": INITIALIZE})
        )
        self.send('{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    def send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def ask(self, line):
        self.send(line)
        return json.loads(self.process.stdout.readline())

    def call(self, params):
        return self.ask(
            json.dumps({"method": "tools/call", "params": params, "jsonrpc": "2.0", "id": 7})
        )


@pytest.fixture(scope="module")
def wire(site):
    command = [FUMEHOOD, "serve", "--policy", site.project.policy_file]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield Wire(server)
        server.stdin.close()
        assert server.wait(30) == 0


@pytest.mark.parametrize(
    "params",
    [{"name": "read_file", "arguments": [1]}, {"arguments": {}}, {"name": 5}, ["read_file"]],
)
def test_a_malformed_call_is_answered_and_recorded(site, wire, params):
    before = len(site.audit())
    assert "error" in wire.call(params)
    (record,) = site.audit()[before:]
    assert record["outcome"] == "INVALID_ARGUMENTS"
    assert isinstance(record["arguments"], dict)


def test_broken_json_is_recorded_and_the_server_goes_on(site, wire):
    assert wire.ask('{"jsonrpc": "2.0", "id": 3, "method": "tools/ca')["id"] == 3
    assert not wire.call({"name": "list_files"})["result"]["isError"]
    assert [record["outcome"] for record in site.audit()[-2:]] == ["INVALID_ARGUMENTS", "ok"]


@pytest.mark.parametrize("megabytes", [5, 20])
def test_a_huge_request_is_refused_under_its_id(site, wire, megabytes):
    reply = wire.call(
        {"name": "read_file", "arguments": {"id": 1, "path": "x" * megabytes * 2**20}}
    )
    error = reply["error"]["data"] if "error" in reply else reply["result"]["structuredContent"]
    assert (reply["id"], error["error"]) == (7, "TOO_LARGE")
    assert site.audit()[-1]["outcome"] == "TOO_LARGE"


def test_a_host_elsewhere_with_a_bare_path_and_roots_changes_nothing(make_site, tmp_path):
    site = make_site(BLOG_POLICY + NO_LIMITS, {"content/posts/en/a.md": post(), "notes.md": SECRET})
    (tmp_path / "json.py").write_text("raise SystemExit('the directory is on the import path')")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=site.root.as_uri())])

    parameters = site.server_parameters(cwd=tmp_path)
    parameters.env["PATH"] = "/nowhere"
    with mcp_session(parameters, mode="legacy", list_roots_callback=roots) as agent:
        assert agent.ok("get_post_list")["total"] == 1
        assert agent.error("read_file", path="notes.md") == "ACCESS_DENIED"


def test_a_host_stays_connected_while_the_policy_is_mended_and_approved(make_site):
    site = make_site("[files\n", {"content/posts/en/a.md": post()}, approve=False)
    notices = []

    async def notice(message):
        notices.append(message.method)

    with site.mcp(mode="legacy", message_handler=notice) as agent:
        assert "read_file" in [tool.name for tool in agent.list_tools().tools]
        assert agent.error("list_files") == "POLICY_INVALID"
        site.set_policy('[files]\nread = ["content"]\n', approve=False)
        assert "fumehood policy approve" in agent.call("list_files")["hint"]
        site.set_policy('[files]\nread = ["content"]\n')
        agent.ok("list_files")
        assert [tool.name for tool in agent.list_tools().tools] == ["read_file", "list_files"]
        assert agent.call("get_post_list")["availableTools"] == ["read_file", "list_files"]
    assert notices == ["notifications/tools/list_changed"]


def test_a_stray_print_does_not_reach_the_wire():
    script = """
import anyio
from fumehood.server.broker_connection import BrokerConnection
from fumehood.server.stdio import serve_stdio
anyio.run(serve_stdio, BrokerConnection(None), lambda: print("stray", flush=True))
"""
    line = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": INITIALIZE})
    done = subprocess.run(
        [sys.executable, "-c", script], input=line + os.linesep, capture_output=True, text=True
    )
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "fumehood"
    assert done.stderr == "stray\n"
