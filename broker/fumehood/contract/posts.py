"""Arguments of the tools for posts and drafts, and the results that the broker makes."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fumehood.contract.model import Arguments, Result
from fumehood_common.messages import Sha256, SitePath
from fumehood_common.messages.reader import MAX_DRAFT_BYTES, Cursor, Locale, Short, SimilarPost
from fumehood_common.refusal import ErrorCode, Refusal


def require_draft_size(content: str) -> None:
    if (size := len(content.encode(errors="replace"))) > MAX_DRAFT_BYTES:
        message = f"content has {size} bytes; the limit is {MAX_DRAFT_BYTES}."
        raise Refusal(ErrorCode.TOO_LARGE, message)


def _usable_as_file_name(slug: str) -> str:
    if not slug.strip("-"):
        raise ValueError("needs a letter or a digit")
    if slug in ("index", "readme"):
        raise ValueError("is a name that generators keep for a section's own page")
    return slug


Slug = Annotated[
    str,
    Field(
        pattern=r"^[a-z0-9-]+$",
        max_length=150,
        description="The file's name without its extension, such as `my-first-post`.",
    ),
    AfterValidator(_usable_as_file_name),
]
PostText = Annotated[
    str, Field(min_length=1, description="The whole file: front matter, then the body.")
]


class PostListArguments(Arguments):
    locale: Locale | None = None
    tag: Short | None = None
    draft: bool | None = Field(None, description="True for drafts only, false for published only.")
    cursor: Cursor | None = None


class SearchArguments(Arguments):
    query: str = Field(min_length=1, max_length=500, description="Plain words.")
    locale: Locale | None = None


class DuplicateArguments(Arguments):
    title: Short
    content: str | None = Field(None, description="The text. Needed to tell a copy from a topic.")
    locale: Locale | None = None


class SaveDraftArguments(Arguments):
    slug: Slug
    content: PostText
    locale: Locale


class ProposeEditArguments(Arguments):
    path: SitePath = Field(description="The post's path, from get_post_list.")
    content: PostText
    base_sha256: Sha256 = Field(description="`sha256` from read_file, of the text that you edited.")


class SavedDraft(Result):
    name: str = Field(description="LOCALE/SLUG, as `drafts` of trigger_build_preview takes it.")
    path: str
    revision: int
    state: Literal["waiting", "written"] = Field(
        description="Waiting for the owner, or written to the site with its draft flag set."
    )
    similar: list[SimilarPost]
    warnings: list[str]


class DraftArguments(Arguments):
    # Wider than a new draft's slug: an edit has the slug of its post.
    slug: str = Field(min_length=1, max_length=255)
    locale: Locale


class ReviewArguments(DraftArguments):
    note: str | None = Field(None, max_length=500, description="A line for the owner; plain text.")


class ReviewRequested(Result):
    notified: bool = Field(description="Whether a message was sent. It is marked ready either way.")
    reason: str | None = Field(None, description="Why none was sent.")


class Discarded(Result):
    discarded: bool
    warnings: list[str]
