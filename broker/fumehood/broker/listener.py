"""One of the broker's sockets, whose file somebody else may remove or replace."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from fumehood.core.project import FileIdentity, identity_of
from fumehood.launch.broker_files import short_name

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Listener:
    def __init__(self, address: Path, serve: Serve, is_shared: bool = False) -> None:
        self._address = address
        self._serve = serve
        self._is_shared = is_shared
        self._server: asyncio.Server | None = None
        self._file: FileIdentity | None = None

    @property
    def is_in_place(self) -> bool:
        return self._file is not None and identity_of(self._address) == self._file

    async def open(self) -> None:
        """May be called again if the file has gone. Existing connections are not closed."""
        self.close()
        with short_name(self._address) as name:
            self._server = await asyncio.start_unix_server(self._serve, name)
        self._file = identity_of(self._address)
        if self._is_shared:
            self._address.chmod(0o666)  # The server runs as another user.

    def close(self) -> None:
        if self.is_in_place:  # Any other socket of that name is the next broker's.
            self._address.unlink(missing_ok=True)
        if self._server:
            self._server.close()
        self._server = self._file = None
