"""Arguments of `read_file` and `list_files`."""

from typing import Annotated

from pydantic import Field

from fumehood.contract.model import Arguments
from fumehood_common.messages import SitePath
from fumehood_common.messages.reader import Cursor

Offset = Annotated[int, Field(ge=0, le=2**40, description="`nextOffset` of the page before.")]


class ReadFileArguments(Arguments):
    path: SitePath = Field(description="From the site's root, such as `content/posts/a.md`.")
    offset: Offset | None = None


class ListFilesArguments(Arguments):
    path: SitePath | None = Field(None, description="A directory. Omit it for the readable paths.")
    cursor: Cursor | None = None
