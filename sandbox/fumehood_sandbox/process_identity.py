"""Names a process so that a later one with the same id is not mistaken for it."""

from contextlib import suppress
from typing import NamedTuple

import psutil


class IdentityFormat(NamedTuple):
    """A process id and its start. Each format is fixed, since other versions read and write it."""

    separator: str
    decimals: int

    def own(self) -> str:
        return self._of(psutil.Process())

    def find(self, identity: str) -> psutil.Process | None:
        """The process with that identity, if it is still running."""
        with suppress(psutil.Error, ValueError):
            process = psutil.Process(int(identity.partition(self.separator)[0]))
            if self._of(process) == identity and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def _of(self, process: psutil.Process) -> str:
        # Counted from boot, so that setting the clock does not change it.
        started = process.create_time() - psutil.boot_time()
        return f"{process.pid}{self.separator}{started:.{self.decimals}f}"
