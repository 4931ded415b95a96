"""What the stager asks of its parser process. All of this runs there, with no file to open."""

from functools import partial

from fumehood_common.frames import Frame
from fumehood_guest.blog.header.parser import without_fields
from fumehood_guest.build.pages import Output, find_page
from fumehood_guest.build.parser_process import Fetch
from fumehood_guest.build.problems import clean_log, find_problems, wants_network


def parse(request: Frame, fetch: Fetch) -> Frame:
    def source(path: str) -> str:
        return fetch("source", path).decode(errors="replace")

    match request.head:
        case {"without_fields": fields}:
            return Frame({}, without_fields(request.body.decode(errors="replace"), fields).encode())
        case {"patterns": patterns, "sources": sources, "failed": failed, **built}:
            log, output = clean_log(request.body), Output(built["sizes"], partial(fetch, "output"))
            problems = find_problems(log, patterns, sources, failed, source)
            pages = [find_page(output, draft, sources) for draft in built["drafts"]]
            found = {"problems": problems, "pages": pages}
            return Frame(found | {"wants_network": failed and wants_network(log)}, log.encode())
    return Frame({}, clean_log(request.body).encode())
