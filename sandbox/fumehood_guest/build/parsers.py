"""What the stager asks of its parser process. All of this runs there, with no file to open."""

from collections.abc import Mapping
from typing import NamedTuple

from fumehood_common.frames import Frame
from fumehood_guest.blog.header.parser import header_lines, without_fields
from fumehood_guest.build.pages import find_page
from fumehood_guest.build.parser_process import Fetch
from fumehood_guest.build.problems import clean_log, find_problems, wants_network


class _Output(NamedTuple):
    sizes: Mapping[str, int]
    fetch: Fetch

    def read(self, path: str) -> bytes | None:
        return self.fetch("output", path)


def parse(request: Frame, fetch: Fetch) -> Frame:
    def source(path: str) -> str:
        return fetch("source", path).decode(errors="replace")

    match request.head:
        case {"without_fields": fields}:
            return Frame({}, without_fields(request.body.decode(errors="replace"), fields).encode())
        case {"patterns": patterns, "sources": sources, "failed": failed, **built}:
            log, output = clean_log(request.body), _Output(built["sizes"], fetch)
            problems = find_problems(
                log, patterns, sources, lambda path: header_lines(source(path)), failed, source
            )
            pages = [
                find_page(
                    output, d["path"], d["slug"], d["locale"], d["title"], d["content"], sources
                )
                for d in built["drafts"]
            ]
            found = {"problems": problems, "pages": pages}
            return Frame(found | {"wants_network": failed and wants_network(log)}, log.encode())
    return Frame({}, clean_log(request.body).encode())
