"""Reads a build's archived output for an agent."""

from fumehood.contract.builds import PreviewContent
from fumehood.core.state.archive import Archive
from fumehood_common import paging
from fumehood_common.messages.reader import FileEntry
from fumehood_common.paths import normalize
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_common.text import Text, count_line_ends, decode, decode_as, split_byte_order_mark


def read_output(archive: Archive, untrusted_path: str, offset: int) -> PreviewContent:
    path = normalize(untrusted_path)
    if path is None:
        message = "Only the build's output can be read."
        raise Refusal(ErrorCode.ACCESS_DENIED, message, "Start at /.")
    file = archive.look_up(path)
    if file is None:
        hint = "Use a draft's page, or list / to look around."
        raise Refusal(ErrorCode.FILE_READ_FAILED, f"The output has no file {path}.", hint)
    if file.size is None:
        return _listing(archive, path, offset)
    if file.sha256 is None:
        message = f"{path} has {file.size} bytes; the limit is {paging.MAX_FILE_BYTES}."
        raise Refusal(ErrorCode.TOO_LARGE, message)
    found = PreviewContent(path=path, size=file.size, sha256=file.sha256)
    with archive.open(file) as data:
        if mime_type := paging.image_type(path, data):
            found.mime_type, found.body = mime_type, data[:]
            return found
        paging.require_text(path, data[: paging.PAGE_BYTES])
        text, found.next_offset = _text_page(data, offset)
    found.content, found.encoding, found.problem = text.content, text.encoding, text.problem
    return found


def _text_page(data: paging.Bytes, offset: int) -> tuple[Text, int | None]:
    if split_byte_order_mark(data[:4])[1] != "utf-8":
        whole = decode(data[:])
        content, next_offset = paging.text_page(whole.content.encode(), offset)
        return whole._replace(content=content), next_offset
    # Only this page of UTF-8 is decoded, so that a large file does not hold up the broker.
    _, next_offset = paging.text_page(data, offset)
    page = data[offset : next_offset or len(data)]
    text = decode_as(page, "utf-8") if offset else decode(page)
    if text.invalid_line:
        # A page may begin between the two bytes of a CRLF, which are one line end.
        earlier_lines = count_line_ends(data[:offset] + page[:1]) - count_line_ends(page[:1])
        text = text._replace(invalid_line=earlier_lines + text.invalid_line)
    return text, next_offset


def _listing(archive: Archive, path: str, offset: int) -> PreviewContent:
    children = archive.children(path, offset, paging.LISTING_ENTRIES + 1)
    count = paging.entries_that_fit([child.path for child in children])
    entries = [
        FileEntry(path=name, type="directory" if size is None else "file", size=size)
        for name, size, _ in children[:count]
    ]
    next_offset = offset + count if count < len(children) else None
    return PreviewContent(path=path, entries=entries, next_offset=next_offset)
