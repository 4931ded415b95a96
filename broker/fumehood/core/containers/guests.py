"""The broker's way to the engine, and how any guest container is specified and started."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator, Hashable
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Final

from fumehood.core.bundle import GUEST_IMAGE, image_tag
from fumehood.core.engine_record import connect_engine
from fumehood.core.policy.grants import View
from fumehood.core.project import Project, version_of
from fumehood_common.messages import Done, Request
from fumehood_common.paths import join
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.background import Background, open_background
from fumehood_sandbox.engine import (
    CannotEnforce,
    Engine,
    EngineUnreachable,
    ImageMissing,
    Sandbox,
    SandboxError,
    StoredMissing,
)
from fumehood_sandbox.guest import Guest, GuestFault, SiteMoved
from fumehood_sandbox.spec import Bind, ContainerSpec, Limits, User

START_SECONDS: Final = 30
# The guests have one thread, but a runtime such as gVisor counts its own.
_GUEST_PROCESSES: Final = 128


class Containers:
    def __init__(self, project: Project, background: Background) -> None:
        self.project = project
        self.background = background
        self._record_file = project.engine_record
        self._connection: tuple[object, Engine] | None = None
        self._connecting = asyncio.Lock()

    @property
    def generation(self) -> Hashable:
        """Changes when the owner chooses an engine or sets up images, to retire older guests."""
        return version_of(self._record_file)

    async def engine(self) -> Engine:
        async with self._connecting:
            generation = self.generation
            if not self._connection or self._connection[0] != generation:
                engine = await asyncio.to_thread(connect_engine, self.project)
                self._connection = (generation, engine)
            return self._connection[1]

    @contextmanager
    def starting(self) -> Generator[None]:
        """A failed start drops the connection, since the engine may have been replaced."""
        try:
            yield
        except SandboxError:
            self._connection = None
            raise

    async def sweep(self) -> None:
        with suppress(SandboxError):
            await (await self.engine()).sweep()


@asynccontextmanager
async def open_containers(project: Project) -> AsyncGenerator[Containers]:
    """At its end, waits until the sandboxes that are being removed have gone."""
    async with open_background() as background:
        yield Containers(project, background)


async def sweep_project(project: Project) -> None:
    async with open_containers(project) as containers:
        await containers.sweep()


def site_owner(engine: Engine, view: View) -> User:
    """Who a guest runs as. Root has no capabilities there, so it acts as the files' owner."""
    if os.getuid():
        return engine.user_for(User(os.getuid(), os.getgid(), tuple(os.getgroups())))
    try:
        owners = [os.stat(real) for _, real, _ in view.mounts]
    except OSError as error:
        raise SiteMoved(str(error)) from error
    uid, gid = max(((owner.st_uid, owner.st_gid) for owner in owners), default=(0, 0))
    return engine.user_for(User(uid, gid, tuple({owner.st_gid for owner in owners} - {gid})))


def guest_spec(module: str, view: View, user: User, memory_bytes: int) -> ContainerSpec:
    return ContainerSpec(
        image=image_tag(GUEST_IMAGE),
        command=("python3", "-P", "-m", f"fumehood_guest.{module}"),
        user=user,
        limits=Limits(memory_bytes, _GUEST_PROCESSES, cpus=2),
        binds=tuple(Bind(real, join("/site", path)) for path, real, _ in view.mounts),
    )


async def start_guest(sandbox: Sandbox, role: str, view: View, start: Request[Done]) -> Guest:
    # The engine follows links in a mount's source, so the paths are checked before and after.
    _require_current(view)
    guest = Guest(await sandbox.start(role))
    _require_current(view)
    await guest.ask(start, START_SECONDS)
    return guest


def as_refusal(error: SandboxError) -> Refusal:
    """For the agent, and so without the engine's words, which may hold host paths."""
    code, hint = ErrorCode.SANDBOX_UNAVAILABLE, None
    match error:
        case GuestFault():
            code = ErrorCode.TOOL_EXECUTION_FAILED
            message = "The container failed, and is being replaced."
        case SiteMoved():
            code, message = ErrorCode.TOOL_EXECUTION_FAILED, "The site's files were being replaced."
        case StoredMissing():
            code = ErrorCode.DEPENDENCIES_STALE
            message = "The prepared dependencies have been removed."
        case ImageMissing():
            message = f"The image {error.image} is missing."
            hint = "Stop, and ask the owner to run `fumehood setup`."
        case EngineUnreachable():
            message = "The container engine does not answer."
            hint = "Ask the owner to start Docker, or run `fumehood doctor`. Then call again."
        case CannotEnforce():
            message = f"Nothing was run, since {error}."
        case _:
            message = "The engine could not start the container."
    return Refusal(code, message, hint)


def _require_current(view: View) -> None:
    if not view.is_current():
        raise SiteMoved("a mounted path was replaced while the container started")
