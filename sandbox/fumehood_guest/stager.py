"""Makes one build's copy of the site, and afterwards takes stock of what the build did."""

import hashlib
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Final

from fumehood_common.frames import Frame
from fumehood_common.paging import MAX_FILE_BYTES, is_unicode
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Tree, open_directory
from fumehood_guest.build.dependencies import make_room_for
from fumehood_guest.build.output import Output
from fumehood_guest.build.parser_process import ParserProcess, Work
from fumehood_guest.build.staged_copy import BuilderUser, Copy, room_for
from fumehood_guest.serve import SITE, Handler, serve

_COPY: Final = "/tmp/site"
_HOME: Final = "/tmp/home"
_BATCH_BYTES: Final = 2 * 1024 * 1024
_BATCH_FILES: Final = 500


class Stager:
    def __init__(
        self,
        parsers: ParserProcess,
        view: dict[str, Any],
        builder: tuple[int, int],
        output: dict[str, list[str]],
        max_output_bytes: int,
        problem_patterns: list[dict[str, Any]],
        fields_to_clear: list[str],
        stand_ins: dict[str, str],
        prepare_inputs: list[str],
        kept: list[str],
    ) -> None:
        self._parsers = parsers
        self._tree = Tree.from_json(SITE, view)
        self._builder = BuilderUser(*builder)
        with self._builder.acting():
            os.mkdir(_COPY)
            os.mkdir(_HOME)
            for number, path in enumerate(kept):
                make_room_for(f"/keep/{number}", f"{_COPY}/{path}")
        # Opened now, since the build may put a link in its place.
        self._root = open_directory(_COPY)
        self._copy = Copy(self._tree, _COPY, self._builder, prepare_inputs)
        self._output_directories = output
        self._max_output_bytes = max_output_bytes
        self._patterns = problem_patterns
        self._fields_to_clear = fields_to_clear
        self._stand_ins = stand_ins
        self._drafts: list[dict[str, str]] = []
        self._output = Output(self._root, {}, 0)
        self._uncollected: list[str] = []

    def update(self, drafts: list[dict[str, str]], room: tuple[int, int]) -> dict[str, Any]:
        """Copies nothing unless the inputs take the room that the volume was sized for."""
        entries = self._copy.survey()
        needed = room_for(entries) + sum(len(draft["content"]) for draft in drafts)
        if not room[0] <= needed <= room[1]:
            return {"bytes": needed}
        self._copy.update(entries)
        for path, content in self._stand_ins.items():
            self._copy.write(path, content.encode())
        self._drafts = []
        for draft in drafts:
            # One that was written is in the site already, and the owner may have edited it.
            is_written = draft.pop("state") == "written"
            data = self._source(draft["path"]) if is_written else draft["content"].encode()
            if data and self._fields_to_clear:
                data = self._parsers.ask(
                    Frame({"without_fields": self._fields_to_clear}, data)
                ).body
            if data:
                draft["path"] = self._copy.write(draft["path"], data)
        self._drafts = drafts
        return {
            "bytes": needed,
            "prepareDigest": self._prepare_digest(),
            "incomplete": self._copy.is_incomplete,
        }

    def prepare_inputs(self) -> dict[str, Any]:
        digests = self._copy.watched_digests()
        return {"files": {path: digest.hex() for path, digest in digests.items() if digest}}

    def is_current(self) -> dict[str, Any]:
        return {"current": self._copy.is_current()}

    def clean(self, body: bytes = b"") -> dict[str, Any]:
        return {"text": self._parsers.ask(Frame({}, body)).body.decode()}

    def report(self, failed: bool, body: bytes = b"") -> Frame:
        disk = os.statvfs(self._root)
        report: dict[str, Any] = {"diskFull": not disk.f_bavail or not disk.f_favail}
        report |= {} if failed else self._count_output()
        drafts = self._drafts if "fileCount" in report else []
        request = {
            "patterns": self._patterns,
            "sources": [*{*self._copy.entries, *(draft["path"] for draft in self._drafts)}],
            "failed": failed,
            "drafts": drafts,
            "sizes": self._output.sizes if drafts else {},
        }
        untrusted, log = self._parsers.ask(Frame(request, body), self._fetch)
        parsed = {"problems": untrusted["problems"], "pages": untrusted["pages"]}
        return Frame(report | parsed | {"wantsNetwork": untrusted["wants_network"]}, log)

    def collect(self) -> Frame:
        """The next files of the output, as names and sizes, with their bytes in the body."""
        files: list[tuple[str, int, bool]] = []
        body = bytearray()
        with self._builder.acting():
            while self._uncollected and len(body) < _BATCH_BYTES and len(files) < _BATCH_FILES:
                path = self._uncollected.pop()
                if (size := self._output.sizes[path]) > MAX_FILE_BYTES:
                    files.append((path, size, False))
                elif (data := self._output.read(path)) is not None:
                    files.append((path, len(data), True))
                    body += data
        return Frame({"files": files, "more": bool(self._uncollected)}, bytes(body))

    def _prepare_digest(self) -> str:
        """Of the names and content of what `prepare` reads. A draft counts, a stand-in does not."""
        digests = self._copy.watched_digests()
        for draft in self._drafts:
            if draft["path"] in digests:
                digests[draft["path"]] = hashlib.sha256(draft["content"].encode()).digest()
        parts = (os.fsencode(path) + b"\0" + digest for path, digest in sorted(digests.items()))
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def _count_output(self) -> dict[str, Any]:
        with self._builder.acting():
            try:
                self._output = Output(self._root, self._output_directories, self._max_output_bytes)
            except Refusal as too_large:
                return {"tooLarge": too_large.message}
        self._uncollected = sorted(filter(is_unicode, self._output.sizes), reverse=True)
        missing = None if self._uncollected else next(iter(self._output.missing), None)
        return {"fileCount": len(self._uncollected), "missingOutput": missing}

    def _fetch(self, kind: str, untrusted_path: str) -> bytes:
        """For the parser process, which gets only what the build has had or made."""
        if kind == "source":
            return self._source(untrusted_path)
        with self._builder.acting():
            return self._output.read(untrusted_path) or b""

    def _source(self, path: str) -> bytes:
        """As the agent has it. The copy is not asked, since the build could have changed it."""
        for draft in self._drafts:
            if draft["path"] == path:
                return draft["content"].encode()
        try:
            return self._tree.read(path, MAX_FILE_BYTES) if path in self._copy.entries else b""
        except Refusal:
            return b""


def _load_parsers() -> Work:
    """Imported only in the parser process, so that the stager never loads them."""
    from fumehood_guest.build.parsers import parse

    return parse


def start(parsers: ParserProcess, **settings: Any) -> Mapping[str, Handler]:
    stager = Stager(parsers, **settings)
    return {
        "update": stager.update,
        "prepare_inputs": stager.prepare_inputs,
        "is_current": stager.is_current,
        "clean": stager.clean,
        "report": stager.report,
        "collect": stager.collect,
    }


if __name__ == "__main__":
    serve(partial(start, ParserProcess(_load_parsers)))
