"""Sandboxes on an engine that speaks Docker's API."""

import asyncio
import logging
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, Final

from docker.errors import APIError, ImageNotFound, NotFound

from fumehood_sandbox.docker import leftovers
from fumehood_sandbox.docker.client import connect, engine_errors, in_thread
from fumehood_sandbox.docker.config import container_config, scratch_options
from fumehood_sandbox.docker.host_paths import HostPaths, without_commas
from fumehood_sandbox.docker.stream import DockerContainer
from fumehood_sandbox.engine import (
    CannotEnforce,
    Capacity,
    ImageMissing,
    SandboxError,
    StoredMissing,
)
from fumehood_sandbox.spec import Bind, SandboxSpec, Stored, User

log = logging.getLogger(__name__)

_NEEDED_LIMITS: Final = {"MemoryLimit": "memory", "SwapLimit": "swap", "PidsLimit": "process"}
_DROPPED_LIMIT: Final = re.compile(r"limit|discard|cgroup", re.IGNORECASE)
_REMOVAL_TRIES: Final = 20
_STORED: Final = "fumehood.stored"


class DockerEngine:
    def __init__(self, socket_path: str, project: str) -> None:
        """Blocks until the engine has answered."""
        self.client = connect(socket_path)
        self.project = project
        self.needs_sweep = True
        with engine_errors():
            self.info: dict[str, Any] = self.client.info()
            self.host_paths = HostPaths(self.client)
        self.capacity = Capacity(self.info["NCPU"], self.info["MemTotal"])

    def user_for(self, host_user: User) -> User:
        # A rootless engine shows its own user's files as root's.
        rootless = any("rootless" in option for option in self.info["SecurityOptions"] or ())
        return User(0, 0) if rootless else host_user

    async def create(self, spec: SandboxSpec) -> "DockerSandbox":
        if lacking := [name for key, name in _NEEDED_LIMITS.items() if not self.info.get(key)]:
            raise CannotEnforce(f"the engine has no {' or '.join(lacking)} limit")
        if spec.runtime and spec.runtime not in self.info["Runtimes"]:
            raise CannotEnforce(f"the engine has no runtime named {spec.runtime}")
        if self.needs_sweep:
            await in_thread(lambda: leftovers.sweep(self.client, None))
            self.needs_sweep = False
        return DockerSandbox(self, spec)

    async def image_id(self, image: str) -> str:
        return str((await in_thread(lambda: self.inspect_image(image)))["Id"])

    async def stored(self) -> list[str]:
        filters = {"label": f"{_STORED}={self.project}"}
        found = await in_thread(lambda: self.client.volumes(filters=filters))
        return [volume["Name"] for volume in found["Volumes"] or ()]

    async def remove_stored(self, name: str) -> None:
        await in_thread(lambda: self.client.remove_volume(name))

    def inspect_image(self, image: str) -> dict[str, Any]:
        try:
            return dict(self.client.inspect_image(image))
        except ImageNotFound:
            raise ImageMissing(image) from None

    async def sweep(self) -> None:
        await in_thread(lambda: leftovers.sweep(self.client, self.project))


class DockerSandbox:
    def __init__(self, engine: DockerEngine, spec: SandboxSpec) -> None:
        self._engine = engine
        self._client = engine.client
        self._spec = spec
        self._name = f"fumehood-{secrets.token_hex(6)}"
        self._labels = leftovers.labels(engine.project, self._name)
        self._starts: dict[str, asyncio.Task[DockerContainer]] = {}
        self._making_scratch = threading.Lock()
        self._has_scratch = False
        leftovers.in_use.add(self._name)

    async def start(self, role: str) -> DockerContainer:
        # Cancelling would not stop the engine from making the container, so `remove` waits for it.
        self._starts[role] = asyncio.create_task(self._start(role))
        return await asyncio.shield(self._starts[role])

    async def remove(self) -> None:
        for started in await asyncio.gather(*self._starts.values(), return_exceptions=True):
            if isinstance(started, DockerContainer):
                # Removal hangs while a flooded stream is still attached.
                started.hang_up()
        try:
            await in_thread(self._remove_all)
        except SandboxError as error:
            log.warning("%s stays until the next sweep: %s", self._name, error)
            self._engine.needs_sweep = True
        finally:
            leftovers.in_use.discard(self._name)

    async def _start(self, role: str) -> DockerContainer:
        attached = await in_thread(lambda: self._create_and_start(role))
        container = DockerContainer(self._client, f"{self._name}-{role}")
        await asyncio.get_running_loop().create_unix_connection(lambda: container, sock=attached)
        return container

    def _create_and_start(self, role: str) -> socket.socket:
        translate = self._engine.host_paths.translate
        binds = [Bind(translate(source), to) for source, to in self._spec.containers[role].binds]
        is_podman = "BuildahVersion" in self._engine.info
        with without_commas(binds) if is_podman else nullcontext(binds) as mountable:
            return self._start_from(self._prepare(role, mountable), f"{self._name}-{role}")

    def _start_from(self, config: dict[str, Any], name: str) -> socket.socket:
        created = self._client.create_container_from_config(config, name)
        for warning in created.get("Warnings") or ():
            if _DROPPED_LIMIT.search(warning):
                raise CannotEnforce(warning)
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}
        raw = self._client.attach_socket(name, streams)
        attached = socket.socket(fileno=os.dup(raw.fileno()))
        raw._response.close()
        try:
            self._client.start(name)
        except BaseException:
            attached.close()
            raise
        return attached

    def _prepare(self, role: str, binds: list[Bind]) -> dict[str, Any]:
        """Makes the volume and network that the container needs, and returns its config."""
        spec = self._spec.containers[role]
        image = self._engine.inspect_image(spec.image)
        for stored in spec.stored:
            self._require_stored(stored)
        with self._making_scratch:
            if self._spec.scratch and not self._has_scratch:
                options = scratch_options(self._spec.scratch)
                self._client.create_volume(self._name, "local", options, self._labels)
                self._has_scratch = True
        if spec.network == "own":
            self._client.create_network(self._name, labels=self._labels)
        return container_config(
            replace(spec, image=image["Id"], binds=tuple(binds)),
            scratch_volume=self._name if self._spec.scratch else None,
            network=self._name if spec.network == "own" else spec.network,
            runtime=self._spec.runtime,
            image_volumes=(image.get("Config") or {}).get("Volumes") or (),
            engine_cpus=self._engine.capacity.cpus,
            labels=self._labels,
        )

    def _require_stored(self, stored: Stored) -> None:
        project = self._engine.project
        if stored.writable:
            labels = {leftovers.LABEL: project, _STORED: project}
            self._client.create_volume(stored.name, labels=labels)
        try:  # The engine would mount an empty volume in place of a missing one.
            self._client.inspect_volume(stored.name)
        except NotFound:
            raise StoredMissing(f"the volume {stored.name} is gone") from None

    def _remove_all(self) -> None:
        for role in self._starts:
            name = f"{self._name}-{role}"
            _remove_with_retries(self._client.remove_container, name, force=True, v=True)
            if self._spec.containers[role].network == "own":
                _remove_with_retries(self._client.remove_network, self._name)
        if self._spec.scratch:
            _remove_with_retries(self._client.remove_volume, self._name)


def _remove_with_retries(remove: Callable[..., None], name: str, **options: bool) -> None:
    """An engine may refuse a removal while the container is exiting by itself."""
    for tries_left in reversed(range(_REMOVAL_TRIES)):
        try:
            with suppress(NotFound):
                remove(name, **options)
            return
        except APIError:
            if not tries_left:
                raise
            time.sleep(0.1)
