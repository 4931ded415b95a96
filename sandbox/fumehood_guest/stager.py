"""Makes one build's copy of the site, and afterwards takes stock of what the build did."""

import hashlib
import os
from functools import partial
from typing import Final

from fumehood_common.frames import Frame
from fumehood_common.messages import Handling, stager
from fumehood_common.paging import MAX_FILE_BYTES, is_unicode
from fumehood_common.refusal import Refusal
from fumehood_common.tree import Tree, open_directory
from fumehood_guest.build.output import Output
from fumehood_guest.build.parser_process import ParserProcess, Work
from fumehood_guest.build.staged_copy import BuilderUser, Copy, link_dependencies, room_for
from fumehood_guest.serve import SITE, serve

_COPY: Final = "/tmp/site"
_HOME: Final = "/tmp/home"
_BATCH_BYTES: Final = 2 * 1024 * 1024
_BATCH_FILES: Final = 500


class Stager:
    def __init__(self, parsers: ParserProcess, settings: stager.StartStager) -> None:
        self._settings = settings
        self._parsers = parsers
        self._tree = Tree.from_json(SITE, settings.view)
        self._builder = BuilderUser(settings.builder_uid, settings.builder_gid)
        with self._builder.acting():
            os.mkdir(_COPY)
            os.mkdir(_HOME)
            for number, path in enumerate(settings.kept):
                link_dependencies(f"/keep/{number}", f"{_COPY}/{path}")
        # Opened now, since the build may put a link in its place.
        self._root = open_directory(_COPY)
        self._copy = Copy(self._tree, _COPY, self._builder, settings.prepare_inputs)
        self._drafts: list[stager.DraftFile] = []
        self._output = Output(self._root, {}, 0)
        self._uncollected: list[str] = []

    def stage(self, request: stager.Stage) -> stager.Staged:
        """If the inputs' size is outside the volume's range, it only reports that size."""
        drafts, (least, most) = request.drafts, request.room
        entries = self._copy.survey()
        needed = room_for(entries) + sum(len(draft["content"]) for draft in drafts)
        if not least <= needed <= most:
            return stager.Staged(input_bytes=needed)
        self._copy.update(entries)
        for path, content in self._settings.stand_ins.items():
            self._copy.write(path, content.encode())
        self._drafts = []
        for draft in drafts:
            # One that was written is in the site already, and the owner may have edited it.
            is_written = draft["state"] == "written"
            data = self._source(draft["path"]) if is_written else draft["content"].encode()
            if data and self._settings.fields_to_clear:
                clear = Frame({"without_fields": self._settings.fields_to_clear}, data)
                data = self._parsers.ask(clear).body
            if data:
                draft["path"] = self._copy.write(draft["path"], data)
        self._drafts = drafts
        return stager.Staged(
            input_bytes=needed,
            prepare_digest=self._prepare_digest(),
            is_incomplete=self._copy.is_incomplete,
        )

    def hash_prepare_inputs(self, _: stager.HashPrepareInputs) -> stager.PrepareInputs:
        digests = self._copy.watched_digests()
        hashes = {path: digest.hex() for path, digest in digests.items() if digest}
        return stager.PrepareInputs(sha256_by_path=hashes)

    def check_inputs(self, _: stager.CheckInputs) -> stager.CheckedInputs:
        return stager.CheckedInputs(are_current=self._copy.is_current())

    def clean_log(self, request: stager.CleanLog) -> stager.CleanedLog:
        return stager.CleanedLog(text=self._parsers.ask(Frame({}, request.body)).body.decode())

    def report(self, request: stager.MakeReport) -> stager.Report:
        disk = os.statvfs(self._root)
        report = stager.Report() if request.failed else self._count_output()
        report.disk_full = not disk.f_bavail or not disk.f_favail
        drafts = [] if report.file_count is None else self._drafts
        to_parse = {
            "patterns": self._settings.problem_patterns,
            "sources": [*{*self._copy.entries, *(draft["path"] for draft in self._drafts)}],
            "failed": request.failed,
            "drafts": drafts,
            "sizes": self._output.sizes if drafts else {},
        }
        untrusted, report.body = self._parsers.ask(Frame(to_parse, request.body), self._fetch)
        report.problems = [stager.BuildProblem(**problem) for problem in untrusted["problems"]]
        report.pages, report.wants_network = untrusted["pages"], untrusted["wants_network"]
        return report

    def collect(self, _: stager.Collect) -> stager.Batch:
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
        return stager.Batch(files=files, has_more=bool(self._uncollected), body=bytes(body))

    def _prepare_digest(self) -> str:
        """Of the names and content of what `prepare` reads. A draft counts, a stand-in does not."""
        digests = self._copy.watched_digests()
        for draft in self._drafts:
            if draft["path"] in digests:
                digests[draft["path"]] = hashlib.sha256(draft["content"].encode()).digest()
        parts = (os.fsencode(path) + b"\0" + digest for path, digest in sorted(digests.items()))
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def _count_output(self) -> stager.Report:
        with self._builder.acting():
            try:
                self._output = Output(
                    self._root, self._settings.output, self._settings.max_output_bytes
                )
            except Refusal as too_large:
                return stager.Report(too_large=too_large.message)
        self._uncollected = sorted(filter(is_unicode, self._output.sizes), reverse=True)
        missing = None if self._uncollected else next(iter(self._output.missing), None)
        return stager.Report(file_count=len(self._uncollected), missing_output=missing)

    def _fetch(self, kind: str, untrusted_path: str) -> bytes:
        """For the parser process, which gets only what the build has had or made."""
        if kind == "source":
            return self._source(untrusted_path)
        with self._builder.acting():
            return self._output.read(untrusted_path) or b""

    def _source(self, path: str) -> bytes:
        """The draft or the site's own file, never the copy, which the build can change."""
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


def start(parsers: ParserProcess, settings: stager.StartStager) -> list[Handling]:
    handlers = Stager(parsers, settings)
    return [
        stager.Stage.handled_by(handlers.stage),
        stager.HashPrepareInputs.handled_by(handlers.hash_prepare_inputs),
        stager.CheckInputs.handled_by(handlers.check_inputs),
        stager.CleanLog.handled_by(handlers.clean_log),
        stager.MakeReport.handled_by(handlers.report),
        stager.Collect.handled_by(handlers.collect),
    ]


if __name__ == "__main__":
    serve(stager.StartStager, partial(start, ParserProcess(_load_parsers)))
