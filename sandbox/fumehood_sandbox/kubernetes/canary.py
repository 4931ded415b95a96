"""Finds out whether a node holds pods to NetworkPolicy and to a process limit.

A cluster accepts both settings whether or not anything enforces them, so two pods test them.
"""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from fumehood_sandbox.engine import CannotEnforce
from fumehood_sandbox.kubernetes.pod import Pod
from fumehood_sandbox.spec import MIB, NOBODY, ContainerSpec, Limits, SandboxSpec

PORT: Final = 8766
MOST_PROCESSES: Final = 4096
_PROBE_SECONDS: Final = 120
# Prints whether the listener was reached, and how many threads the pod may have.
_PROBE: Final = """
import _thread, socket, sys, time
address, (port, tries, most) = sys.argv[1], map(int, sys.argv[2:])
reached = threads = 0
while tries and not reached:
    tries -= 1
    try:
        socket.create_connection((address, port), 1.5).close()
        reached = 1
    except OSError:
        time.sleep(0.5 if tries else 0)
_thread.stack_size(65536)
try:
    while threads < most:
        _thread.start_new_thread(time.sleep, (600,))
        threads += 1
except RuntimeError:
    pass
print(reached, threads + 1, flush=True)
input()
"""


async def examine(launch: Callable[[SandboxSpec, str], Pod], image: str, address: str) -> int:
    """Returns how many processes a container may have. `address` is the broker's own."""

    def probe(tries: int, most: int) -> SandboxSpec:
        command = ("python3", "-c", _PROBE, address, str(PORT), str(tries), str(most))
        return SandboxSpec(
            {"canary": ContainerSpec(image, command, NOBODY, Limits(512 * MIB, most, cpus=1))}
        )

    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    # The kernel completes a handshake by itself, so nothing is ever accepted or read.
    with socket.create_server((address, PORT), family=family, reuse_port=True):
        # The NetworkPolicy lets the control connect. The canary is labelled like any sandbox.
        control = launch(probe(10, 0), "control")
        canary = launch(probe(1, MOST_PROCESSES), "none")
        if not (await _findings(control))[0]:
            raise CannotEnforce("the canary's control cannot reach the broker's listener")
        has_network, processes = await _findings(canary)
    if has_network:
        raise CannotEnforce("the cluster does not enforce NetworkPolicy")
    if processes > MOST_PROCESSES:
        raise CannotEnforce(f"the cluster does not limit a pod to {MOST_PROCESSES} processes")
    return processes


async def _findings(pod: Pod) -> tuple[bool, int]:
    await pod.scheduled(_PROBE_SECONDS)
    container = await pod.start("canary")
    untrusted_line = b""
    with suppress(TimeoutError):
        async with asyncio.timeout(_PROBE_SECONDS):
            untrusted_line = await container.stdout.readline()
    if not (found := re.fullmatch(rb"([01]) (\d{1,5})\n", untrusted_line)):
        raise CannotEnforce("the canary gave no answer")
    return found[1] == b"1", int(found[2])
