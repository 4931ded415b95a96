"""The reader's messages. Those of files, lists and searches are the tools' results as they are."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Final, Literal

from fumehood_common.messages import About, Bounds, Done, Message, Request, Sha256, SitePath
from fumehood_common.paging import LISTING_ENTRIES, MAX_IMAGE_BYTES, PAGE_BYTES, ImageType

MAX_DRAFT_BYTES: Final = 512 * 1024
MAX_CODE_LINES: Final = 200
"""The guest marks no more lines of a draft. The broker then counts all later ones as code."""

ListedPath = Annotated[str, Bounds(max_length=PAGE_BYTES)]
Cursor = Annotated[str, Bounds(max_length=2048), About("`nextCursor` of the page before.")]
Locale = Annotated[str, Bounds(max_length=35)]
Short = Annotated[str, Bounds(max_length=2000)]
PageText = Annotated[str, Bounds(max_length=PAGE_BYTES)]
Encoding = Annotated[str, Bounds(max_length=40)]
Relation = Literal["copy", "overlap", "related"]


class StartReader(Request[Done]):
    view: Mapping[str, Any]
    locales: dict[str, str]
    draft_flag: dict[str, str | bool]
    takes_new_tags: bool = False


class SetDrafts(Request[Done]):
    drafts: dict[str, str | None]
    """Each draft's text by its path, or None if the reader has that text already."""


class FileContent(Message):
    path: SitePath
    content: Annotated[PageText | None, About("Null for an image.")] = None
    size: Annotated[int, About("Of the whole file, in bytes.")]
    sha256: Sha256
    next_offset: Annotated[int | None, About("Pass as `offset` for more; null at the end.")] = None
    encoding: Annotated[Encoding | None, About("What the text was read as.")] = None
    problem: Annotated[
        Annotated[str, Bounds(max_length=400)] | None,
        About("Why `content` is not the file's true text, if it is not."),
    ] = None
    mime_type: ImageType | None = None
    body: Annotated[bytes, Bounds(max_length=MAX_IMAGE_BYTES)] = field(
        default=b"", metadata={"exclude": True}
    )
    """An image's bytes, which the agent gets beside the JSON."""


class ReadFile(Request[FileContent]):
    path: str
    offset: int


class FileEntry(Message):
    path: ListedPath
    type: Literal["file", "directory"]
    size: int | None


class FileList(Message):
    entries: Annotated[list[FileEntry], Bounds(max_length=LISTING_ENTRIES)]
    next_cursor: Annotated[ListedPath | None, About("Pass as `cursor` for more.")]


class ListFiles(Request[FileList]):
    path: str
    cursor: str | None


class ListedPost(Message):
    slug: Short
    locale: Locale
    title: Short | None
    date: Annotated[Short | None, About("ISO 8601.")]
    tags: Annotated[list[Short], Bounds(max_length=100)]
    draft: bool
    path: Short


class FileProblem(Message):
    path: str
    message: str


class PostList(Message):
    posts: Annotated[list[ListedPost], Bounds(max_length=100)]
    total: int
    next_cursor: Annotated[Cursor | None, About("Pass as `cursor` for more.")]
    problems: Annotated[list[FileProblem], Bounds(max_length=100)]


class ListPosts(Request[PostList]):
    locale: str | None
    tag: str | None
    draft: bool | None
    cursor: str | None


class SearchMatch(ListedPost):
    snippet: Short


class SearchMatches(Message):
    matches: Annotated[list[SearchMatch], Bounds(max_length=50)]


class SearchPosts(Request[SearchMatches]):
    query: str
    locale: str | None


class SimilarPost(ListedPost):
    relation: Relation
    shared_share: Annotated[float | None, About("How much of your text is in it, 0 to 1.")]
    evidence: Short


class SimilarPosts(Message):
    matches: Annotated[list[SimilarPost], Bounds(max_length=50)]


class FindDuplicates(Request[SimilarPosts]):
    title: str
    content: str | None
    locale: str | None


class CodeLine(Message):
    line: int
    kind: Short


class Assessment(Message):
    """What is told of any text that is to become a post, new or edited."""

    title: Short
    code_lines: Annotated[list[CodeLine], Bounds(max_length=1000)]
    similar: Annotated[list[SimilarPost], Bounds(max_length=20)]
    warnings: Annotated[list[Short], Bounds(max_length=50)]


class Holder(Message):
    """A file that has a draft's slug or path already."""

    path: SitePath
    sha256: Sha256 | None


class Obstacle(Message):
    """What keeps a draft from being written without the owner."""

    line: int
    cause: Short


class CheckedDraft(Message):
    assessment: Assessment
    day: Annotated[str, Bounds(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$")] | None
    flagged: Annotated[str, Bounds(max_length=2 * MAX_DRAFT_BYTES)] | None
    """The text with the draft flag set, if that was asked for and is possible."""
    holders: list[Holder]
    obstacles: Annotated[list[Obstacle], Bounds(max_length=20)]


class CheckDraft(Request[CheckedDraft]):
    locale: str
    slug: str
    content: str
    path: str | None
    """None lets the locale's pattern choose it."""
    set_flag: bool


class CheckedEdit(Message):
    assessment: Assessment
    path: SitePath
    locale: Locale
    slug: Short
    sha256: Sha256


class CheckEdit(Request[CheckedEdit]):
    path: str
    content: str
