"""Labels all that Fumehood makes on an engine, and removes things by those labels."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

import psutil
from docker import APIClient
from docker.errors import APIError, NotFound

from fumehood_sandbox.docker.client import engine_errors
from fumehood_sandbox.process_identity import IdentityFormat

LABEL: Final = "fumehood"
_OWNER: Final = "fumehood.owner"
_PLACE: Final = "fumehood.place"
_SANDBOX: Final = "fumehood.sandbox"
_IDENTITY: Final = IdentityFormat(":", decimals=1)

in_use: set[str] = set()
"""The names of this process's live sandboxes."""


def labels(project: str, sandbox: str) -> dict[str, str]:
    return {LABEL: project, _OWNER: _IDENTITY.own(), _PLACE: _pid_namespace(), _SANDBOX: sandbox}


def sweep(client: APIClient, project: str | None) -> None:
    """Removes what no running process uses. Only a project's broker may pass `project`."""

    def is_left_over(found: Mapping[str, str]) -> bool:
        if found.get(_PLACE) != _pid_namespace():
            # Its process is in another namespace and cannot be looked up. But a project has only
            # one broker, so what that broker finds from elsewhere is a dead broker's.
            return found.get(LABEL) == project
        if found[_OWNER] == _IDENTITY.own():
            return found[_SANDBOX] not in in_use
        return not _IDENTITY.find(found[_OWNER])

    owned = {"label": _OWNER}
    # An API error means that another sweeper was first, or that the next one will do it.
    for container in client.containers(all=True, filters=owned):
        if is_left_over(container["Labels"]):
            with suppress(APIError):
                client.remove_container(container["Id"], force=True, v=True)
    for volume in client.volumes(filters=owned)["Volumes"] or ():
        if is_left_over(volume["Labels"]):
            with suppress(APIError):
                client.remove_volume(volume["Name"])
    for network in client.networks(filters=owned):
        if is_left_over(network["Labels"]):
            with suppress(APIError):
                client.remove_network(network["Id"])


def purge_project(client: APIClient, project: str) -> None:
    ours = {"label": f"{LABEL}={project}"}
    with engine_errors():
        for container in client.containers(all=True, filters=ours):
            with suppress(NotFound):
                client.remove_container(container["Id"], force=True, v=True)
        for volume in client.volumes(filters=ours)["Volumes"] or ():
            with suppress(NotFound):
                client.remove_volume(volume["Name"])


def purge_images(client: APIClient, base: str) -> None:
    """Checks the name too, since an image that the owner built on ours inherits our label."""
    with engine_errors():
        for image in client.images(filters={"label": f"{LABEL}=image"}):
            for tag in image["RepoTags"] or ():
                if tag.removeprefix("localhost/").startswith("fumehood-"):
                    client.remove_image(tag)
        with suppress(NotFound):
            client.remove_image(base)


def _pid_namespace() -> str:
    """The PID namespace, or the machine, in which this process's id is valid."""
    return os.readlink("/proc/self/ns/pid") if psutil.LINUX else socket.gethostname()
