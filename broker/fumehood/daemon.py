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
from contextlib import chdir, closing, suppress
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, Final

from filelock import FileLock, Timeout

from fumehood import __version__, launcher
from fumehood.bundle import code_hash
from fumehood.catalog import catalog
from fumehood.connection import Connection
from fumehood.contract.link import PROTOCOL
from fumehood.contract.logs import log_to
from fumehood.gate import Gate
from fumehood.project import OwnerError, Project
from fumehood.services import Services
from fumehood.state.audit import AuditLog
from fumehood.state.database import Database, open_database
from fumehood_common.frames import Frame
from fumehood_sandbox.pool import Chores

log = logging.getLogger("fumehood.daemon")
MAX_CONNECTIONS: Final = 256
_IDLE_SECONDS_WITHOUT_POLICY: Final = 60
_HOUSEKEEPING_SECONDS: Final = 15
_WARM_UP_SECONDS: Final = 1.5
_DRAIN_SECONDS: Final = 5
_PATIENT_SECONDS: Final = 50


class Daemon:
    def __init__(self, project: Project, database: Database, stays: bool) -> None:
        self._stays = stays
        self._is_patient = False
        self._warming: asyncio.TimerHandle | None = None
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

    async def run(self, shared_socket: Path | None) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        with suppress(sqlite3.OperationalError):  # On a full disk, each call says so.
            with self._database.transaction():
                self._audit.close_interrupted_calls()
            self._services.recover()
        # Whether each needs tokens. The one that launchers wait for comes last.
        sockets = {shared_socket: True} if shared_socket else {}
        sockets |= {self._project.http_socket: True, self._project.socket: False}
        servers = []
        for address, needs_token in sockets.items():
            with chdir(address.parent):  # A socket's path may only have about 100 bytes.
                serve = partial(self._serve, needs_token)
                servers.append(await asyncio.start_unix_server(serve, address.name))
            if address == shared_socket:
                address.chmod(0o666)  # The server runs as another user.
        # While the server is still starting, the schemas that it will ask for first are made.
        asyncio.get_running_loop().call_later(0.05, catalog, None)
        log.info("serving", extra={"fields": {"pid": os.getpid(), "version": __version__}})
        # Not at once: the server that started us needs the processors for its own start.
        self._warming = asyncio.get_running_loop().call_later(_WARM_UP_SECONDS, self._warm_up)
        gc.freeze()
        try:
            await self._until_stopped_or_idle()
        finally:
            for address, server in zip(sockets, servers, strict=True):
                address.unlink(missing_ok=True)
                server.close()
            await self._drain()
            log.info("stopped")

    def _stop(self, number: int) -> None:
        # A supervisor's SIGTERM lets the calls under way end; the owner does not want to wait.
        self._is_patient = self._stays and number == signal.SIGTERM
        self._stopping.set()

    async def _serve(
        self, needs_token: bool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            if len(self._clients) < MAX_CONNECTIONS:
                self._clients.add(writer)
                writer.write(self._greeting)
                try:
                    connection = Connection(writer, self._gate, self._services, needs_token)
                    await connection.serve(reader, self._start_call)
                finally:
                    self._clients.discard(writer)

    def _start_call(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._last_active = time.monotonic()
        task = self._calls.start(call)
        if self._warming:
            task.add_done_callback(lambda _: self._warm_up())
        return task

    def _warm_up(self) -> None:
        if self._warming and not self._stopping.is_set():
            self._warming.cancel()
            self._warming = None
            self._services.warm_up()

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
        self._stopping.set()
        if self._is_patient:
            await self._let_calls_end(_PATIENT_SECONDS)
        await self._services.builds.close()
        await self._let_calls_end(_DRAIN_SECONDS)
        for client in self._clients:
            client.close()
        self._calls.cancel()
        await self._calls.finish()
        with suppress(sqlite3.OperationalError), self._database.transaction():
            self._audit.close_interrupted_calls()
        await self._services.close()
        await self._services.sandboxes.sweep()
        self._record_counts(before=float("inf"))

    async def _let_calls_end(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._calls.finish()

    def _record_counts(self, before: float) -> None:
        with suppress(sqlite3.OperationalError), self._database.transaction():
            self._audit.append_counts(before)


def run_broker(
    project: Project, in_foreground: bool = False, shared_socket: Path | None = None
) -> None:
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
        to_file = RotatingFileHandler(project.broker_log, "a", 2**20, 1)
        log_to(to_file, logging.StreamHandler() if in_foreground else logging.NullHandler())
        asyncio.run(Daemon(project, database, stays=in_foreground).run(shared_socket))


if __name__ == "__main__":
    try:
        run_broker(Project(Path(sys.argv[1]), Path(sys.argv[2])))
    except (OwnerError, OSError, sqlite3.Error) as error:
        # The launcher passes this on, so it is free of paths.
        print(getattr(error, "strerror", None) or error)
        sys.exit(1)
