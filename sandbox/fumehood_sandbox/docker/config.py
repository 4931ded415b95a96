"""The one place that decides how a container is restricted on Docker and Podman."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from fumehood_sandbox.spec import MIB, SCRATCH, ContainerSpec, Scratch

_PAGE_BYTES: Final = 4096


def container_config(
    spec: ContainerSpec,
    *,
    scratch_volume: str | None,
    network: str,
    runtime: str | None,
    image_volumes: Iterable[str],
    engine_cpus: int,
    labels: Mapping[str, str],
) -> dict[str, Any]:
    mounts: list[dict[str, Any]] = [
        {
            "Type": "bind",
            "Source": bind.source,
            "Target": bind.target,
            "ReadOnly": True,
            # Older engines leave the mounts below a read-only one writable.
            "BindOptions": {"NonRecursive": True},
        }
        for bind in spec.binds
    ]
    if scratch_volume:
        mounts.append(_volume(scratch_volume, SCRATCH, writable=True))
    mounts += [_volume(volume.name, volume.target, volume.writable) for volume in spec.stored]
    # An image's VOLUME would be writable disk without a limit, and Podman adds two of its own.
    covered = {path.rstrip("/") for path in (*image_volumes, "/tmp", "/var/tmp")}
    covered -= {mount["Target"] for mount in mounts}
    return {
        "Image": spec.image,
        # An image's own entry point, user and health check would apply otherwise.
        "Entrypoint": spec.command[:1],
        "Cmd": spec.command[1:],
        "User": f"{spec.user.uid}:{spec.user.gid}",
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",  # Process 1 ignores SIGTERM, so a stop would have to wait.
        "WorkingDir": "/",
        "Hostname": "localhost",
        "Env": [f"{name}={value}" for name, value in spec.env.items()],
        "Labels": dict(labels),
        # The container sees its input end when the broker dies.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        # Skipping the engine's network set-up is faster, and still gives an empty namespace.
        "NetworkDisabled": network == "none" and not spec.resolves_localhost,
        "HostConfig": {
            "NetworkMode": network,
            "IpcMode": "private",
            "ShmSize": 16 * MIB,
            "GroupAdd": [str(group) for group in spec.user.groups],
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "CapAdd": ["SETUID", "SETGID"] if spec.may_drop_root else [],
            "SecurityOpt": ["no-new-privileges"],
            "Mounts": mounts,
            "Tmpfs": dict.fromkeys(covered, "ro"),
            "Memory": spec.limits.memory_bytes,
            # This counts memory plus swap, and is twice the memory if left out.
            "MemorySwap": spec.limits.memory_bytes,
            "PidsLimit": spec.limits.processes,
            "NanoCpus": int(min(spec.limits.cpus, engine_cpus) * 1e9),
            "CpuShares": 128 if spec.yields_cpu else 1024,
            # The default driver would write a flood of output to the host's disk.
            "LogConfig": {"Type": "none"},
            "Runtime": runtime or "",
        },
    }


def scratch_options(scratch: Scratch) -> dict[str, str]:
    # A volume, since a plain tmpfs cannot be shared. Podman refuses `size=`.
    blocks = -(-scratch.size_bytes // _PAGE_BYTES)
    options = f"nr_blocks={blocks},nr_inodes={scratch.files},mode=1777,nosuid,nodev"
    return {"type": "tmpfs", "device": "tmpfs", "o": options}


def _volume(name: str, target: str, writable: bool) -> dict[str, Any]:
    return {
        "Type": "volume",
        "Source": name,
        "Target": target,
        "ReadOnly": not writable,
        # A new volume on disk takes its mode from the image's directory; nothing else is wanted.
        "VolumeOptions": {"NoCopy": target == SCRATCH or not writable},
    }
