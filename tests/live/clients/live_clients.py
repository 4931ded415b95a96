"""The official TypeScript clients and conformance suite. scripts/test-clients installs them."""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import every_tool
from fumehood.contract.operations import OPERATIONS
from fumehood.core.state.database import open_database

HERE = Path(__file__).parent
CLIENTS = ["sdk", "client", "client-stateless"]
SUITES = {
    "2025-11-25": ["node_modules/@modelcontextprotocol/conformance/dist/index.js", "server"],
    "2026-07-28": [
        "node_modules/conformance-next/dist/index.js",
        "server",
        "--spec-version=2026-07-28",
        "--timeout=180000",
    ],
}
# The other scenarios want the tools and prompts of the suite's own example server.
IN_BOTH = ["tools-list", "resources-list", "dns-rebinding-protection"]
SCENARIOS = {
    # Here the scenario of multiple streams checks nothing of a server without sessions.
    "2025-11-25": [*IN_BOTH, "server-initialize", "ping"],
    "2026-07-28": [
        *IN_BOTH,
        "server-sse-multiple-streams",
        "http-header-validation",
        "sep-2164-resource-not-found",
    ],
}


def node(*arguments):
    done = subprocess.run(
        ["node", "--no-warnings", *arguments], cwd=HERE, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def faults_in(log):
    """The confined server can open no file, so an import on a rare path shows up here."""
    lines = [json.loads(line) for line in log.splitlines()]
    return [line for line in lines if line["level"] == "error" or "exception" in line]


site = every_tool.local_site


@pytest.fixture(scope="module")
def server(site):
    with site.http_server() as server:
        yield server
    assert faults_in(server.log.read_text()) == []


@pytest.fixture(scope="module")
def proxy_url(site, server):
    command = ["node", "token_proxy.mjs", str(urlsplit(server.url).port), site.token("suite")]
    with subprocess.Popen(command, cwd=HERE, stdout=subprocess.PIPE) as proxy:
        try:
            yield f"http://127.0.0.1:{int(proxy.stdout.readline())}/mcp"
        finally:
            proxy.terminate()


@pytest.mark.parametrize("client", CLIENTS)
def test_every_tool_and_resource_over_stdio(site, client):
    with closing(open_database(site.project)) as database:
        database.execute("DELETE FROM buckets")  # Over stdio, all clients are one caller.
    launch = site.server_parameters().model_dump_json(include={"command", "args", "env"})
    done = node("every_tool.mjs", client, launch)
    assert json.loads(done.stdout) == list(OPERATIONS)
    assert faults_in(done.stderr) == []


@pytest.mark.parametrize("client", CLIENTS)
def test_every_tool_and_resource_over_http(site, server, client):
    address = json.dumps({"url": server.url, "token": site.token(client)})
    assert json.loads(node("every_tool.mjs", client, address).stdout) == list(OPERATIONS)


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [(revision, scenario) for revision, names in SCENARIOS.items() for scenario in names],
)
def test_conformance(proxy_url, revision, scenario):
    report = node(*SUITES[revision], "--url", proxy_url, "--scenario", scenario).stdout
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", report), report
