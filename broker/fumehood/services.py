"""Puts the broker's parts together."""

import math
import time
from contextlib import suppress

from fumehood.builds.service import Builds
from fumehood.bundle import GUEST_IMAGE, image_tag
from fumehood.drafts.review import Reviews
from fumehood.drafts.service import Drafts
from fumehood.metrics import Metrics
from fumehood.policy.approval import NotApproved, PolicyInForce
from fumehood.policy.parse import InvalidPolicy
from fumehood.project import Project
from fumehood.reader import Reader
from fumehood.sandboxes import Sandboxes
from fumehood.state.database import Database
from fumehood.state.drafts import DraftStore
from fumehood.state.runs import RunStore
from fumehood.state.tokens import TokenStore
from fumehood_sandbox.engine import SandboxError


class Services:
    def __init__(self, project: Project, database: Database) -> None:
        self.policy = PolicyInForce(project)
        self.sandboxes = Sandboxes(project)
        self.tokens = TokenStore(database)
        self._checked: tuple[float, str | None] = (-math.inf, "SANDBOX_UNAVAILABLE")
        draft_store = DraftStore(database)
        self.reader: Reader = Reader(self.sandboxes, draft_store)
        self.drafts: Drafts = Drafts(database, draft_store, self.reader)
        self.reviews: Reviews = Reviews(project, self.drafts, draft_store)
        self.metrics: Metrics = Metrics(self.sandboxes)
        runs = RunStore(database, project.archives)
        self.builds: Builds = Builds(self.policy, self.sandboxes, runs, draft_store)

    async def hindrance(self) -> str | None:
        """The error that calls would get now. Anybody may ask, so the answer is kept a moment."""
        if time.monotonic() - self._checked[0] > 1:
            self._checked = (time.monotonic(), self._checked[1])
            code = await self._find_hindrance()
            self._checked = (time.monotonic(), code)
        return self._checked[1]

    async def _find_hindrance(self) -> str | None:
        try:
            builds = self.policy.get().policy.builds.values()
            with self.sandboxes.starting():
                engine = await self.sandboxes.engine()
                for image in {GUEST_IMAGE, *(build.image for build in builds)}:
                    await engine.image_id(image_tag(image))
        except InvalidPolicy:
            return "POLICY_INVALID"
        except NotApproved:
            return "POLICY_NOT_APPROVED"
        except SandboxError:
            return "SANDBOX_UNAVAILABLE"
        return None

    def recover(self) -> None:
        """Tidies up after a broker that was killed."""
        with suppress(FileNotFoundError):  # A broker that is leaving may remove its own.
            self.builds.runs.remove_unfinished_archives()
        if grants := self.policy.get_or_none():
            self.drafts.remove_partial_files(grants)

    def warm_up(self) -> None:
        """Starts what the first calls will need. A failure shows when a call meets it again."""
        self.sandboxes.chores.start(self.sandboxes.sweep())
        if grants := self.policy.get_or_none():
            if grants.policy.files:
                self.sandboxes.chores.start(self.reader.warm_up(grants))
            if name := grants.policy.default_build:
                self.builds.pairs.warm(grants, name)

    async def close(self) -> None:
        await self.builds.close()
        await self.reader.close()
        await self.metrics.close()
        await self.sandboxes.chores.finish()
