"""The one way from a request to its handler: rate-limit, validate, decide, run, record."""

import logging
import math
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from typing import Any, Final, NamedTuple

from fumehood.broker.services import FAULT, Services
from fumehood.broker.tools import Call, Progress
from fumehood.contract.errors import error_object
from fumehood.contract.model import Result
from fumehood.contract.operations import OPERATIONS, Operation
from fumehood.core.containers.guests import as_refusal
from fumehood.core.policy.decide import decide, rate_of, unknown_tool
from fumehood.core.policy.grants import Grants
from fumehood.core.state.abridge import abridge
from fumehood.core.state.audit import ANONYMOUS, LOCAL, AuditLog, Record, new_record
from fumehood.core.state.buckets import take_token
from fumehood.core.state.database import Database, StateReplaced
from fumehood_common.messages import Message
from fumehood_common.messages.reader import FileContent
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.rules import DEFAULT_DENY
from fumehood_sandbox.engine import SandboxError
from fumehood_sandbox.guest import SiteMoved, adapter

log = logging.getLogger(__name__)
MAX_UNDER_WAY: Final = 64
_UNKNOWN_TOOLS: Final = "unknown"
_NO_RECORD: Final = Refusal(
    ErrorCode.TOOL_EXECUTION_FAILED,
    "The call cannot be recorded, and so has no result. The state directory's disk may be full.",
    "Stop, and ask the owner to free disk space and run `fumehood doctor`.",
)
_STATE_REPLACED: Final = Refusal(
    ErrorCode.TOOL_EXECUTION_FAILED,
    "Fumehood's state was removed or replaced, so this call has no record and no result.",
    "Call again: a new broker will answer. Earlier drafts and builds may be gone.",
)


class Request(NamedTuple):
    caller: str
    tool: str
    untrusted_arguments: dict[str, Any]
    defect: Refusal | None = None
    """Set if the message was malformed. It is still rate-limited and recorded."""


class Answer(NamedTuple):
    result: dict[str, Any]
    is_error: bool = True
    image: bytes = b""
    policy: str | None = None


class Gate:
    def __init__(self, database: Database, services: Services) -> None:
        self._database = database
        self._audit = AuditLog(database)
        self.services = services
        self._under_way: Counter[str] = Counter()

    def has_its_state(self) -> bool:
        """False once the state file was removed or replaced. A new broker must then answer."""
        return self._database.is_in_place(side_files=False)

    def turn_away(self) -> Answer:
        """For a request without a valid token, which learns nothing of the policy."""
        error = error_object(Refusal(ErrorCode.UNAUTHORIZED, "A valid bearer token is needed."), "")
        record = new_record(ANONYMOUS, "", "read", {}, None)
        record |= {"outcome": ErrorCode.UNAUTHORIZED, "result": {}}
        with suppress(sqlite3.Error), self._database.transaction():
            self._audit.close_call(0, record, _UNKNOWN_TOOLS)
        return Answer(error)

    async def handle(self, request: Request, progress: Progress) -> Answer:
        started = time.perf_counter()
        operation = OPERATIONS.get(request.tool)
        bucket = operation.name if operation else _UNKNOWN_TOOLS
        in_force = self.services.grants_or_refusal()
        grants = in_force if isinstance(in_force, Grants) else None
        kind = operation.kind if operation else "read"
        policy = grants.sha256 if grants else None
        record = new_record(request.caller, request.tool, kind, request.untrusted_arguments, policy)
        try:
            with self._database.transaction():
                limited = self._limit(request, grants, operation, bucket)
                ticket = self._audit.open_call(record)
            if limited:
                record["rule"] = f"limits.{bucket}"
            self._under_way[request.caller] += 1
            try:
                answer = await self._answer(request, limited or in_force, record, progress)
            finally:
                self._under_way[request.caller] -= 1
            record["outcome"] = answer.result["error"] if answer.is_error else "ok"
            record["result"] = abridge(answer.result)
            record["durationMs"] = round((time.perf_counter() - started) * 1000, 2)
            with self._database.transaction():
                audit_id = self._audit.close_call(ticket, record, bucket)
        except StateReplaced:
            return Answer(error_object(_STATE_REPLACED, request.tool))
        except sqlite3.Error:
            log.exception("A call cannot be recorded")
            return Answer(error_object(_NO_RECORD, request.tool))
        if record["outcome"] == ErrorCode.TOOL_EXECUTION_FAILED:
            answer.result["auditId"] = audit_id
        return answer._replace(policy=policy)

    def _limit(
        self, request: Request, grants: Grants | None, operation: Operation | None, bucket: str
    ) -> Refusal | None:
        if request.caller != LOCAL and self._under_way[request.caller] >= MAX_UNDER_WAY:
            message = f"You have {MAX_UNDER_WAY} calls under way, which is the limit."
            return Refusal(ErrorCode.BUSY, message)
        if bucket == "get_build_result" and self.services.builds.is_free_poll(
            request.caller, request.untrusted_arguments
        ):
            return None
        rate = rate_of(grants.policy if grants else None, operation)
        if wait := take_token(self._database, request.caller, bucket, rate, time.time()):
            message = f"{request.tool} is limited to {rate}."
            return Refusal(ErrorCode.RATE_LIMITED, message, retryAfterSeconds=math.ceil(wait))
        return None

    async def _answer(
        self, request: Request, in_force: Grants | Refusal, record: Record, progress: Progress
    ) -> Answer:
        if isinstance(in_force, Refusal):
            return Answer(error_object(in_force, request.tool))
        try:
            try:
                result = await self._run(request, Call(request.caller, in_force, progress), record)
            except SiteMoved:  # Nothing has run yet; the new paths need the policy's check.
                self.services.policy.forget()
                if isinstance(in_force := self.services.grants_or_refusal(), Refusal):
                    return Answer(error_object(in_force, request.tool))
                result = await self._run(request, Call(request.caller, in_force, progress), record)
            image = result.body if isinstance(result, FileContent) else b""
            return Answer(adapter(type(result)).dump_python(result, mode="json"), False, image)
        except Refusal as refused:
            refusal = refused
        except SandboxError as error:
            log.warning("%s: %s", request.tool, error)
            refusal = as_refusal(error)
        except Exception:
            log.exception("%s failed", request.tool)
            refusal = FAULT
        return Answer(error_object(refusal, request.tool))

    async def _run(self, request: Request, call: Call, record: Record) -> Result | Message:
        record["rule"] = DEFAULT_DENY
        if request.defect:
            raise request.defect
        operation = OPERATIONS.get(request.tool)
        if not operation or not call.grants.policy.has(operation.section):
            raise unknown_tool(call.grants.policy, request.tool)
        arguments = operation.validate(request.untrusted_arguments)
        record["rule"], refusal = decide(call.grants, operation, arguments)
        if refusal:
            raise refusal
        return await self.services.handlers[operation.name](call, arguments)
