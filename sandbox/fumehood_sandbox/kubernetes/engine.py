"""Sandboxes on a cluster: one pod each, owned by the broker's pod."""

import asyncio
import logging
import secrets
import time
from contextlib import aclosing
from typing import Final

from fumehood_sandbox.engine import CannotEnforce, Capacity, Container, SandboxError
from fumehood_sandbox.kubernetes import canary
from fumehood_sandbox.kubernetes.client import Json, Pods
from fumehood_sandbox.kubernetes.manifest import BUILDER, pod_spec
from fumehood_sandbox.kubernetes.pod import Pod
from fumehood_sandbox.process_identity import IdentityFormat
from fumehood_sandbox.spec import MIB, NOBODY, Cluster, SandboxSpec, User

log = logging.getLogger(__name__)
_OWNER: Final = "fumehood.owner"
_PROCESS: Final = "fumehood.process"
_NETWORK: Final = "fumehood.network"
_IDENTITY: Final = IdentityFormat("-", decimals=1)
_CANARY_KEPT_SECONDS: Final = 300


class KubernetesEngine:
    def __init__(self, cluster: Cluster, project: str, guest_image: str) -> None:
        self.cluster = cluster
        self.capacity = Capacity(cluster.cpus, cluster.memory_gib * 1024 * MIB)
        self._project = project
        self._guest_image = guest_image
        self._namespace, _, self._own_name = cluster.pod.partition("/")
        self._own_pod: Json = {}
        self._in_use: set[str] = set()
        self._needs_sweep = True
        self._canaries: dict[str, tuple[float, asyncio.Task[int]]] = {}

    def user_for(self, host_user: User) -> User:
        return host_user if host_user.uid else NOBODY

    async def image_id(self, image: str) -> str:
        """Only a node can tell whether it has an image, when a pod starts."""
        return image

    async def stored(self) -> list[str]:
        return []

    async def remove_stored(self, name: str) -> None:
        raise SandboxError(f"a cluster keeps no volume such as {name}")

    async def create(self, spec: SandboxSpec) -> "KubernetesSandbox":
        if self._needs_sweep:
            await self.sweep()
        return KubernetesSandbox(self, spec, self._launch(spec, "none"))

    async def sweep(self) -> None:
        """The cluster removes sandboxes when the broker's pod goes, but not when it restarts."""
        async with aclosing(Pods(self._namespace)) as pods:
            self._own_pod = self._own_pod or await pods.until(
                self._own_name, lambda pod: pod["status"].get("podIP")
            )
            for pod in await pods.labelled(f"{_OWNER}={self._own_pod['metadata']['uid']}"):
                if self._is_left_over(pod["metadata"]):
                    await pods.delete(pod["metadata"]["name"])
        self._needs_sweep = False

    async def remove(self, pod: Pod) -> None:
        try:
            await pod.delete()
        except SandboxError as error:
            log.warning("%s stays until the next sweep: %s", pod.name, error)
            self._needs_sweep = True
        finally:
            self._in_use.discard(pod.name)

    async def require_enforcement(self, node: str, processes: int) -> None:
        """Runs the canary. Only a pass is cached, so a repaired cluster works at once."""
        expires, examining = self._canaries.get(node, (0, None))
        if not examining or (examining.done() and time.monotonic() > expires):
            examining = asyncio.create_task(self._examine(node))
            self._canaries[node] = (0, examining)
        if (limit := await asyncio.shield(examining)) > processes:
            self._canaries[node] = (0, examining)
            raise CannotEnforce(
                f"the cluster lets a build have {limit} processes, and the policy only {processes}"
            )

    def _is_left_over(self, metadata: Json) -> bool:
        # The owner's commands start pods too, from the broker's container.
        process: str = metadata["labels"][_PROCESS]
        if process == _IDENTITY.own():
            return metadata["name"] not in self._in_use
        return not _IDENTITY.find(process)

    async def _examine(self, node: str) -> int:
        launched: list[Pod] = []

        def launch(spec: SandboxSpec, network: str) -> Pod:
            launched.append(self._launch(spec, network, nodeName=node))
            return launched[-1]

        try:
            limit = await canary.examine(
                launch, self._guest_image, self._own_pod["status"]["podIP"]
            )
        finally:
            await asyncio.gather(*map(self.remove, launched))
        log.info("canary passed", extra={"fields": {"node": node, "processes": limit}})
        self._canaries[node] = (time.monotonic() + _CANARY_KEPT_SECONDS, self._canaries[node][1])
        return limit

    def _launch(self, spec: SandboxSpec, network: str, **placement: str) -> Pod:
        owner = {key: self._own_pod["metadata"][key] for key in ("name", "uid")}
        metadata = {
            "name": f"fumehood-{[*spec.containers][-1]}-{secrets.token_hex(6)}",
            "namespace": self._namespace,
            "labels": {
                "fumehood": self._project,
                _OWNER: owner["uid"],
                _PROCESS: _IDENTITY.own(),
                _NETWORK: network,
            },
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", **owner}],
        }
        placed = pod_spec(spec, self.cluster) | placement
        pod = Pod({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": placed})
        self._in_use.add(pod.name)
        return pod


class KubernetesSandbox:
    def __init__(self, engine: KubernetesEngine, spec: SandboxSpec, pod: Pod) -> None:
        self._engine = engine
        self._pod = pod
        # The process limit covers the whole pod. Guests start no process, so any limit suits them.
        builder = spec.containers.get(BUILDER)
        self._processes = builder.limits.processes if builder else canary.MOST_PROCESSES

    async def start(self, role: str) -> Container:
        node = await self._pod.scheduled(self._engine.cluster.schedule_seconds)
        await self._engine.require_enforcement(node, self._processes)
        return await self._pod.start(role)

    async def remove(self) -> None:
        await self._engine.remove(self._pod)
