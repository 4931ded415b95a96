"""Files and posts, as the reader container gives them."""

import asyncio
from contextlib import suppress
from typing import Final

from fumehood.broker.tools import Call
from fumehood.contract import files, posts
from fumehood.core.containers.guests import Containers
from fumehood.core.containers.resident import ResidentGuest, T, Work
from fumehood.core.policy.decide import access_denied
from fumehood.core.policy.grants import Grants
from fumehood.core.state.drafts import DraftStore
from fumehood_common.messages import AnswerT, Request, reader
from fumehood_common.paths import normalize
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.engine import SandboxError
from fumehood_sandbox.guest import Guest
from fumehood_sandbox.spec import MIB

_MEMORY_BYTES: Final = 1024 * MIB
_FILE_SECONDS: Final = 10
_POSTS_SECONDS: Final = 120


class Reader:
    def __init__(self, containers: Containers, drafts: DraftStore) -> None:
        self._resident = ResidentGuest(containers, "reader", _MEMORY_BYTES)
        self._drafts = drafts
        self._shown_to: Guest | None = None
        self._shown: dict[str, str] = {}
        """The hash of each draft that this guest has, by path."""

    async def read_file(self, call: Call, args: files.ReadFileArguments) -> reader.FileContent:
        request = reader.ReadFile(path=normalize(args.path) or "", offset=args.offset or 0)
        return await self.ask(call, request, _FILE_SECONDS)

    async def list_files(self, call: Call, args: files.ListFilesArguments) -> reader.FileList:
        request = reader.ListFiles(path=normalize(args.path or "") or "", cursor=args.cursor)
        return await self.ask(call, request, _FILE_SECONDS)

    async def list_posts(self, call: Call, args: posts.PostListArguments) -> reader.PostList:
        request = reader.ListPosts(
            locale=args.locale, tag=args.tag, draft=args.draft, cursor=args.cursor
        )
        return await self.ask(call, request)

    async def search_posts(self, call: Call, args: posts.SearchArguments) -> reader.SearchMatches:
        return await self.ask(call, reader.SearchPosts(query=args.query, locale=args.locale))

    async def check_duplicate(
        self, call: Call, args: posts.DuplicateArguments
    ) -> reader.SimilarPosts:
        posts.require_draft_size(args.content or "")
        request = reader.FindDuplicates(title=args.title, content=args.content, locale=args.locale)
        return await self.ask(call, request)

    async def ask(
        self, call: Call, request: Request[AnswerT], seconds: float = _POSTS_SECONDS
    ) -> AnswerT:
        async def work(guest: Guest) -> AnswerT:
            await self._show_drafts(guest, call)
            return await guest.ask(request, seconds)

        try:
            return await self._use(call.grants, work)
        except Refusal as refusal:
            # A link to a denied file is refused in the same words as the file.
            is_denied = refusal.code == ErrorCode.ACCESS_DENIED
            raise (access_denied(call.grants) if is_denied else refusal) from None

    async def warm_up(self, grants: Grants) -> None:
        with suppress(SandboxError):
            await self._use(grants, lambda _: asyncio.sleep(0))

    async def close(self) -> None:
        await self._resident.close()

    async def _use(self, grants: Grants, work: Work[T]) -> T:
        return await self._resident.use(grants, grants.reads, _start(grants), work)

    async def _show_drafts(self, guest: Guest, call: Call) -> None:
        judge = call.grants.reads.rules.judge
        drafts = {d.path: d for d in self._drafts.waiting(call.caller) if judge(d.path).allowed}
        wanted = {path: draft.sha256 for path, draft in drafts.items()}
        shown = self._shown if self._shown_to is guest else {}
        if wanted != shown:
            changes = {
                path: None if shown.get(path) == draft.sha256 else self._drafts.content(draft)
                for path, draft in drafts.items()
            }
            await guest.ask(reader.SetDrafts(drafts=changes), _FILE_SECONDS)
            self._shown_to, self._shown = guest, wanted


def _start(grants: Grants) -> reader.StartReader:
    section = grants.policy.posts
    return reader.StartReader(
        view=grants.reads.settings,
        locales=section.locales if section else {},
        draft_flag=section.draft_flag if section else {},
        takes_new_tags=grants.policy.takes_new_tags,
    )
