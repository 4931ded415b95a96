"""All that the broker knows of a container engine."""

import asyncio
from typing import NamedTuple, Protocol

from fumehood_sandbox.spec import SandboxSpec, User


class SandboxError(Exception):
    """The sandbox failed, not the work in it. The text may hold host paths: it is for the owner."""


class EngineUnreachable(SandboxError):
    pass


class ImageMissing(SandboxError):
    def __init__(self, image: str) -> None:
        super().__init__(f"the image {image} is missing")
        self.image = image


class StoredMissing(SandboxError):
    pass


class CannotEnforce(SandboxError):
    """The engine lacks a limit or the runtime that was asked for."""


class CannotStart(CannotEnforce):
    """A cluster has no room or image for the sandbox, or took it away. The agent is told why."""


class Capacity(NamedTuple):
    cpus: int
    memory_bytes: int


class Ending(NamedTuple):
    exit_code: int
    out_of_memory: bool


class Container(Protocol):
    @property
    def stdout(self) -> asyncio.StreamReader: ...

    @property
    def untrusted_stderr(self) -> bytes:
        """The last few kilobytes."""

    @property
    def is_connected(self) -> bool: ...

    def send(self, data: bytes) -> None: ...

    def hang_up(self) -> None:
        """Ends the container's standard input, as the broker's death would."""

    async def ending(self) -> Ending:
        """Waits for the container to exit."""


class Sandbox(Protocol):
    async def start(self, role: str) -> Container: ...

    async def remove(self) -> None:
        """Kills and removes everything. If the engine is down, a later sweep does it."""


class Engine(Protocol):
    @property
    def capacity(self) -> Capacity: ...

    def user_for(self, host_user: User) -> User:
        """Who a container must be to read that user's private files."""

    async def image_id(self, image: str) -> str:
        """Raises ImageMissing."""

    async def stored(self) -> list[str]:
        """The names of the project's volumes that outlive their sandboxes."""

    async def remove_stored(self, name: str) -> None: ...

    async def create(self, spec: SandboxSpec) -> Sandbox: ...

    async def sweep(self) -> None:
        """Removes what dead processes left behind."""
