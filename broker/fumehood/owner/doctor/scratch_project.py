"""A throwaway project, for the demo and for the doctor's canaries."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from fumehood.core import approval
from fumehood.core.engine_record import record_engine
from fumehood.core.project import Project
from fumehood.launch.launcher import stop_broker
from fumehood.owner.connect.entry import serve_arguments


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


def mcp_client(project: Project) -> Client:
    server = StdioServerParameters(
        command=sys.executable,
        args=serve_arguments(project),
        env={"FUMEHOOD_STATE_DIR": str(project.state_root)},
    )
    return Client(server)
