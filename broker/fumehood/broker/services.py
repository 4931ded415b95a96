"""Puts the broker's parts together."""

import logging
import math
import time
from contextlib import suppress
from typing import Final

from fumehood.broker.tools import Handler
from fumehood.broker.tools.builds.service import Builds
from fumehood.broker.tools.drafts import Drafts
from fumehood.broker.tools.metrics import Metrics
from fumehood.broker.tools.reader import Reader
from fumehood.broker.tools.webhook import Webhook
from fumehood.core.approval import NotApproved, PolicyInForce
from fumehood.core.bundle import GUEST_IMAGE, image_tag
from fumehood.core.containers.guests import Containers
from fumehood.core.policy.grants import Grants
from fumehood.core.policy.parse import InvalidPolicy
from fumehood.core.state.database import Database
from fumehood.core.state.drafts import DraftStore
from fumehood.core.state.runs import RunStore
from fumehood.core.state.tokens import TokenStore
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import SandboxError

log = logging.getLogger(__name__)
FAULT: Final = Refusal(ErrorCode.TOOL_EXECUTION_FAILED, "The broker met an unexpected fault.")


class Services:
    def __init__(self, containers: Containers, database: Database) -> None:
        project = containers.project
        self.policy = PolicyInForce(project)
        self.containers = containers
        self.tokens = TokenStore(database)
        self._checked: tuple[float, ErrorCode | None] = (-math.inf, ErrorCode.SANDBOX_UNAVAILABLE)
        draft_store = DraftStore(database)
        self.reader = Reader(self.containers, draft_store)
        self.drafts = Drafts(database, draft_store, self.reader, Webhook(project))
        self.metrics = Metrics(self.containers)
        runs = RunStore(database, project.archives)
        self.builds = Builds(self.policy, self.containers, runs, draft_store)
        self.handlers: dict[str, Handler] = {
            "read_file": self.reader.read_file,
            "list_files": self.reader.list_files,
            "get_post_list": self.reader.list_posts,
            "search_posts": self.reader.search_posts,
            "check_duplicate": self.reader.check_duplicate,
            "get_pagespeed": self.metrics.pagespeed,
            "get_log_summary": self.metrics.log_summary,
            "save_blog_draft": self.drafts.save,
            "propose_edit": self.drafts.propose_edit,
            "discard_draft": self.drafts.discard,
            "request_review": self.drafts.request_review,
            "trigger_build_preview": self.builds.trigger,
            "get_build_result": self.builds.result,
            "read_preview": self.builds.read_preview,
            "cancel_build": self.builds.cancel,
        }
        """One for each row of the table of operations."""

    def grants_or_refusal(self) -> Grants | Refusal:
        """What the policy in force grants, or the refusal that all calls get without one."""
        try:
            return self.policy.get()
        except InvalidPolicy as invalid:
            message = f"The policy is invalid: {invalid.mistakes[0]}."
            return Refusal(ErrorCode.POLICY_INVALID, message)
        except NotApproved as unapproved:
            return Refusal(ErrorCode.POLICY_NOT_APPROVED, unapproved.why)
        except Exception:
            log.exception("The policy in force cannot be told")
            return FAULT

    async def readiness_error(self) -> ErrorCode | None:
        """The error that calls would get now. It is cached, since probes need no token."""
        if time.monotonic() - self._checked[0] > 1:
            self._checked = (time.monotonic(), self._checked[1])
            code = await self._find_readiness_error()
            self._checked = (time.monotonic(), code)
        return self._checked[1]

    async def _find_readiness_error(self) -> ErrorCode | None:
        if isinstance(in_force := self.grants_or_refusal(), Refusal):
            return in_force.code
        builds = in_force.policy.builds.values()
        try:
            with self.containers.starting():
                engine = await self.containers.engine()
                for image in {GUEST_IMAGE, *(build.image for build in builds)}:
                    await engine.image_id(image_tag(image))
        except SandboxError:
            return ErrorCode.SANDBOX_UNAVAILABLE
        return None

    def recover(self) -> None:
        """Tidies up after a broker that was killed."""
        with suppress(FileNotFoundError):  # A broker that is stopping may remove one first.
            self.builds.runs.remove_unfinished_archives()
        if grants := self.policy.get_or_none():
            self.drafts.recover_after_crash(grants)

    def warm_up(self) -> None:
        """Starts what the first calls will need. A failure shows when a call meets it again."""
        self.containers.background.start(self.containers.sweep())
        if grants := self.policy.get_or_none():
            if grants.policy.files:
                self.containers.background.start(self.reader.warm_up(grants))
            if name := grants.policy.default_build:
                self.builds.sandboxes.warm(grants, name)

    async def close(self) -> None:
        await self.builds.close()
        await self.reader.close()
        await self.metrics.close()
        await self.containers.background.idle.wait()
