"""The container that runs one build's command, and how that command ended."""

import asyncio
import re
import secrets
from dataclasses import dataclass
from typing import Final

from fumehood.contract.builds import Status
from fumehood.core.bundle import image_tag
from fumehood.core.containers.guests import START_SECONDS
from fumehood.core.policy.model import Build
from fumehood.core.policy.values import format_size
from fumehood_sandbox.engine import Container, SandboxError
from fumehood_sandbox.guest import GuestFault
from fumehood_sandbox.spec import MIB, NOBODY, ContainerSpec, Limits, User

MAX_LOG_BYTES: Final = 16 * MIB
_KILLED: Final = 137

# This shell is the container's first process, which the build cannot kill. It waits for a token,
# runs the command, and ends when its standard input does, so no build outlives its broker.
# After the log it prints the token, the exit code, and the kernel's counts of processes killed
# for memory and of forks refused. Core dumps are off, since one could land on the host's disk.
_SCRIPT: Final = r"""
ulimit -c 0
echo
read -r token || exit
exec 3<&0 </dev/null
read -r _ <&3 &
input=$!
(
  echo
  (cd /tmp/site && exec "$@") 2>&1 3<&-
  ending="$token $?"
  for file in memory.events memory/memory.oom_control pids.events pids/pids.events; do
    while read -r name count; do
      ending="$ending ${file%%[./]*}.$name=$count"
    done <"/sys/fs/cgroup/$file"
  done 2>/dev/null
  echo "$ending"
) &
wait $input
"""


def builder_spec(build: Build, site_owner: User) -> ContainerSpec:
    return ContainerSpec(
        image=image_tag(build.image),
        command=("sh", "-c", _SCRIPT, "fumehood", *build.command),
        user=User(site_owner.uid, site_owner.gid) if site_owner.uid else NOBODY,
        limits=Limits(build.memory, build.processes, build.cpus),
        env={"HOME": "/tmp/home", "LANG": "C.UTF-8", "NO_COLOR": "1", **build.env},
        yields_cpu=True,
        resolves_localhost=True,  # Vite, for one, looks it up.
    )


@dataclass
class Outcome:
    status: Status
    reason: str | None = None
    exit_code: int | None = None


class Builder:
    def __init__(self, container: Container, build: Build) -> None:
        self.container = container
        self.untrusted_log = bytearray()
        self.duration_ms: int | None = None
        self._build = build
        self._token = secrets.token_hex(16).encode()
        self._now = asyncio.get_running_loop().time  # The clock that the timeout goes by.
        self._released = 0.0

    async def release(self) -> None:
        """Raises GuestFault if the container died while it waited, and so ran nothing."""
        self._released = self._now()
        self.container.send(self._token + b"\n")
        await self.acknowledgement()

    async def outcome(self) -> Outcome:
        try:
            async with asyncio.timeout(self._build.timeout):
                untrusted_ending = await self._read_log()
        except TimeoutError:
            reason = f"It ran longer than its timeout, {self._build.timeout:g} s."
            return Outcome("timed_out", reason)
        finally:
            self.duration_ms = round((self._now() - self._released) * 1000)
        if len(self.untrusted_log) > MAX_LOG_BYTES:
            del self.untrusted_log[MAX_LOG_BYTES:]
            return Outcome("output_limit", f"It printed over {format_size(MAX_LOG_BYTES)}.")
        found = re.match(rb" (\d{1,3})\b", untrusted_ending)
        exit_code = int(found[1]) if found else None
        killed_for_memory = bool(re.search(rb"memory\.oom_kill=[1-9]", untrusted_ending))
        if exit_code == 0 and not killed_for_memory:
            return Outcome("succeeded", None, 0)
        return await self._failure(exit_code, killed_for_memory, untrusted_ending)

    async def _failure(
        self, exit_code: int | None, killed: bool, untrusted_ending: bytes
    ) -> Outcome:
        self.container.hang_up()
        try:
            ending = await self.container.ending()
        except SandboxError:
            ending = None
        if killed or (ending and ending.out_of_memory):
            reason = f"It needed more than its memory, {format_size(self._build.memory)}."
            return Outcome("out_of_memory", reason, exit_code)
        if exit_code is None and (ending is None or ending.exit_code in (_KILLED, 255)):
            return Outcome("interrupted", "Its container or the engine was stopped. Build again.")
        limit = f"its limit of {self._build.processes} processes"
        if re.search(rb"pids\.max=[1-9]", untrusted_ending):
            return Outcome("failed", f"It met {limit}.", exit_code)
        if exit_code is None:
            return Outcome("failed", f"It ended its own sandbox, or met {limit}.")
        return Outcome("failed", None, exit_code)

    async def _read_log(self) -> bytes:
        """Returns the line after the token; nothing if the stream ended or grew too long first."""
        log = self.untrusted_log
        searched = 0
        while len(log) <= MAX_LOG_BYTES + 1024 and (chunk := await self.container.stdout.read(MIB)):
            log += chunk
            start = log.find(self._token, searched)
            if start >= 0 and (end := log.find(b"\n", start)) >= 0:
                untrusted_ending = bytes(log[start + len(self._token) : end])
                del log[start:]
                return untrusted_ending
            searched = start if start >= 0 else max(0, len(log) - len(self._token))
        return b""

    async def acknowledgement(self) -> None:
        """The shell prints a line when it is ready, and another when it starts the command."""
        try:
            async with asyncio.timeout(START_SECONDS):
                await self.container.stdout.readexactly(1)
        except (EOFError, TimeoutError) as error:
            words = self.container.untrusted_stderr
            raise GuestFault(f"the builder's shell does not answer: {words!r}") from error
