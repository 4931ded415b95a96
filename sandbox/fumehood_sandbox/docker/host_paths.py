"""Turns the source of a mount into a path that the engine can use."""

import os
import re
import tempfile
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from docker import APIClient
from docker.errors import NotFound

from fumehood_common.paths import is_within
from fumehood_sandbox.engine import CannotEnforce, SandboxError
from fumehood_sandbox.spec import Bind

_OWN_ID: Final = re.compile(rb"containers/([0-9a-f]{64})/\S* /etc/hostname ")


class HostPaths:
    """Translates our paths to the host's when the broker itself runs in a container."""

    def __init__(self, client: APIClient, mount_table: Path = Path("/proc/self/mountinfo")) -> None:
        self._sources: dict[str, str] | None = None
        with suppress(FileNotFoundError, NotFound):  # Not a container of this engine.
            if found := _OWN_ID.search(mount_table.read_bytes()):
                mounts = client.inspect_container(found[1].decode())["Mounts"]
                self._sources = {mount["Destination"]: mount.get("Source", "") for mount in mounts}

    def translate(self, path: str) -> str:
        if self._sources is None:
            return path
        target = max((t for t in self._sources if is_within(path, t)), key=len, default="")
        # A tmpfs has no source, and the rest of the path alone would name some file of the host.
        if not (source := self._sources.get(target)):
            raise SandboxError(f"{path} is not in a mount that the engine can see")
        return source + path.removeprefix(target)


@contextmanager
def without_commas(binds: list[Bind]) -> Generator[list[Bind]]:
    """Podman would read a comma in a path as the start of an option, so links stand in for them.

    The links have to last until the container has started.
    """
    if any("," in bind.target for bind in binds):
        raise CannotEnforce("Podman cannot mount a path that the policy names with a comma")
    if not any("," in bind.source for bind in binds):
        yield binds
        return
    with tempfile.TemporaryDirectory(prefix="fumehood-") as links:
        for number, bind in enumerate(binds):
            os.symlink(bind.source, f"{links}/{number}")
        yield [Bind(f"{links}/{number}", bind.target) for number, bind in enumerate(binds)]
