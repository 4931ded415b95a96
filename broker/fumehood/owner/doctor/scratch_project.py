"""A throwaway project, for the demo and for the doctor's canaries."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from fumehood.core import approval
from fumehood.core.engine_record import record_engine
from fumehood.core.project import Project
from fumehood.launch.launcher import stop_broker
from fumehood.owner.connect.entry import serve_arguments

Call = Callable[..., dict[str, Any]]


@contextmanager
def scratch_project(
    fill: Callable[[Path], None], engine_of: Project | None = None
) -> Generator[Project]:
    """`fill` writes `policy.toml` and the site into a directory. That policy is approved."""
    with tempfile.TemporaryDirectory(prefix="fumehood-") as scratch:
        directory = Path(scratch).resolve()
        (directory / "project").mkdir()
        fill(directory / "project")
        project = Project(directory / "project/policy.toml", directory / "state")
        if engine_of and engine_of.engine_record.exists():
            project.make_directory()
            shutil.copy(engine_of.engine_record, project.engine_record)
        else:
            record_engine(project)
        approval.approve(project, approval.load(project))
        try:
            yield project
        finally:
            stop_broker(project)


@contextmanager
def agent_of(project: Project) -> Generator[Call]:
    """Yields a function that calls a tool through real MCP, and returns its result."""

    def call(tool: str, **arguments: object) -> Any:
        return portal.call(client.call_tool, tool, arguments).structured_content

    env = {"FUMEHOOD_STATE_DIR": str(project.state_root)}
    server = StdioServerParameters(command=sys.executable, args=serve_arguments(project), env=env)
    with start_blocking_portal() as portal, ExitStack() as session:
        client = session.enter_context(portal.wrap_async_context_manager(Client(server)))
        try:
            yield call
        finally:
            session.close()  # The client is not told of an error, which it would wrap in a group.
