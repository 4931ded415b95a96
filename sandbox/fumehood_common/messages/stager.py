"""The stager's messages, and where it and the host agree to put prepared dependencies."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any, TypedDict

from fumehood_common.messages import About, Bounds, Count, Done, Message, Request, Sha256, SitePath


def mount_point(kept: str) -> str:
    """Node's tools write caches into `node_modules`, so the read-only packages lie inside it."""
    return f"{kept}/.deps/node_modules" if posixpath.basename(kept) == "node_modules" else kept


class StartStager(Request[Done]):
    view: Mapping[str, Any]
    builder_uid: int
    builder_gid: int
    output: dict[str, list[str]]
    max_output_bytes: int
    problem_patterns: list[dict[str, Any]]
    fields_to_clear: Sequence[str]
    stand_ins: dict[str, str]
    prepare_inputs: list[str]
    kept: list[str]


class DraftFile(TypedDict):
    path: str
    slug: str
    locale: str
    title: str
    content: str
    state: str


class Staged(Message):
    input_bytes: Count
    prepare_digest: Sha256 | None = None
    """None if nothing was copied, because the inputs need a volume of another size."""
    is_incomplete: bool = False


class Stage(Request[Staged]):
    drafts: list[DraftFile]
    room: Sequence[int]
    """Smallest and largest input size that the volume was sized for."""


class PrepareInputs(Message):
    sha256_by_path: dict[str, Sha256]


class HashPrepareInputs(Request[PrepareInputs]):
    pass


class CheckedInputs(Message):
    are_current: bool


class CheckInputs(Request[CheckedInputs]):
    pass


class CleanedLog(Message):
    text: str


class CleanLog(Request[CleanedLog]):
    body: bytes = b""


class BuildProblem(Message):
    message: Annotated[str, Bounds(max_length=1000)]
    path: SitePath | None
    line: Annotated[int | None, About("From the top of the saved file.")]


class Report(Message):
    problems: Annotated[list[BuildProblem], Bounds(max_length=50)] = field(default_factory=list)
    wants_network: bool = False
    disk_full: bool = False
    too_large: Annotated[str, Bounds(max_length=200)] | None = None
    missing_output: SitePath | None = None
    file_count: int | None = None
    pages: list[tuple[SitePath | None, SitePath | None]] = field(default_factory=list)
    """For each draft, its page or else the reason why it has none."""
    body: bytes = b""
    """The log as clean text."""


class MakeReport(Request[Report]):
    failed: bool
    body: bytes = b""
    """The log as the build wrote it."""


class Batch(Message):
    files: list[tuple[str, int, bool]]
    """Each file's path and size, and whether its bytes are in the body."""
    has_more: bool
    body: bytes = b""


class Collect(Request[Batch]):
    """Asks for the next files of the output."""
