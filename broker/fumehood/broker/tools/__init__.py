"""The handlers of the agent's tools. Each gets arguments that the gate has checked."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fumehood.contract.model import Result
from fumehood.core.policy.grants import Grants
from fumehood_common.messages import Message

Progress = Callable[[str], None]


class Call(NamedTuple):
    caller: str
    grants: Grants
    progress: Progress


Handler = Callable[[Call, Any], Awaitable[Result | Message]]
