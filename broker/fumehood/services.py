"""Puts the broker's parts together."""

from fumehood.builds.service import Builds
from fumehood.drafts.review import Reviews
from fumehood.drafts.service import Drafts
from fumehood.metrics import Metrics
from fumehood.policy.approval import PolicyInForce
from fumehood.project import Project
from fumehood.reader import Reader
from fumehood.sandboxes import Sandboxes
from fumehood.state.database import Database
from fumehood.state.drafts import DraftStore
from fumehood.state.runs import RunStore


class Services:
    def __init__(self, project: Project, database: Database) -> None:
        self.policy = PolicyInForce(project)
        self.sandboxes = Sandboxes(project)
        draft_store = DraftStore(database)
        self.reader: Reader = Reader(self.sandboxes, draft_store)
        self.drafts: Drafts = Drafts(database, draft_store, self.reader)
        self.reviews: Reviews = Reviews(project, self.drafts, draft_store)
        self.metrics: Metrics = Metrics(self.sandboxes)
        runs = RunStore(database, project.archives)
        self.builds: Builds = Builds(self.policy, self.sandboxes, runs, draft_store)

    def recover(self) -> None:
        """Tidies up after a broker that was killed."""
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
