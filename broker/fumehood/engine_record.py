"""Which engine a project uses. The owner's commands record it, since hosts pass no environment."""

import json
import os
import time

from fumehood.project import Project, read_if_present, replace_file
from fumehood_sandbox.engine import Engine


def recorded_socket(project: Project) -> str | None:
    record = read_if_present(project.engine_record)
    return str(json.loads(record)["socket"]) if record else None


def record_engine(project: Project) -> str:
    """Any new record makes a running broker start new containers, and so see new images."""
    from fumehood_sandbox.docker.client import find_socket  # The SDK is slow to import.

    socket = find_socket(os.environ)
    project.make_directory()
    record = {"socket": socket, "time": time.time()}
    replace_file(project.engine_record, json.dumps(record).encode())
    return socket


def connect_engine(project: Project) -> Engine:
    """Blocks. The SDK is imported only here, so that no first reply waits for it."""
    from fumehood_sandbox.docker.client import find_socket
    from fumehood_sandbox.docker.engine import DockerEngine

    return DockerEngine(recorded_socket(project) or find_socket({}), project.id)
