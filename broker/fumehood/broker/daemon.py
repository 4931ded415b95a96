"""The broker's process: one for each policy file, gone when idle."""

import asyncio
import gc
import logging
import os
import signal
import sqlite3
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Final

import anyio

from fumehood import __version__
from fumehood.broker.connection import Connection
from fumehood.broker.gate import Gate
from fumehood.broker.listener import Listener
from fumehood.broker.services import Services
from fumehood.broker.tool_list import catalog
from fumehood.contract.clock import TICK_SECONDS
from fumehood.contract.wire import PROTOCOL
from fumehood.core.bundle import code_hash
from fumehood.core.containers.guests import Containers, open_containers
from fumehood.core.project import Project, identity_of
from fumehood.core.state.audit import AuditLog
from fumehood.core.state.database import Database
from fumehood.launch.broker_files import record_broker
from fumehood_common.frames import Frame
from fumehood_sandbox.background import Background, open_background

log = logging.getLogger(__name__)
MAX_CONNECTIONS: Final = 256
_IDLE_SECONDS_WITHOUT_POLICY: Final = 60
_HOUSEKEEPING_SECONDS: Final = 15
_WARM_UP_SECONDS: Final = 1.5
_DRAIN_SECONDS: Final = 5
_PATIENT_SECONDS: Final = 50


async def serve(
    project: Project, database: Database, lock: int, stays: bool, shared_socket: Path | None
) -> None:
    """`lock` is the locked state directory. With `stays`, it does not stop when it is idle."""
    async with open_containers(project) as containers:
        async with open_background() as calls:
            daemon = _Daemon(containers, calls, database, lock, stays)
            await daemon.run(shared_socket)
        await daemon.tidy_up()


class _Daemon:
    def __init__(
        self, containers: Containers, calls: Background, database: Database, lock: int, stays: bool
    ) -> None:
        self._locked_directory = identity_of(lock)
        self._stays = stays
        self._is_patient = False
        self._warming: asyncio.TimerHandle | None = None
        self._project = containers.project
        self._database = database
        self._audit = AuditLog(database)
        self._services = Services(containers, database)
        self._gate = Gate(database, self._services)
        self._greeting = Frame({"protocol": PROTOCOL, "build": code_hash()}).encode()
        self._calls = calls
        self._clients: set[Connection] = set()
        self._last_active = 0.0
        self._stopping = asyncio.Event()

    async def run(self, shared_socket: Path | None) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        with suppress(sqlite3.OperationalError):  # On a full disk, each call says so.
            with self._database.transaction():
                self._audit.close_interrupted_calls()
            self._services.recover()
        with_tokens, without_tokens = partial(self._serve, True), partial(self._serve, False)
        listeners = [
            *([Listener(shared_socket, with_tokens, is_shared=True)] if shared_socket else []),
            Listener(self._project.http_socket, with_tokens),
            Listener(self._project.socket, without_tokens),  # Launchers wait for this one.
        ]
        for listener in listeners:
            await listener.open()
        # The tools' schemas are cached now, before the server asks for them.
        asyncio.get_running_loop().call_later(0.05, catalog, None)
        log.info("serving", extra={"fields": {"pid": os.getpid(), "version": __version__}})
        # The warm-up waits, since the server that started this broker is still starting itself.
        self._warming = asyncio.get_running_loop().call_later(_WARM_UP_SECONDS, self._warm_up)
        gc.freeze()
        watching = asyncio.create_task(self._watch_files(listeners))
        watching.add_done_callback(lambda _: self._stopping.set())
        try:
            await self._until_stopped_or_idle()
        finally:
            watching.cancel()
            for listener in listeners:
                listener.close()
            await self._drain()

    def _stop(self, number: int) -> None:
        # A supervisor's SIGTERM lets the calls under way end; the owner does not want to wait.
        self._is_patient = self._stays and number == signal.SIGTERM
        self._stopping.set()

    async def _serve(
        self, needs_token: bool, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            # Without a greeting, a launcher waits for the next broker.
            has_room = len(self._clients) < MAX_CONNECTIONS and not self._stopping.is_set()
            if has_room and self._has_its_state():
                connection = Connection(writer, self._gate, needs_token)
                self._clients.add(connection)
                writer.write(self._greeting)
                try:
                    await connection.serve(reader, self._start_call)
                finally:
                    self._clients.discard(connection)

    def _start_call(self, call: Coroutine[Any, Any, None]) -> None:
        self._last_active = _now()
        self._calls.start(self._warm_up_after(call) if self._warming else call)

    async def _warm_up_after(self, call: Coroutine[Any, Any, None]) -> None:
        await call
        self._warm_up()

    def _warm_up(self) -> None:
        if self._warming and not self._stopping.is_set():
            self._warming.cancel()
            self._warming = None
            self._services.warm_up()

    def _has_its_state(self) -> bool:
        if identity_of(self._project.directory) != self._locked_directory:
            self._database.abandon()
        return self._database.is_in_place()

    async def _watch_files(self, listeners: list[Listener]) -> None:
        """Puts back the files by which the broker is found. Returns once its state has gone."""
        was_missing = False
        while self._has_its_state():
            gone = [listener for listener in listeners if not listener.is_in_place]
            is_missing = bool(gone) or not self._project.broker_record.exists()
            # Only on the second look, or `rm -r` of the state would fail on a file put back.
            if is_missing and was_missing:
                with suppress(OSError):  # It is tried again.
                    for listener in gone:
                        await listener.open()
                    record_broker(self._project)
            was_missing = is_missing and not was_missing
            await asyncio.sleep(TICK_SECONDS)
        log.warning("The state was removed or replaced, so this broker stops")

    async def _until_stopped_or_idle(self) -> None:
        self._last_active = _now()
        while not self._stopping.is_set():
            grants = self._services.policy.get_or_none()
            idle = grants.policy.sandbox.idle if grants else _IDLE_SECONDS_WITHOUT_POLICY
            if self._stays or not (self._calls.idle.is_set() and self._services.builds.is_idle):
                self._last_active = _now()
            if (left := self._last_active + idle - _now()) <= 0:
                return
            with anyio.move_on_after(min(left, _HOUSEKEEPING_SECONDS)):
                await self._stopping.wait()
            self._record_counts(before=time.time())

    async def _drain(self) -> None:
        self._stopping.set()
        if self._is_patient:
            await self._let_calls_end(_PATIENT_SECONDS)
        await self._services.builds.close()
        await self._let_calls_end(_DRAIN_SECONDS)
        for client in self._clients:
            client.close(has_answered_all=self._calls.idle.is_set())
        self._calls.cancel()

    async def tidy_up(self) -> None:
        """Once the last call has ended."""
        with suppress(sqlite3.OperationalError), self._database.transaction():
            self._audit.close_interrupted_calls()
        await self._services.close()
        if self._has_its_state():  # Otherwise the project's containers may be the next broker's.
            await self._services.containers.sweep()
        self._record_counts(before=float("inf"))
        log.info("stopped")

    async def _let_calls_end(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._calls.idle.wait()

    def _record_counts(self, before: float) -> None:
        with suppress(sqlite3.OperationalError), self._database.transaction():
            self._audit.append_counts(before)


def _now() -> float:
    return asyncio.get_running_loop().time()
