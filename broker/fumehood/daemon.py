"""The broker's process: one for each policy file, gone when idle."""

import asyncio
import gc
import logging
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, Final

from filelock import FileLock, Timeout

from fumehood import launcher
from fumehood.bundle import code_hash
from fumehood.connection import Connection
from fumehood.contract.link import PROTOCOL
from fumehood.gate import Gate
from fumehood.project import OwnerError, Project
from fumehood.services import Services
from fumehood.state.audit import AuditLog
from fumehood.state.database import Database, open_database
from fumehood_common.frames import Frame
from fumehood_sandbox.pool import Chores

MAX_CONNECTIONS: Final = 256
_IDLE_SECONDS_WITHOUT_POLICY: Final = 60
_HOUSEKEEPING_SECONDS: Final = 15
_DRAIN_SECONDS: Final = 5


class Daemon:
    def __init__(self, project: Project, database: Database, stays: bool) -> None:
        self._stays = stays
        self._project = project
        self._database = database
        self._audit = AuditLog(database)
        self._services = Services(project, database)
        self._gate = Gate(database, self._services)
        self._greeting = Frame({"protocol": PROTOCOL, "build": code_hash()}).encode()
        self._calls = Chores()
        self._clients: set[asyncio.StreamWriter] = set()
        self._last_active = time.monotonic()
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        with suppress(sqlite3.OperationalError):  # On a full disk, each call says so.
            with self._database.transaction():
                self._audit.close_interrupted_calls()
            self._services.recover()
        # By its name alone, since a socket's path may only have about 100 bytes.
        os.chdir(self._project.directory)
        server = await asyncio.start_unix_server(self._serve, self._project.socket.name)
        self._services.warm_up()
        gc.freeze()
        try:
            await self._until_stopped_or_idle()
        finally:
            self._project.socket.unlink(missing_ok=True)
            server.close()
            await self._drain()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if len(self._clients) < MAX_CONNECTIONS:
                self._clients.add(writer)
                writer.write(self._greeting)
                try:
                    await Connection(
                        reader, writer, self._gate, self._services.policy, self._start_call
                    ).serve()
                finally:
                    self._clients.discard(writer)

    def _start_call(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._last_active = time.monotonic()
        return self._calls.start(call)

    async def _until_stopped_or_idle(self) -> None:
        while not self._stopping.is_set() and self._project.broker_lock.exists():
            grants = self._services.policy.get_or_none()
            idle = grants.policy.sandbox.idle if grants else _IDLE_SECONDS_WITHOUT_POLICY
            if self._stays or self._calls.are_under_way or not self._services.builds.is_idle:
                self._last_active = time.monotonic()
            if (left := self._last_active + idle - time.monotonic()) <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _HOUSEKEEPING_SECONDS)):
                    await self._stopping.wait()
            self._record_counts(before=time.time())

    async def _drain(self) -> None:
        await self._services.builds.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self._calls.finish()
        for client in self._clients:
            client.close()
        self._calls.cancel()
        await self._calls.finish()
        await self._services.close()
        await self._services.sandboxes.sweep()
        self._record_counts(before=float("inf"))

    def _record_counts(self, before: float) -> None:
        with suppress(sqlite3.OperationalError), self._database.transaction():
            self._audit.append_counts(before)


def run_broker(project: Project, in_foreground: bool = False) -> None:
    project.make_directory()
    os.umask(0o022)
    try:
        lock = FileLock(project.broker_lock, timeout=0).acquire()
    except Timeout:
        if not in_foreground:
            return
        raise OwnerError("A broker is running already; see `fumehood broker stop`.") from None
    with lock, closing(open_database(project)) as database:
        launcher.record_broker(project)
        handlers: list[logging.Handler] = [RotatingFileHandler(project.broker_log, "a", 2**20, 1)]
        handlers += [logging.StreamHandler()] if in_foreground else []
        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", handlers=handlers)
        asyncio.run(Daemon(project, database, stays=in_foreground).run())


if __name__ == "__main__":
    try:
        run_broker(Project(Path(sys.argv[1]), Path(sys.argv[2])))
    except (OwnerError, OSError, sqlite3.Error) as error:
        # The launcher passes this on, so it is free of paths.
        print(getattr(error, "strerror", None) or error)
        sys.exit(1)
