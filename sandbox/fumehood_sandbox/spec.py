"""What a sandbox is made of, in terms that any engine can meet.

There is no way to ask for a writable host path, a capability other than dropping root, or the
host's environment.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple

MIB: Final = 1024 * 1024
SCRATCH: Final = "/tmp"
"""Where the containers of a sandbox share their only writable directory."""


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...] = ()


NOBODY: Final = User(65534, 65534)


class Limits(NamedTuple):
    memory_bytes: int
    processes: int
    cpus: float


class Bind(NamedTuple):
    """A host path, always read-only."""

    source: str
    target: str


class Stored(NamedTuple):
    """A volume that outlives the sandbox. One that is not writable must exist."""

    name: str
    target: str
    writable: bool = False


class Scratch(NamedTuple):
    size_bytes: int
    files: int


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    command: tuple[str, ...]
    user: User
    limits: Limits
    env: Mapping[str, str] = field(default_factory=dict)
    binds: tuple[Bind, ...] = ()
    stored: tuple[Stored, ...] = ()
    may_drop_root: bool = False
    yields_cpu: bool = False
    resolves_localhost: bool = False
    network: Literal["none", "own", "host"] = "none"


@dataclass(frozen=True)
class SandboxSpec:
    containers: Mapping[str, ContainerSpec]
    scratch: Scratch | None = None
    runtime: str | None = None


class Cluster(NamedTuple):
    """Where sandboxes run if not on this machine's engine."""

    pod: str
    """The broker's own, as NAMESPACE/NAME. It owns the others."""
    site_claim: str
    site_mount: str
    """Where the broker's pod has the claim's root."""
    registry: str | None
    cpus: int
    memory_gib: int
    schedule_seconds: int
    pod_seconds: int
