"""compose.yaml, for real. scripts/test-compose gives it an engine and a network of its own."""

import json
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import requests
from mcp import StdioServerParameters

import every_tool
from harness import REPOSITORY, engine, http_session, mcp_session, post, wait_until

COMPOSE = os.environ["FUMEHOOD_TEST_COMPOSE"]
OWNER = 1234
A_POST = "content/posts/en/red-cabbage.md"


class Stack:
    def __init__(self, root, file, **variables):
        self.root = root
        self.file = file
        self.origin = f"http://127.0.0.1:{variables.get('FUMEHOOD_PORT', 8765)}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "DOCKER_HOST": os.environ["DOCKER_HOST"],
            "FUMEHOOD_ENGINE_SOCKET": os.environ["DOCKER_HOST"].removeprefix("unix://"),
            **variables,
        }

    def compose(self, *arguments, check=True):
        done = subprocess.run(
            [COMPOSE, "--file", self.file, *map(str, arguments)],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return SimpleNamespace(exit_code=done.returncode, stdout=done.stdout, stderr=done.stderr)

    def up(self):
        self.compose("up", "--wait", "--no-build")

    @contextmanager
    def running(self):
        try:
            self.up()
            yield self
        finally:
            print(self.compose("logs", "--tail", 40).stdout)
            self.compose("--profile", "preview", "down", "--volumes")

    def cli(self, *arguments, check=False):
        return self.compose("exec", "-T", "broker", "fumehood", *arguments, check=check)

    def token(self, name):
        return self.cli("token", "add", name, check=True).stdout.strip()

    def session(self, token):
        return http_session(f"{self.origin}/mcp", token)

    def inspect(self, service):
        with engine() as client:
            return client.inspect_container(self.compose("ps", "-aq", service).stdout.strip())

    def is_ready(self):
        return get(f"{self.origin}/readyz").status_code == 200

    def reaches(self, service, address):
        attempt = f"import socket; socket.create_connection({address!r}, 20)"
        done = self.compose("exec", "-T", service, "python3", "-c", attempt, check=False)
        assert not done.exit_code or "unreachable" in done.stderr, done.stderr
        return not done.exit_code


def get(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60)


def sandboxes(role=""):
    with engine() as client:
        found = client.containers(all=True, filters={"label": "fumehood.sandbox"})
    return {container["Id"] for container in found if container["Names"][0].endswith(role)}


def bridge_address():
    with engine() as client:
        subnet = client.inspect_network("bridge")["IPAM"]["Config"][0]["Subnet"]
    return subnet.replace(".0/16", ".1")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Someone else's private directory, served through FUMEHOOD_SITE."""
    root = tmp_path_factory.mktemp("sites") / "my blog"
    every_tool.fill(root)
    subprocess.run(["chown", "-hR", f"{OWNER}:{OWNER}", root], check=True)
    subprocess.run(["chmod", "-R", "go=", root], check=True)
    with Stack(root, REPOSITORY / "compose.yaml", FUMEHOOD_SITE=str(root)).running() as site:
        site.unapproved = get(f"{site.origin}/readyz").json()
        site.cli("policy", "approve", "--yes", check=True)
        site.cli("setup", check=True)
        yield site


@pytest.fixture(scope="module")
def token(site):
    return site.token("first")


@pytest.fixture(scope="module")
def agent(site, token):
    with site.session(token) as agent:
        yield agent


class TestContract(every_tool.Contract):
    pass


def test_another_site_comes_up_but_waits_for_its_approval(site):
    assert site.unapproved["error"] == "POLICY_NOT_APPROVED"
    wait_until(site.is_ready)
    for service in ("server", "broker"):
        assert site.inspect(service)["State"]["Health"]["Status"] == "healthy"


def test_the_server_has_nothing_but_the_brokers_socket(site):
    def look(service):
        script = """
            id -u
            grep CapBnd /proc/self/status | cut -f2
            echo $(find / -path /proc -prune -o -printf '%f\\n' 2>/dev/null |
                grep -xE '.*[.](sock|sqlite)|[.]env' | sort -u)
            ls /run/fumehood
            touch /tmp/probe 2>&1 && echo written; exit 0
        """
        return site.compose("exec", "-T", service, "sh", "-c", script).stdout.splitlines()

    uid, capabilities, found, link, write = look("server")
    assert (uid, int(capabilities, 16), found, link) == ("65534", 0, "broker.sock", "broker.sock")
    assert "Read-only" in write
    assert [(m["Destination"], m["RW"]) for m in site.inspect("server")["Mounts"]] == [
        ("/run/fumehood", False)
    ]
    first = site.compose("logs", "--no-log-prefix", "server").stdout.splitlines()[0]
    assert "seccomp" in json.loads(first)["confinement"]

    _, _, found, _, write = look("broker")  # Control.
    assert {".env", "docker.sock", "state.sqlite"} <= set(found.split())
    assert write == "written"


def test_the_port_is_on_loopback_only(site):
    socket.create_connection(("127.0.0.1", 8765)).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((bridge_address(), 8765))


def test_an_accepted_draft_belongs_to_the_sites_owner(site, agent):
    path = agent.save("owned")["path"]
    site.cli("drafts", "accept", "en/owned", "--yes", check=True)
    status = (site.root / "examples/blog" / path).stat()
    assert (status.st_uid, status.st_gid) == (OWNER, OWNER)


def test_the_doctor_can_try_the_promises_there(site):
    assert "S4 secrets" in site.cli("doctor", check=True).stdout


def test_the_preview_shows_a_draft_and_disturbs_nothing(site, agent):
    agent.save("shown", post("Shown", "Words for the preview."))
    run = agent.build("preview")
    readers = sandboxes("reader")
    container = site.compose("run", "--detach", "--service-ports", "preview", run["id"]).stdout
    with engine() as client:
        try:
            wait_until(lambda: b"Showing" in client.logs(container.strip()), 120)
            url = client.logs(container.strip()).decode().split()[0]
            assert url.startswith("http://127.0.0.1:8766/")
            assert "Words for the preview." in get(url).text
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection((bridge_address(), 8766))
        finally:
            client.remove_container(container.strip(), force=True)
    assert readers == sandboxes("reader") != set()


def test_connect_writes_a_hosts_file_for_http(site):
    site.compose(
        "exec",
        "-T",
        "broker",
        "fumehood",
        "connect",
        "claude-code",
        "--write",
        "--url",
        site.origin,
    )
    file = site.root / ".mcp.json"
    assert json.loads(file.read_text())["mcpServers"]["fumehood"]["url"] == f"{site.origin}/mcp"
    assert file.stat().st_uid == OWNER


def test_connect_gives_a_command_that_serves_stdio(site):
    beside = ("exec", "-T", "broker", "fumehood")
    printed = site.compose(*beside, "connect", "claude-desktop", "--compose", site.file).stdout
    entry = json.loads(printed)["mcpServers"]["fumehood"]
    assert (entry["command"], entry["args"][0]) == ("docker", "compose")
    environment = {"DOCKER_HOST": os.environ["DOCKER_HOST"], **entry["env"]}
    server = StdioServerParameters(command=COMPOSE, args=entry["args"][1:], env=environment)
    with mcp_session(server) as local:
        assert "title:" in local.ok("read_file", path=A_POST)["content"]


def test_a_killed_broker_comes_back_with_its_state_and_tidies_up(site, agent):
    path = agent.save("kept", post("Kept"))["path"]
    before, server = sandboxes(), site.inspect("server")["State"]["StartedAt"]
    assert before
    site.compose("kill", "broker")
    site.compose("start", "broker")
    wait_until(site.is_ready, 180)
    assert agent.ok("read_file", path=path)["content"] == post("Kept")
    assert site.inspect("server")["State"]["StartedAt"] == server
    wait_until(lambda: not before & sandboxes(), 120)


class TestBesideAnotherStack:
    @pytest.fixture(scope="class")
    @staticmethod
    def readers(agent):
        agent.ok("read_file", path=A_POST)
        return sandboxes("reader")

    @pytest.fixture(scope="class")
    @staticmethod
    def example(tmp_path_factory, readers):
        """A checkout's own site, with FUMEHOOD_SITE unset."""
        root = tmp_path_factory.mktemp("checkouts") / "fumehood"
        shutil.copytree(REPOSITORY / "examples", root / "examples")
        for name in ("compose.yaml", "policy.toml"):
            shutil.copy(REPOSITORY / name, root)
        variables = {
            "COMPOSE_PROJECT_NAME": "second",
            "FUMEHOOD_PORT": "8775",
            "FUMEHOOD_BROKER_NETWORK": "bridge",
        }
        with Stack(root, root / "compose.yaml", **variables).running() as example:
            yield example

    def test_the_example_needs_no_step_and_an_edit_of_its_policy_does(self, example, readers):
        policy = example.root / "policy.toml"
        with example.session(example.token("first")) as agent:
            assert agent.build()["status"] == "succeeded"
            policy.write_text(policy.read_text().replace('"public/images"]', '"public"]'))
            assert agent.error("read_file", path=A_POST) == "POLICY_NOT_APPROVED"
        assert set() < readers <= sandboxes("reader")

    def test_the_broker_has_a_network_only_if_asked(self, site, example):
        with socket.create_server((bridge_address(), 0)) as listener:
            assert not site.reaches("broker", listener.getsockname())
            assert example.reaches("broker", listener.getsockname())

    def test_a_site_gets_nothing_of_the_one_before_it(self, example, readers):
        example.token("earlier")
        assert "earlier" in example.cli("token", "list").stdout
        every_tool.fill(example.root.parent / "blog")
        example.environment["FUMEHOOD_SITE"] = "../blog"
        example.up()
        assert json.loads(example.cli("token", "list", "--json").stdout) == []
        assert get(f"{example.origin}/readyz").json()["error"] == "POLICY_NOT_APPROVED"
        assert sandboxes("reader") == readers


def test_down_lets_a_call_end_and_leaves_only_the_state(site, token):
    def has_begun():
        query = (
            "import glob, sqlite3; [file] = glob.glob('/var/lib/fumehood/*/state.sqlite');"
            "print(*sqlite3.connect(file).execute('SELECT record FROM open_calls'))"
        )
        return "slow" in site.compose("exec", "-T", "broker", "python3", "-c", query).stdout

    with site.session(token) as agent, ThreadPoolExecutor() as threads:
        agent.list_tools()  # The client would fetch the schemas after the call.
        reply = threads.submit(agent.call, "trigger_build_preview", build="slow", waitSeconds=20)
        wait_until(lambda: reply.done() or has_begun())
        site.compose("stop")
        assert reply.result()["status"] in ("queued", "running")
    for service in ("server", "broker"):
        assert site.inspect(service)["State"]["ExitCode"] == 0
    lines = map(json.loads, site.compose("logs", "--no-log-prefix", "server").stdout.splitlines())
    assert [line for line in lines if line["level"] == "error"] == []
    site.compose("down")
    with engine() as client:
        assert client.containers(all=True) == []
        volumes = {volume["Name"] for volume in client.volumes()["Volumes"]}
    assert volumes == {"fumehood_state", "fumehood_link", "fumehood_tmp"}
