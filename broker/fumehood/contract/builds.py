"""Arguments and results of the tools for builds."""

from typing import Annotated, Final, Literal

from pydantic import Field

from fumehood.contract.files import Offset
from fumehood.contract.model import Arguments, Result
from fumehood_common.messages import About, Sha256, SitePath
from fumehood_common.messages.reader import FileContent, FileEntry
from fumehood_common.messages.stager import BuildProblem

DEFAULT_WAIT_SECONDS: Final = 25
Status = Literal[
    "queued",
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "out_of_memory",
    "output_limit",
    "cancelled",
    "interrupted",
]
RunId = Annotated[str, Field(max_length=64, description="`id` from trigger_build_preview.")]
_HOW_LONG: Final = f"How long to wait for the end; {DEFAULT_WAIT_SECONDS} if omitted."
Wait = Annotated[float, Field(ge=0, le=50, description=_HOW_LONG)]


class TriggerArguments(Arguments):
    build: str | None = Field(None, max_length=64)
    drafts: list[Annotated[str, Field(max_length=300)]] | None = Field(
        None,
        max_length=200,
        description="Names such as `en/my-post`. Omit it for all your waiting drafts.",
    )
    wait_seconds: Wait | None = None


class RunArguments(Arguments):
    id: RunId


class BuildResultArguments(RunArguments):
    wait_seconds: Wait | None = None
    log_offset: Offset | None = Field(None, description="0 for the log's first page.")


class ReadPreviewArguments(RunArguments):
    path: SitePath = Field(description="In the output, such as a draft's `page`; `/` lists it.")
    offset: Offset | None = None


class BuiltDraft(Result):
    slug: str
    locale: str
    revision: int
    page: str | None = Field(None, description="The output file that shows it, for read_preview.")
    reason: str | None = Field(None, description="Why there is no page.")


class BuildResult(Result):
    id: str
    build: str
    status: Status
    reason: str | None = Field(None, description="Which limit was met, or what to do next.")
    exit_code: int | None = None
    duration_ms: int | None = None
    incomplete: bool | None = Field(
        None, description="True if files were kept out of the build, so that a pass proves less."
    )
    problems: list[BuildProblem] = []
    log_tail: str = ""
    file_count: int | None = None
    drafts: list[BuiltDraft] = []
    drafts_left_out: int | None = Field(
        None, description="To see their pages, name them in `drafts`."
    )
    log: str | None = Field(None, description="A page of the log, if logOffset was given.")
    next_log_offset: int | None = None


class PreviewContent(FileContent):
    size: int | None = None  # type: ignore[assignment]
    sha256: Sha256 | None = None  # type: ignore[assignment]
    entries: Annotated[list[FileEntry] | None, About("For a directory.")] = None
