"""Tells the owner's webhook that a draft is ready."""

import asyncio
import logging
import re
from typing import Final

from fumehood.broker.tools import Call
from fumehood.core.project import Project, read_if_present
from fumehood.core.state.drafts import Draft

log = logging.getLogger(__name__)
TIMEOUT_SECONDS: Final = 5


class Webhook:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._announced: dict[str, int] = {}

    async def announce(self, call: Call, draft: Draft, note: str | None) -> str | None:
        """Returns why no message was sent."""
        if not call.grants.policy.review.webhook:
            return "The policy has no webhook. The owner sees it in `fumehood drafts list`."
        if not (url := read_if_present(self._project.webhook)):
            return "The owner has yet to give the webhook's URL to `fumehood setup`."
        if self._announced.get(draft.name) == draft.revision:
            return "The owner has been told of this revision already."
        self._announced[draft.name] = draft.revision
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                status = await asyncio.to_thread(_post, url.decode(), _message(draft, note))
            failure = None if 200 <= status < 300 else f"answered with status {status}"
        except OSError as error:  # Its text would hold the URL.
            failure = f"did not answer ({type(error).__name__})"
        if failure:
            del self._announced[draft.name]
            log.warning("The webhook %s", failure)
        return failure and f"The webhook {failure}."


def _message(draft: Draft, note: str | None) -> dict[str, object]:
    text = f"Draft {_quoted(draft.name)}, revision {draft.revision}, is ready for review: "
    text += _quoted(draft.title) + (f"\nThe agent's note: {_quoted(note)}" if note else "")
    # Slack and Mattermost read `text`, Discord `content`.
    return {
        "text": text,
        "content": text,
        "unfurl_links": False,
        "allowed_mentions": {"parse": []},
        "draft": draft.name,
        "revision": draft.revision,
    }


def _quoted(untrusted: str) -> str:
    """In a code span, without the characters by which a chat leaves one or makes a mention."""
    printable = re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", untrusted)
    one_line = " ".join(printable.split())
    return "`" + one_line[:500].translate(str.maketrans("`<>@\\", "'‹›＠＼")) + "`"


def _post(url: str, message: dict[str, object]) -> int:
    import requests  # Slow to import, and few policies need it.

    with requests.post(
        url, json=message, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True
    ) as response:
        return response.status_code
