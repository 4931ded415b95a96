"""Podman joins a mount's fields with commas, so one in a path would be read as an option."""

import os
import tempfile
from collections.abc import Generator
from contextlib import contextmanager

from fumehood_sandbox.engine import CannotEnforce
from fumehood_sandbox.spec import Bind


@contextmanager
def without_commas(binds: list[Bind]) -> Generator[list[Bind]]:
    """Names the sources by links, which have to last until the container has started."""
    if any("," in bind.target for bind in binds):
        raise CannotEnforce("Podman cannot mount a path that the policy names with a comma")
    if not any("," in bind.source for bind in binds):
        yield binds
        return
    with tempfile.TemporaryDirectory(prefix="fumehood-") as links:
        for number, bind in enumerate(binds):
            os.symlink(bind.source, f"{links}/{number}")
        yield [Bind(f"{links}/{number}", bind.target) for number, bind in enumerate(binds)]
