"""What a handler knows about the call that it serves."""

from collections.abc import Callable
from typing import NamedTuple

from fumehood.policy.grants import Grants

Progress = Callable[[str], None]


class Call(NamedTuple):
    caller: str
    grants: Grants
    progress: Progress
