"""The one place that decides how a pod is restricted."""

import posixpath
from typing import Any, Final

from fumehood_sandbox.engine import CannotEnforce
from fumehood_sandbox.spec import MIB, SCRATCH, Bind, Cluster, ContainerSpec, SandboxSpec

BUILDER: Final = "builder"
"""The role that runs the policy's command. The others run Fumehood's own code."""
GO: Final = b"go\n"
# A pod's containers all start at once, and what they print before the broker attaches is lost.
# So each first echoes its input, and starts its command only when it reads `go`.
_GATE: Final = 'while read -r word; do echo "$word"; [ "$word" = go ] && exec "$@"; done'
_LOG_BYTES: Final = 256 * MIB


def pod_spec(spec: SandboxSpec, cluster: Cluster) -> dict[str, Any]:
    containers = spec.containers.values()
    if any(container.stored or container.network != "none" for container in containers):
        raise CannotEnforce("a cluster takes dependencies from the image, not from `prepare`")
    volumes: list[dict[str, Any]] = []
    if any(container.binds for container in containers):
        claim = {"claimName": cluster.site_claim, "readOnly": True}
        volumes.append({"name": "site", "persistentVolumeClaim": claim})
    if spec.scratch:
        in_memory = {"medium": "Memory", "sizeLimit": str(spec.scratch.size_bytes)}
        volumes.append({"name": "scratch", "emptyDir": in_memory})
    return {
        "containers": [_container(role, spec, cluster) for role in spec.containers],
        "volumes": volumes,
        "runtimeClassName": spec.runtime,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": cluster.pod_seconds,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "localhost",
        # With no server there, a DNS lookup fails at once instead of waiting for a timeout.
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
            "supplementalGroups": sorted({g for c in containers for g in c.user.groups}),
        },
    }


def _container(role: str, sandbox: SandboxSpec, cluster: Cluster) -> dict[str, Any]:
    spec = sandbox.containers[role]
    mounts = [_site_mount(bind, cluster) for bind in spec.binds]
    if sandbox.scratch:
        mounts.append({"name": "scratch", "mountPath": SCRATCH})
    # The node logs all that a container prints, and a stager prints the build's output.
    log_bytes = _LOG_BYTES + (sandbox.scratch.size_bytes if sandbox.scratch else 0)
    memory, millicpus = spec.limits.memory_bytes, round(spec.limits.cpus * 1000)
    return {
        "name": role,
        **_image(spec, cluster),
        "command": [_literal(word) for word in ("sh", "-c", _GATE, "gate", *spec.command)],
        "env": [{"name": name, "value": _literal(value)} for name, value in spec.env.items()],
        "workingDir": "/",
        # The container sees its input end when the broker dies.
        "stdin": True,
        "stdinOnce": True,
        "volumeMounts": mounts,
        # This file is writable node disk without a limit, so it is put where only root can get.
        "terminationMessagePath": "/root/.termination-log",
        "securityContext": {
            "runAsUser": spec.user.uid,
            "runAsGroup": spec.user.gid,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
        "resources": {
            "limits": {
                "memory": str(memory),
                "cpu": f"{millicpus}m",
                "ephemeral-storage": str(log_bytes),
            },
            # Pods mostly wait, so only a build's memory is reserved in full.
            "requests": {
                "memory": str(memory if role == BUILDER else memory // 8),
                "cpu": f"{millicpus // 8 if role == BUILDER else 10}m",
                "ephemeral-storage": str(16 * MIB),
            },
        },
    }


def _image(spec: ContainerSpec, cluster: Cluster) -> dict[str, str]:
    is_ours = spec.image.startswith("fumehood-") and "/" not in spec.image
    if is_ours and not cluster.registry:  # Anyone could publish an image under that name.
        return {"image": spec.image, "imagePullPolicy": "Never"}
    image = f"{cluster.registry}/{spec.image}" if is_ours else spec.image
    return {"image": image, "imagePullPolicy": "IfNotPresent"}


def _site_mount(bind: Bind, cluster: Cluster) -> dict[str, Any]:
    inside = posixpath.relpath(bind.source, cluster.site_mount)
    if inside.partition("/")[0] == "..":
        raise CannotEnforce("a path of the policy lies outside the site's volume")
    sub_path = "" if inside == "." else inside
    return {"name": "site", "subPath": sub_path, "mountPath": bind.target, "readOnly": True}


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)`, and halves `$$`."""
    return text.replace("$", "$$")
