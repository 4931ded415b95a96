"""Reads and lists the site's files."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fumehood_common import paging
from fumehood_common.messages.reader import FileContent, FileEntry, FileList, ListFiles, ReadFile
from fumehood_common.refusal import Refusal
from fumehood_common.text import decode
from fumehood_common.tree import Entry
from fumehood_guest.files.site import Site


class _Loaded(NamedTuple):
    entry: Entry | None
    answer: FileContent
    utf8: bytes


class Files:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._being_paged: _Loaded | None = None

    def read(self, request: ReadFile) -> FileContent:
        file = self._load(request.path, request.offset)
        if file.answer.mime_type:
            return file.answer
        content, next_offset = paging.text_page(file.utf8, request.offset)
        # Kept, or paging through a file would read and hash all of it for every page.
        is_worth_keeping = next_offset and file.entry and file.entry.settled
        self._being_paged = file if is_worth_keeping else None
        return replace(file.answer, path=request.path, content=content, next_offset=next_offset)

    def listing(self, request: ListFiles) -> FileList:
        entries = self._site.children(request.path) if request.path else self._allowed_paths()
        after = request.cursor or ""
        entries = sorted((entry for entry in entries if entry.path > after), key=lambda e: e.path)
        entries = [entry for entry in entries if paging.is_unicode(entry.path)]
        count = paging.entries_that_fit([entry.path for entry in entries])
        rows = [
            FileEntry(
                path=entry.path,
                type="directory" if entry.is_directory else "file",
                size=None if entry.is_directory else entry.size,
            )
            for entry in entries[:count]
        ]
        return FileList(entries=rows, next_cursor=rows[-1].path if count < len(entries) else None)

    def _allowed_paths(self) -> list[Entry]:
        if "" in self._site.tree.rules.allow:
            return self._site.children("")
        entries = []
        for path in self._site.tree.rules.allow:
            with suppress(Refusal):  # It does not exist yet.
                entries.append(self._site.entry(path))
        return entries

    def _load(self, path: str, offset: int) -> _Loaded:
        # A first page is always read afresh, which saves most reads this look-up.
        entry = self._site.entry(path) if offset else None
        if entry and self._being_paged and self._being_paged.entry == entry:
            return self._being_paged
        data = self._site.read(path, paging.MAX_FILE_BYTES)
        answer = FileContent(path=path, size=len(data), sha256=hashlib.sha256(data).hexdigest())
        if mime_type := paging.image_type(path, data):
            answer.mime_type, answer.body = mime_type, data
            return _Loaded(entry, answer, b"")
        paging.require_text(path, data)
        text = decode(data)
        answer.encoding, answer.problem = text.encoding, text.problem
        return _Loaded(entry, answer, text.content.encode())
