"""The agent's side of drafts."""

import asyncio
import hashlib
import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Final

from fumehood.broker.tools import Call
from fumehood.broker.tools.reader import Reader
from fumehood.broker.tools.webhook import Webhook
from fumehood.contract import posts
from fumehood.core.policy.decide import decide_path
from fumehood.core.policy.grants import Grants
from fumehood.core.state.database import Database
from fumehood.core.state.drafts import Draft, DraftKey, DraftStore
from fumehood.core.work_tree.site_file import NotAsExpected, SiteFile, remove_file_of
from fumehood_common.messages.reader import Assessment, CheckDraft, CheckedDraft, CheckEdit, Holder
from fumehood_common.paths import nfc, normalize
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.guest import GuestFault

MAX_WAITING: Final = 200
MAX_WAITING_BYTES: Final = 8 * 1024 * 1024
MAX_BYTES_A_DAY: Final = 256 * 1024 * 1024


class Drafts:
    def __init__(self, database: Database, store: DraftStore, reader: Reader, webhook: Webhook):
        self._database = database
        self._store = store
        self._reader = reader
        self._webhook = webhook
        self._turn = asyncio.Lock()

    async def save(self, call: Call, args: posts.SaveDraftArguments) -> posts.SavedDraft:
        posts.require_draft_size(args.content)
        section = call.grants.policy.posts
        assert section
        is_automatic = section.accept == "automatic"
        async with self._turn:
            own = self._open_draft(call, args.locale, args.slug)
            own = own if own and not own.is_edit else None
            # A file that has been written stays where it is, even if its date changes.
            fixed = own.path if own and own.own_file_sha256 else None
            request = CheckDraft(
                locale=args.locale,
                slug=args.slug,
                content=args.content,
                path=fixed,
                set_flag=is_automatic,
            )
            checked = await self._reader.ask(call, request)
            assessment = checked.assessment
            day = checked.day or datetime.now(UTC).date().isoformat()
            path = fixed or section.path(args.locale, args.slug, day)
            if refusal := decide_path(call.grants, path).refusal:
                raise refusal
            written = own.own_file_sha256 if own else None
            if own and is_automatic and await self._was_written_unrecorded(call, own, checked):
                written = own.sha256
            base = _replaceable(checked.holders, written, path)
            content = checked.flagged or args.content
            key = DraftKey(args.locale, args.slug, revision=1)
            draft = _revision(call, key, path, content, base, assessment)
            draft = self._add(draft, content)
            if is_automatic and checked.flagged and not checked.obstacles:
                draft = self._write(call.grants, draft, content, assessment.warnings)
            elif draft.state != "written":
                assessment.warnings.extend(
                    f"It waits for the owner. Line {obstacle.line}: {obstacle.cause}."
                    for obstacle in checked.obstacles
                )
            return _saved(draft, assessment)

    async def propose_edit(self, call: Call, args: posts.ProposeEditArguments) -> posts.SavedDraft:
        posts.require_draft_size(args.content)
        path = normalize(args.path) or ""
        async with self._turn:
            checked = await self._reader.ask(call, CheckEdit(path=path, content=args.content))
            assessment = checked.assessment
            if nfc(checked.path) != nfc(path):
                raise GuestFault("the reader checked another post")
            path = checked.path  # As it is stored, which may be another Unicode form.
            own = self._open_draft(call, checked.locale, checked.slug)
            if own and own.path != path:
                message = f"Your draft {own.path} has the same name, {own.name}."
                hint = "Wait for the owner, or discard that draft."
                raise Refusal(ErrorCode.SLUG_TAKEN, message, hint)
            # While an edit waits, read_file shows it, so its hash is the one that the agent has.
            has_same_base = own and own.base_sha256 == checked.sha256
            is_own_text = own and has_same_base and own.sha256 == args.base_sha256
            if args.base_sha256 != checked.sha256 and not is_own_text:
                is_waiting = own and own.state == "waiting"
                if is_waiting and has_same_base:
                    message = f"baseSha256 is not that of your latest edit of {path}."
                    hint = "Read the file again: it shows that edit. The post has not changed."
                    raise Refusal(ErrorCode.CONFLICT, message, hint)
                hint = "Drop your earlier edit with discard_draft, then read the post again."
                message = f"{path} has changed since you read it."
                raise Refusal(ErrorCode.CONFLICT, message, hint if is_waiting else None)
            key = DraftKey(checked.locale, checked.slug, revision=1)
            draft = _revision(call, key, path, args.content, checked.sha256, assessment)
            return _saved(self._add(draft._replace(is_edit=True), args.content), assessment)

    async def discard(self, call: Call, args: posts.DraftArguments) -> posts.Discarded:
        async with self._turn:
            section = call.grants.policy.posts
            may_change_site = section and section.accept == "automatic"
            with self._database.transaction(durable=True):
                self._store.set_state(draft := self._own(call, args), "discarded")
                why_left = remove_file_of(draft, call.grants if may_change_site else None)
        warnings = [f"Its file stays in the site: {why_left}."] if why_left else []
        return posts.Discarded(discarded=True, warnings=warnings)

    async def request_review(
        self, call: Call, args: posts.ReviewArguments
    ) -> posts.ReviewRequested:
        draft = self._own(call, args)
        self._store.mark_for_review(draft, args.note or "")
        reason = await self._webhook.announce(call, draft, args.note)
        return posts.ReviewRequested(notified=reason is None, reason=reason)

    def recover_after_crash(self, grants: Grants) -> None:
        with self._database.transaction():  # So that the owner is not accepting a draft just now.
            for draft in self._store.all():
                if draft.is_open:
                    with suppress(NotAsExpected):
                        SiteFile(grants, draft.path).recover_after_crash()

    def _own(self, call: Call, args: posts.DraftArguments) -> Draft:
        draft = self._store.get(args.locale, args.slug)
        if not draft or not draft.is_open or draft.caller != call.caller:
            message = f"You have no draft {args.locale}/{args.slug}."
            hint = "get_post_list with draft true lists the drafts."
            raise Refusal(ErrorCode.NOT_FOUND, message, hint)
        return draft

    def _open_draft(self, call: Call, locale: str, slug: str) -> Draft | None:
        draft = self._store.get(locale, slug)
        if draft and draft.is_open and draft.caller != call.caller:
            raise Refusal(ErrorCode.SLUG_TAKEN, f"Another caller has a draft {draft.name}.")
        return draft if draft and draft.is_open else None

    async def _was_written_unrecorded(self, call: Call, own: Draft, checked: CheckedDraft) -> bool:
        """Whether a crash came between the write of a revision and the record of that write.

        Fumehood never writes a revision that has obstacles. If the file equals such a revision,
        the owner put it there, and it must not be replaced.
        """
        on_disk = {(holder.path, holder.sha256) for holder in checked.holders}
        if own.state != "waiting" or (own.path, own.sha256) not in on_disk:
            return False
        content = self._store.content(own)
        request = CheckDraft(
            locale=own.locale, slug=own.slug, content=content, path=own.path, set_flag=True
        )
        earlier = await self._reader.ask(call, request)
        return earlier.flagged == content and not earlier.obstacles

    def _add(self, draft: Draft, content: str) -> Draft:
        with self._database.transaction(durable=True):
            last = self._store.get(draft.locale, draft.slug)
            if last and last.is_open and _is_repeat(last, draft):
                return last
            others = [d for d in self._store.waiting(draft.caller) if d.name != draft.name]
            waiting = [draft, *others]
            if len(waiting) > MAX_WAITING or sum(d.size for d in waiting) > MAX_WAITING_BYTES:
                limits = f"{MAX_WAITING} drafts may wait, with {MAX_WAITING_BYTES} bytes in all"
                hint = "Discard some, or ask the owner to accept them."
                raise Refusal(ErrorCode.TOO_LARGE, f"At most {limits}.", hint)
            if self._store.bytes_since(draft.caller, time.time() - 86400) > MAX_BYTES_A_DAY:
                message = (
                    f"You have saved over {MAX_BYTES_A_DAY} bytes in a day, which is the limit."
                )
                raise Refusal(ErrorCode.TOO_LARGE, message, "Stop, and tell the owner.")
            if last:
                revision = self._store.last_revision(last) + 1
                draft = draft._replace(revision=revision, shown_revision=last.shown_revision)
            self._store.add(draft, content)
        return draft

    def _write(self, grants: Grants, draft: Draft, content: str, warnings: list[str]) -> Draft:
        try:
            with self._database.transaction(durable=True):
                SiteFile(grants, draft.path).write(content.encode(), draft.base_sha256)
                self._store.set_state(draft, "written")
        except NotAsExpected as error:
            warnings.append(f"It waits for the owner: {error}.")
            return draft
        return draft._replace(state="written")


def _replaceable(holders: list[Holder], written_sha256: str | None, path: str) -> str | None:
    """The hash of the file at the draft's place, if that is one that this draft wrote itself."""
    for holder in holders:
        if not written_sha256 or (holder.path, holder.sha256) != (path, written_sha256):
            raise Refusal(ErrorCode.SLUG_TAKEN, f"{holder.path} has that slug.")
    return holders[0].sha256 if holders else None


def _is_repeat(last: Draft, draft: Draft) -> bool:
    on_disk = last.sha256 if last.state == "written" else last.base_sha256
    return (last.sha256, last.path, on_disk) == (draft.sha256, draft.path, draft.base_sha256)


def _revision(
    call: Call, key: DraftKey, path: str, content: str, base: str | None, assessment: Assessment
) -> Draft:
    return Draft(
        *key,
        caller=call.caller,
        time=time.time(),
        path=path,
        title=assessment.title,
        sha256=hashlib.sha256(content.encode()).hexdigest(),
        base_sha256=base,
        is_edit=False,
        code_lines_json=json.dumps({code.line: code.kind for code in assessment.code_lines}),
        size=len(content.encode()),
    )


def _saved(draft: Draft, assessment: Assessment) -> posts.SavedDraft:
    return posts.SavedDraft(
        name=draft.name,
        path=draft.path,
        revision=draft.revision,
        state="written" if draft.state == "written" else "waiting",
        similar=assessment.similar,
        warnings=assessment.warnings,
    )
