"""Labels that name an owner, so that what a dead process left can be told from what is in use."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

import psutil
from docker import APIClient
from docker.errors import APIError

LABEL: Final = "fumehood"
_OWNER: Final = "fumehood.owner"
_PLACE: Final = "fumehood.place"
_SANDBOX: Final = "fumehood.sandbox"

in_use: set[str] = set()
"""The names of this process's live sandboxes."""


def labels(project: str, sandbox: str) -> dict[str, str]:
    return {LABEL: project, _OWNER: _identity(os.getpid()), _PLACE: _place(), _SANDBOX: sandbox}


def sweep(client: APIClient, project: str | None) -> None:
    """`project` is given by its broker alone."""

    def is_left_over(found: Mapping[str, str]) -> bool:
        if found.get(_PLACE) != _place():
            # Its process cannot be looked up from here, but a project has only one broker.
            return found.get(LABEL) == project
        if found[_OWNER] == _identity(os.getpid()):
            return found[_SANDBOX] not in in_use
        return found[_OWNER] != _identity(int(found[_OWNER].partition(":")[0]))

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


def _identity(pid: int) -> str:
    """Process ids are used again, so the start is part of it: since boot, as clocks get set."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{pid}:{process.create_time() - psutil.boot_time():.1f}"
    return ""


def _place() -> str:
    """Where process ids have their meaning."""
    return os.readlink("/proc/self/ns/pid") if psutil.LINUX else socket.gethostname()
