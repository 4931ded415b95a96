"""Reports and access logs, as containers of their own summarise them."""

from typing import Final

from fumehood.broker.tools import Call
from fumehood.contract import metrics
from fumehood.contract.model import Arguments
from fumehood.core.containers.guests import Containers, M, validated
from fumehood.core.containers.resident import ResidentGuest
from fumehood_sandbox.guest import Guest
from fumehood_sandbox.spec import MIB

_MEMORY_BYTES: Final = 256 * MIB
_SECONDS: Final = 240


class Metrics:
    def __init__(self, containers: Containers) -> None:
        # One each, so that a long parse of logs holds up no other tool.
        self._residents = {
            kind: ResidentGuest(containers, "summariser", _MEMORY_BYTES)
            for kind in ("pagespeed", "access_logs")
        }

    async def pagespeed(self, call: Call, args: metrics.PagespeedArguments) -> metrics.Pagespeed:
        return await self._ask(call, "pagespeed", args, metrics.Pagespeed)

    async def log_summary(
        self, call: Call, args: metrics.LogSummaryArguments
    ) -> metrics.LogSummary:
        return await self._ask(call, "access_logs", args, metrics.LogSummary)

    async def close(self) -> None:
        for resident in self._residents.values():
            await resident.close()

    async def _ask(self, call: Call, kind: str, args: Arguments, model: type[M]) -> M:
        async def work(guest: Guest) -> M:
            return validated(model, (await guest.ask(kind, _SECONDS, **dict(args))).head)

        section = call.grants.policy.metrics
        settings = {"log_format": section.log_format if section else None}
        return await self._residents[kind].use(
            call.grants, call.grants.metrics[kind], settings, work
        )
