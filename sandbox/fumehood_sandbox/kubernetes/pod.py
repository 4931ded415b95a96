"""One pod, from its creation to its deletion."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Final

from fumehood_sandbox.engine import CannotStart, Ending, SandboxError
from fumehood_sandbox.kubernetes.client import Json, PodGone, Pods
from fumehood_sandbox.kubernetes.manifest import GO
from fumehood_sandbox.kubernetes.stream import AttachedContainer

log = logging.getLogger(__name__)
_START_SECONDS: Final = 300  # A node may have to pull the image first.
_ANSWER_SECONDS: Final = 30


class Pod:
    def __init__(self, manifest: Json) -> None:
        self.name: str = manifest["metadata"]["name"]
        self._manifest = manifest
        self._pods = Pods(manifest["metadata"]["namespace"])
        self._created = asyncio.create_task(self._pods.create(manifest))
        # The event loop's clock stops while the broker is stalled, but the pod's deadline does not.
        self._use_by = time.monotonic() + manifest["spec"]["activeDeadlineSeconds"] / 2
        self._attached: list[AttachedContainer] = []
        self._timers: list[asyncio.Task[None]] = []

    async def scheduled(self, seconds: float) -> str:
        """Returns the node's name."""
        # Cancelling would not stop the cluster from making the pod, so `delete` waits for this.
        await asyncio.shield(self._created)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._pods.until(self.name, lambda pod: pod["spec"].get("nodeName"))
        pod = await self._pods.get(self.name)
        if not (node := pod["spec"].get("nodeName")):
            log.warning("%s was not scheduled: %s", self.name, pod["status"].get("conditions"))
            raise CannotStart(f"no node of the cluster had room for the sandbox in {seconds:g} s")
        return str(node)

    async def start(self, role: str) -> AttachedContainer:
        try:
            async with asyncio.timeout(_START_SECONDS):
                await self._pods.until(self.name, _is_running)
            async with asyncio.timeout(_ANSWER_SECONDS):
                socket = await self._pods.attach(self.name, role)
                container = AttachedContainer(socket, partial(self._ending, role))
                self._attached.append(container)
                await _open_gate(container)
        except (TimeoutError, EOFError) as error:
            raise CannotStart("the sandbox's pod did not come up") from error
        # The pod's deadline would cut late work short, so a container that is still unused at half
        # of it is closed. Opening the gate does not count as use.
        container.is_used = False
        self._timers.append(asyncio.create_task(self._hang_up_if_unused(container)))
        return container

    async def delete(self) -> None:
        for timer in self._timers:
            timer.cancel()
        for container in self._attached:
            container.hang_up()
        try:
            closed = (container.closed for container in self._attached)
            await asyncio.gather(self._created, *closed, return_exceptions=True)
            await self._pods.delete(self.name)
        finally:
            await self._pods.aclose()

    async def _hang_up_if_unused(self, container: AttachedContainer) -> None:
        while (left := self._use_by - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(min(left, 1))
        if not container.is_used:
            container.hang_up()

    async def _ending(self, role: str) -> Ending:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                pod = await self._pods.until(self.name, lambda pod: _terminated(pod, role))
        except TimeoutError as error:
            raise SandboxError(f"{role} of {self.name} does not end") from error
        if _was_taken_away(pod):
            raise PodGone
        state = _terminated(pod, role)
        return Ending(state["exitCode"], state.get("reason") == "OOMKilled")


async def _open_gate(container: AttachedContainer) -> None:
    """Lets the container's command start, once its output is known to reach us."""
    # The runtime connects input before output, so the first echo may be lost.
    while True:
        container.send(b"\n")
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await container.stdout.readexactly(1)
                break
    container.send(GO)
    await container.stdout.readuntil(GO)


def _is_running(pod: Json) -> bool:
    """Raises if the pod can no longer start."""
    if _was_taken_away(pod):
        log.warning("%s was taken away: %s", pod["metadata"]["name"], pod["status"].get("message"))
        raise PodGone
    statuses = pod["status"].get("containerStatuses", [])
    for status in statuses:
        state = status["state"].get("waiting") or status["state"].get("terminated") or {}
        if state.get("reason") not in (None, "ContainerCreating"):
            log.warning("%s did not start: %s", pod["metadata"]["name"], state)
            if "Image" in state["reason"]:
                raise CannotStart(f"the cluster cannot pull the image {status['image']}")
            raise CannotStart(f"the cluster could not start the {status['name']}")
    return bool(statuses) and all("running" in status["state"] for status in statuses)


def _was_taken_away(pod: Json) -> bool:
    """A pod's status has a `reason` only if it was evicted, rejected or past its deadline."""
    return "deletionTimestamp" in pod["metadata"] or "reason" in pod["status"]


def _terminated(pod: Json, role: str) -> Json:
    states = {found["name"]: found["state"] for found in pod["status"].get("containerStatuses", [])}
    return dict(states.get(role, {}).get("terminated", {}))
