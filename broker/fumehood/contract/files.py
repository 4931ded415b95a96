from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from fumehood.contract.model import Arguments, Cursor, Result, Sha256, SitePath
from fumehood_common.paging import LISTING_ENTRIES, MAX_IMAGE_BYTES, PAGE_BYTES

Offset = Annotated[int, Field(ge=0, le=2**40, description="`nextOffset` of the page before.")]
ListedPath = Annotated[str, Field(max_length=PAGE_BYTES)]


class ReadFileArguments(Arguments):
    path: SitePath = Field(description="From the site's root, such as `content/posts/a.md`.")
    offset: Offset | None = None


class FileContent(Result):
    path: SitePath
    content: str | None = Field(None, max_length=PAGE_BYTES, description="Null for an image.")
    size: int = Field(description="Of the whole file, in bytes.")
    sha256: Sha256
    next_offset: int | None = Field(None, description="Pass as `offset` for more; null at the end.")
    encoding: str | None = Field(None, max_length=40, description="What the text was read as.")
    problem: str | None = Field(
        None, max_length=400, description="Why `content` is not the file's true text, if it is not."
    )
    mime_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"] | None = None
    image: SkipJsonSchema[bytes] = Field(b"", exclude=True, max_length=MAX_IMAGE_BYTES)


class ListFilesArguments(Arguments):
    path: SitePath | None = Field(None, description="A directory. Omit it for the readable paths.")
    cursor: Cursor | None = None


class FileEntry(Result):
    path: ListedPath
    type: Literal["file", "directory"]
    size: int | None


class FileList(Result):
    entries: list[FileEntry] = Field(max_length=LISTING_ENTRIES)
    next_cursor: ListedPath | None = Field(description="Pass as `cursor` for more.")
