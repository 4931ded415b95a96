"""What Fumehood is measured against. Each gives None if it is not installed."""

import shutil
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from clients import Stdio, run
from fumehood.core.bundle import image_tag

IMAGE = image_tag("fumehood-hugo")
RESTRICTED = ["--network=none", "--read-only", "--cap-drop=ALL", "--tmpfs=/tmp"]
BARE_SERVER = """
import anyio, mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    return types.ListToolsResult(tools=[])

async def main():
    server = Server("bare", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


def _mounting(root):
    return [*RESTRICTED, f"--volume={root}:/site:ro", "--workdir=/site", IMAGE]


def docker_run(root, *command):
    return lambda: run("docker", "run", "--rm", *_mounting(root), *command)


@contextmanager
def reused_container(root):
    """Gives a function that makes a `docker exec` contender."""
    container = run("docker", "run", "--detach", *_mounting(root), "sleep", "infinity").strip()
    try:
        yield lambda *command: lambda: run("docker", "exec", container, *command)
    finally:
        run("docker", "rm", "--force", container)


@contextmanager
def llm_sandbox(command):
    """On one container, reused for every command."""
    session = None
    with suppress(ImportError):
        from llm_sandbox import SandboxSession

        options = {"network_mode": "none", "command": ["sleep", "infinity"], "stop_signal": "KILL"}
        session = SandboxSession(
            image=IMAGE, keep_template=True, skip_environment_setup=True, runtime_configs=options
        )
    if session is None:
        yield None
        return
    with session:
        yield lambda: session.execute_command(command)


@contextmanager
def reference_server(root):
    """The MCP project's filesystem server, which has no sandbox."""
    program = Path(sys.prefix, "peers/node_modules/.bin/mcp-server-filesystem")
    if not (program.exists() and shutil.which("node")):
        yield None
        return
    with closing(Stdio(program, root)) as client:
        yield client
