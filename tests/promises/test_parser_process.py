"""The process that parses a build's log and pages, in the guest's own image."""

import json

from harness import SECRET, shell_build

# A parser that was taken over. It lies in a build, whose container has the guest's code and Python.
TAKEN_OVER = """
import json, os, socket
from fumehood_common.frames import Frame
from fumehood_guest.build.parser_process import ParserProcess

opened_before = os.open("secret.txt", os.O_RDONLY)
ATTEMPTS = {
    "open": lambda: open("secret.txt").close(),
    "stat": lambda: os.stat("secret.txt"),
    "list": lambda: os.listdir("."),
    "inherited": lambda: os.read(opened_before, 1),
    "signal": lambda: os.kill(1, 0),
    "socket": lambda: socket.socket(socket.AF_UNIX).close(),
}

def attempt(request, fetch):
    worked = []
    for name, action in ATTEMPTS.items():
        try:
            action()
            worked.append(name)
        except OSError:
            pass
    return Frame({"worked": worked}, fetch("source", "a"))

confined = ParserProcess(lambda: attempt).ask(Frame({}), lambda kind, path: path.encode())
control = attempt(None, lambda kind, path: b"")
print(json.dumps([confined.head["worked"], confined.body.decode(), control.head["worked"]]))
"""


def test_a_parser_reaches_no_file_and_gets_only_what_it_is_handed(make_site):
    build = shell_build("a", "python3 parser.py", inputs=["parser.py", "secret.txt"])
    site = make_site(build, {"parser.py": TAKEN_OVER, "secret.txt": SECRET})
    confined, handed, control = json.loads(site.build()["logTail"].splitlines()[0])
    assert (confined, handed) == ([], "a")
    assert control == ["open", "stat", "list", "inherited", "signal", "socket"]
