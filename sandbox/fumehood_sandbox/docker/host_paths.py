"""Translates mount sources to the engine's view when the broker itself runs in a container."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Final

from docker import APIClient
from docker.errors import NotFound

from fumehood_common.paths import is_within
from fumehood_sandbox.engine import SandboxError

_OWN_ID: Final = re.compile(rb"containers/([0-9a-f]{64})/\S* /etc/hostname ")


class HostPaths:
    def __init__(self, client: APIClient) -> None:
        self._sources: dict[str, str] | None = None
        with suppress(FileNotFoundError, NotFound):  # Not a container of this engine.
            if found := _OWN_ID.search(Path("/proc/self/mountinfo").read_bytes()):
                mounts = client.inspect_container(found[1].decode())["Mounts"]
                self._sources = {mount["Destination"]: mount["Source"] for mount in mounts}

    def translate(self, path: str) -> str:
        if self._sources is None:
            return path
        for target in sorted(self._sources, key=len, reverse=True):
            if is_within(path, target):
                return self._sources[target] + path.removeprefix(target)
        raise SandboxError(f"{path} is not in a mount of the broker's container")
