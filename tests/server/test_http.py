"""The server over Streamable HTTP, shared by callers with tokens."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from mcp import MCPError

import every_tool
from fumehood.contract.wire import MAX_REPLY_BYTES, encode_request
from fumehood.launch import launcher
from fumehood_common.frames import read_frame
from harness import http_session, post, wait_until

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


site = every_tool.local_site


@pytest.fixture(scope="module")
def server(site):
    # Not on loopback alone, since there the SDK would make the checks of Host by itself.
    with site.http_server("--allow-host", "fumehood.example", address="0.0.0.0") as server:
        yield server


@pytest.fixture(scope="module")
def token(site):
    return site.token("first")


class TestContract(every_tool.Contract):
    @pytest.fixture(scope="class")
    @staticmethod
    def agent(server, token):
        with http_session(server.url, token) as agent:
            yield agent


def request(url, token=None, body=LIST, method="POST", **headers):
    headers["Accept"] = "application/json, text/event-stream"
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, url, json=body, headers=headers, timeout=60)


@pytest.mark.parametrize("wrong", [None, "", "None", "fh_guess"])
def test_a_request_without_a_valid_token_is_turned_away(site, server, token, wrong):
    assert request(server.url, token).status_code == 200
    reply = request(server.url, wrong)
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (site.audit()[-1]["caller"], site.audit()[-1]["outcome"]) == (
        "anonymous",
        "UNAUTHORIZED",
    )


def test_a_token_is_stored_hashed_and_ends_at_once(site, server):
    token = site.token("brief")
    assert request(server.url, token).status_code == 200
    assert (
        site.cli("token", "add", "brief").exit_code
        == site.cli("token", "add", "local").exit_code
        == 1
    )
    assert "brief" in site.cli("token", "list").stdout
    site.cli("token", "revoke", "brief")
    assert request(server.url, token).status_code == 401
    for file in site.project.directory.iterdir():
        assert not file.is_file() or token.encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "localhost.rebound.example:80"}, 421),
        ({"Origin": "https://rebound.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "fumehood.example", "Origin": "https://fumehood.example"}, 200),
    ],
)
def test_host_and_origin_are_checked(server, token, headers, status):
    assert request(server.url, token, **headers).status_code == status


def test_the_broker_checks_the_token_even_if_the_server_does_not(site, token):
    def ask(**more):
        call = {"id": 1, "type": "call", "tool": "list_files", "arguments": {}, **more}
        with (
            launcher.connect(site.project, needs_token=True) as broker,
            broker.makefile("rb") as replies,
        ):
            broker.sendall(encode_request(call))
            return json.loads(read_frame(replies.read, MAX_REPLY_BYTES).body).get("error")

    assert [ask(), ask(caller="local"), ask(token=token)] == ["UNAUTHORIZED", "UNAUTHORIZED", None]


def test_callers_are_kept_apart(site, server):
    with (
        http_session(server.url, site.token("one"), mode="legacy") as one,
        http_session(server.url, site.token("two")) as two,
    ):
        path = one.save("mine", post("One's own"))["path"]
        assert two.save("mine")["error"] == "SLUG_TAKEN"
        assert two.error("discard_draft", slug="mine", locale="en") == "NOT_FOUND"
        assert two.error("read_file", path=path) == "FILE_READ_FAILED"
        assert one.ok("read_file", path=path)["content"] == post("One's own")

        run = one.ok("trigger_build_preview", build="slow", waitSeconds=0)["id"]
        for tool in ("cancel_build", "get_build_result"):
            assert two.error(tool, id=run) == "NOT_FOUND"
        assert one.ok("cancel_build", id=run)["status"] == "cancelled"

        assert [one.error("search_posts", query="x") for _ in range(4)][-1] == "RATE_LIMITED"
        assert two.error("search_posts", query="x") is None
    assert [record["caller"] for record in site.audit()[-2:]] == ["one", "two"]


def test_a_body_over_the_limit_is_refused_and_recorded(site, server, token):
    assert request(server.url, token, LIST | {"padding": "x" * 5 * 2**20}).status_code == 413
    wait_until(lambda: site.audit()[-1]["outcome"] == "TOO_LARGE")


def test_a_body_that_is_no_request_is_recorded_and_a_refused_read_only_once(site, server, token):
    before = len(site.audit())
    with http_session(server.url, token) as agent, pytest.raises(MCPError):
        agent.read_resource("content://files/.env")
    assert request(server.url, token, ["no request"]).status_code == 400
    wait_until(lambda: site.audit()[-1]["outcome"] == "INVALID_ARGUMENTS")
    outcomes = [record["outcome"] for record in site.audit()[before:]]
    assert outcomes == ["ACCESS_DENIED", "INVALID_ARGUMENTS"]


def test_health_and_readiness_need_no_token(site, server):
    def status(path):
        return request(server.url.replace("/mcp", path), method="GET").status_code

    wait_until(lambda: status("/readyz") == 200)
    policy = site.project.policy_file.read_text()
    site.write("policy.toml", "broken")
    try:
        wait_until(lambda: status("/readyz") == 503)
        assert status("/healthz") == 200
    finally:
        site.write("policy.toml", policy)


def test_sigterm_lets_the_call_under_way_end_and_the_log_is_json(site, server, token):
    params = {"name": "trigger_build_preview", "arguments": {"build": "slow", "waitSeconds": 2}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(request, server.url, token, call)
        wait_until(site.has_call_under_way)
        server.send_signal(signal.SIGTERM)
        assert '"isError":false' in reply.result().text
    assert server.wait(30) == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert "seccomp" in lines[0]["confinement"]
    assert (lines[-1]["caller"], lines[-1]["status"]) == ("first", 200)
    assert token not in server.log.read_text()
    assert not [line for line in lines if line["level"] == "error"]
