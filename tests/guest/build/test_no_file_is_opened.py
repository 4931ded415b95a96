"""Pages and problems can be found by a process that can open no file, not even to import."""

import subprocess
import sys

PROGRAM = r"""
import sys
from types import SimpleNamespace

from fumehood_guest.blog.header.parser import header_lines
from fumehood_guest.build.pages import find_page
from fumehood_guest.build.problems import clean_log, find_problems, wants_network

page = "<title>Çay &amp; tea</title>".encode()
output = SimpleNamespace(sizes={"a.html": len(page)}, read=lambda path: page)
opened = []
sys.addaudithook(lambda event, args: event in ("open", "import") and opened.append(args[0]))
for header in (
    "---\ndate: 2026-01-05\n---\n",
    "---\na: [\n---\n",
    "---\na: \ud800\n---\n",
    "+++\ndate = 2026-01-05T09:00:00Z\n+++\n",
    "+++\na =\n+++\n",
    '{"draft": true}\n',
    '{"a": }\n',
    "Title: Tea\n\n",
    "Tea\n###\n\n:date: 15 Mart 2026\n\n",
):
    header_lines(header)
    draft = {"path": "çay.md", "slug": "çay", "locale": "tr", "title": "Çay & tea"}
    find_page(output, draft | {"content": header}, ["b.md"])
log = clean_log(b"\x1b[1m/tmp/site/a.md:3: error \xff\r\n")
assert find_problems(log, [], ["a.md"], True, str) and not wants_network(log)
assert not opened, opened
import colorsys  # Control.
assert opened
"""


def test_no_file_is_opened_and_no_module_is_imported_late():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
