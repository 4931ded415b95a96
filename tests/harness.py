"""A site in a temporary directory, with a real broker and real containers behind it."""

import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import httpx2
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from fumehood.contract.wire import MAX_REPLY_BYTES, encode_request
from fumehood.core import approval
from fumehood.core.engine_record import record_engine
from fumehood.core.project import Project
from fumehood.core.state.database import open_database
from fumehood.launch import launcher
from fumehood.launch.broker_files import running_broker
from fumehood.owner.cli import fumehood
from fumehood_common.frames import read_frame
from fumehood_sandbox.docker.client import connect, find_socket

REPOSITORY = Path(__file__).parents[1]
FUMEHOOD = str(Path(sys.executable).with_name("fumehood"))
RUNTIME = os.environ.get("FUMEHOOD_TEST_RUNTIME")
SECRET = "planted-secret-5f3a9c"
NO_LIMITS = '[limits]\ndefault = "1000000/second"\n'
BLOG_POLICY = """
[files]
read = ["content/posts", "public/images"]
deny = ["private/"]

[posts]
draft_flag = { draft = true }
locales.en = "content/posts/en/{slug}.md"
locales.tr = "content/posts/tr/{slug}.md"
"""
_connecting = threading.Lock()  # The launcher changes directory for a moment.


def post(title="A title", body="Some text.", **fields):
    fields = {"title": json.dumps(title, ensure_ascii=False), "date": "2026-03-15", **fields}
    header = "".join(f"{name}: {value}\n" for name, value in fields.items())
    return f"---\n{header}---\n\n{body}\n"


def shell_build(name, script, image="fumehood-guest", **keys):
    """A policy section for a build that runs a shell script."""
    keys = {"image": image, "command": ["sh", "-c", textwrap.dedent(script)], **keys}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f"[builds.{name}]\n{lines}"


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def engine():
    return closing(connect(find_socket(os.environ)))


class Caller:
    def call(self, tool, /, **arguments):
        raise NotImplementedError

    def ok(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert "error" not in result, result
        return result

    def error(self, tool, /, **arguments):
        return self.call(tool, **arguments).get("error")

    def save(self, slug, content=None, locale="en"):
        return self.call("save_blog_draft", slug=slug, content=content or post(slug), locale=locale)

    def build(self, name=None, **arguments):
        """The build's final result, be it an error or not."""
        result = self.call(
            "trigger_build_preview", **({"build": name} if name else {}), **arguments
        )
        while result.get("status") in ("queued", "running"):
            result = self.call("get_build_result", id=result["id"])
        return result


class Site(Caller):
    """`call` goes straight to the broker's socket; `mcp` goes through the server too."""

    def __init__(self, root, policy=None, files=None, approve=True):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.project = Project.of(self.root / "policy.toml")
        for path, content in (files or {}).items():
            self.write(path, content)
        if policy is not None:
            self.set_policy(policy, approve)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def set_policy(self, text, approve=True):
        text = textwrap.dedent(text)
        if RUNTIME and "runtime =" not in text:
            text += "" if "[sandbox]" in text else "\n[sandbox]\n"
            text = text.replace("[sandbox]\n", f'[sandbox]\nruntime = "{RUNTIME}"\n')
        self.write("policy.toml", text)
        if approve:
            if not self.project.engine_record.exists():
                record_engine(self.project)
            approval.approve(self.project, approval.load(self.project))

    def connect(self):
        with _connecting:
            return launcher.connect(self.project, same_build=False)

    def send(self, request):
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(encode_request({"id": 1, **request}))
            return json.loads(read_frame(replies.read, MAX_REPLY_BYTES).body)

    def call(self, tool, /, **arguments):
        return self.send({"type": "call", "tool": tool, "arguments": arguments})

    def cli(self, *arguments, input=None):
        """Runs a command in this process. The result has exit_code, stdout and stderr."""
        arguments = [*map(str, arguments), "--policy", str(self.project.policy_file)]
        return CliRunner().invoke(fumehood, arguments, input=input, catch_exceptions=False)

    def audit(self, *options):
        return [
            json.loads(line) for line in self.cli("audit", "export", *options).stdout.splitlines()
        ]

    def server_parameters(self, **overrides):
        parameters = {
            "command": FUMEHOOD,
            "args": ["serve", "--policy", str(self.project.policy_file)],
            "env": {"FUMEHOOD_STATE_DIR": str(self.project.state_root)},
        }
        return StdioServerParameters(**parameters | overrides)

    def mcp(self, **options):
        return mcp_session(self.server_parameters(), **options)

    @contextmanager
    def http_server(self, *options, address="127.0.0.1"):
        """Gives the server's process, with its `url` and the file of its `log`."""
        log = self.project.directory / f"http-{time.monotonic_ns()}.log"
        command = [
            FUMEHOOD,
            "serve",
            "--policy",
            self.project.policy_file,
            "--http",
            f"{address}:0",
        ]
        with (
            log.open("w") as stderr,
            subprocess.Popen([*command, *options], stderr=stderr) as server,
        ):
            try:
                first = wait_until(lambda: log.read_text().endswith("\n") and log.read_text())
                server.log = log
                server.url = f"http://127.0.0.1:{json.loads(first.splitlines()[0])['port']}/mcp"
                yield server
            finally:
                server.terminate()

    def has_call_under_way(self):
        with closing(open_database(self.project)) as database:
            return database.execute("SELECT count(*) FROM open_calls").fetchone()[0]

    def token(self, name):
        return self.cli("token", "add", name).stdout.strip()

    def containers(self, role=""):
        with engine() as client:
            found = client.containers(all=True, filters={"label": f"fumehood={self.project.id}"})
        return [container for container in found if container["Names"][0].endswith(role)]

    def leftovers(self):
        with engine() as client:
            volumes = client.volumes(filters={"label": f"fumehood={self.project.id}"})["Volumes"]
        return [c["Names"][0] for c in self.containers()] + [v["Name"] for v in volumes or ()]

    @property
    def broker(self):
        return running_broker(self.project)

    def close(self):
        self.cli("broker", "stop")


class Agent(Caller):
    """The official Python client, made blocking."""

    def __init__(self, portal, client):
        self._portal = portal
        self.client = client

    def __getattr__(self, method):
        return lambda *arguments, **options: self._portal.call(
            lambda: getattr(self.client, method)(*arguments, **options)
        )

    def call(self, tool, /, **arguments):
        reply = self.call_tool(tool, arguments)
        assert json.loads(reply.content[0].text) == reply.structured_content
        assert reply.is_error == ("error" in reply.structured_content)
        return reply.structured_content


@contextmanager
def mcp_session(server, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Agent(portal, client)


@asynccontextmanager
async def http_transport(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False, verify=False) as client,
        streamable_http_client(url, http_client=client) as streams,
    ):
        yield streams


def http_session(url, token, **options):
    return mcp_session(http_transport(url, token), **options)
