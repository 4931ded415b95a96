"""Reports and access logs, as containers of their own summarise them."""

from typing import Final

from fumehood.broker.tools import Call
from fumehood.contract.metrics import LogSummaryArguments, PagespeedArguments
from fumehood.core.containers.guests import Containers
from fumehood.core.containers.resident import ResidentGuest
from fumehood_common.messages import AnswerT, Request, summariser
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

    async def pagespeed(self, call: Call, args: PagespeedArguments) -> summariser.Pagespeed:
        return await self._ask(call, "pagespeed", summariser.SummarisePagespeed(url=args.url))

    async def log_summary(self, call: Call, args: LogSummaryArguments) -> summariser.LogSummary:
        request = summariser.SummariseLogs(since=args.since, until=args.until, path=args.path)
        return await self._ask(call, "access_logs", request)

    async def close(self) -> None:
        for resident in self._residents.values():
            await resident.close()

    async def _ask(self, call: Call, kind: str, request: Request[AnswerT]) -> AnswerT:
        section, view = call.grants.policy.metrics, call.grants.metrics[kind]
        log_format = section.log_format if section else None
        start = summariser.StartSummariser(view=view.settings, log_format=log_format)
        return await self._residents[kind].use(
            call.grants, view, start, lambda guest: guest.ask(request, _SECONDS)
        )
