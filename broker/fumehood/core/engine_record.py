"""Which engine a project uses. The owner's commands record it, since hosts pass no environment."""

import json
import os
import time
from functools import cache
from importlib.util import find_spec

from fumehood.core.project import OwnerError, Project, read_if_present, replace_file
from fumehood_sandbox.engine import Engine
from fumehood_sandbox.spec import Cluster


def recorded_socket(project: Project) -> str | None:
    record = read_if_present(project.engine_record)
    return str(json.loads(record)["socket"]) if record else None


def recorded_cluster(project: Project) -> Cluster | None:
    cluster = json.loads(read_if_present(project.engine_record) or b"{}").get("cluster")
    return Cluster(**cluster) if cluster else None


def record_engine(project: Project) -> str:
    """Rewrites the record. A running broker then replaces its containers, and uses new images."""
    return choose_engine(project, recorded_cluster(project))


def choose_engine(project: Project, cluster: Cluster | None) -> str:
    """Records the cluster, or else the local engine. Returns the local engine's socket."""
    from fumehood_sandbox.docker.client import find_socket  # The SDK is slow to import.

    if cluster and not find_spec("kubernetes"):
        raise OwnerError(
            "A cluster needs the `kubernetes` extra. In Fumehood's checkout, run "
            "`pip install '.[kubernetes]'`, or build the service image with EXTRAS=kubernetes."
        )
    socket = find_socket(os.environ)
    project.make_directory()
    record = {"socket": socket, "cluster": cluster and cluster._asdict(), "time": time.time()}
    replace_file(project.engine_record, json.dumps(record).encode())
    return socket


def connect_engine(project: Project) -> Engine:
    """Blocks. The SDK is imported only here, so that no first reply waits for it."""
    if cluster := recorded_cluster(project):
        return _cluster_engine(cluster, project.id)
    from fumehood_sandbox.docker.client import find_socket
    from fumehood_sandbox.docker.engine import DockerEngine

    return DockerEngine(recorded_socket(project) or find_socket({}), project.id)


@cache
def _cluster_engine(cluster: Cluster, project_id: str) -> Engine:
    """Cached, since the engine remembers which pods are in use and what canaries found."""
    from fumehood.core.bundle import GUEST_IMAGE, image_tag
    from fumehood_sandbox.kubernetes.engine import KubernetesEngine

    return KubernetesEngine(cluster, project_id, image_tag(GUEST_IMAGE))
