"""The preview in headless Chromium. Run by path: scripts/test tests/live/browser/live_preview.py"""

import os
import shutil
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fumehood.core.state.archive import Archive, ArchiveWriter, OutputFile
from fumehood.owner.preview.blocked import Blocked
from fumehood.owner.preview.server import PreviewServer
from fumehood.owner.preview.site import BuiltSite

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
# OTHER stands for a listener of the case's own, so that a bare connection tells which got out.
MARKUP = {
    "image": '<img src="OTHER/a.png">',
    "stylesheet": '<link rel="stylesheet" href="OTHER/a.css">',
    "import": '<style>@import "OTHER/a.css";</style>',
    "font": "<style>@font-face{font-family:f;src:url(OTHER/f)}p{font-family:f}</style><p>a",
    "video": '<video src="OTHER/a.mp4"></video>',
    "frame": '<iframe src="OTHER/"></iframe>',
    "object": '<object data="OTHER/a.html"></object>',
    "embed": '<embed src="OTHER/a.html">',
    "base": '<base href="OTHER/"><img src="a.png">',
    "script": '<script src="OTHER/a.js"></script>',
    "prefetch": '<link rel="prefetch" href="OTHER/a">',
    "preconnect": '<link rel="preconnect" href="OTHER">',
    "refresh": '<meta http-equiv="refresh" content="0; url=OTHER/">',
}
HIDDEN = {
    "odd-tag": '<link/title="><" rel=pre&#99;onnect href=OTHER>',
    "twice": "<link rel=stylesheet rel=preconnect href=OTHER>",
    "srcdoc": '<iframe srcdoc="&lt;link rel=preconnect href=OTHER>"></iframe>',
    "drawing.svg": '<svg xmlns="http://www.w3.org/2000/svg"><foreignObject>'
    '<h:link xmlns:h="http://www.w3.org/1999/xhtml" rel="preconnect" href="OTHER"/>'
    "</foreignObject></svg>",
}
SCRIPTED = {
    "fetch": "<script>fetch('OTHER/')</script>",
    "beacon": "<script>navigator.sendBeacon('OTHER/')</script>",
    "socket": "<script>new WebSocket('OTHER/'.replace('http', 'ws'))</script>",
    "form": '<form action="OTHER/"></form><script>document.forms[0].submit()</script>',
}


class Listener(ThreadingHTTPServer):
    """Serves a directory with no policy, and notes any connection, even a silent one."""

    was_reached = False
    request_queue_size = 64

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory))

    def verify_request(self, request, client_address):
        self.was_reached = True
        return True


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


class Lab:
    def __init__(self, directory, servers):
        self.directory = directory
        self.told = []
        self._servers = servers

    def start(self, server):
        return self._servers.enter_context(running(server))

    def plain(self, files):
        root = self.directory / "plain"
        root.mkdir()
        for name, text in files.items():
            (root / name).write_text(text)
        return self.start(Listener(root))

    def preview(self, files, scripts=False, without=()):
        file = self.directory / "run.sqlite"
        with closing(ArchiveWriter(file, b"")) as writer:
            writer.start()
            writer.add(OutputFile(name, len(text), text.encode()) for name, text in files.items())
            writer.finish()
        site = BuiltSite(Archive(file))
        server = PreviewServer(("127.0.0.1", 0), site, scripts, Blocked(self.told.append))
        for header in without:
            del server.headers[header]
        return self.start(server)

    def visit(self, url):
        """The page's DOM once it has settled."""
        profile = f"--user-data-dir={self.directory / 'profile'}"
        command = [CHROMIUM, *FLAGS, profile, "--virtual-time-budget=3000", "--dump-dom", url]
        return subprocess.run(command, capture_output=True, text=True, timeout=90).stdout

    def pages(self, cases):
        """One page for each case, all framed by the home page, and each case's listener."""
        listeners = {name: Listener(self.directory / "nothing") for name in cases}
        self.origins = {name: self.start(listener) for name, listener in listeners.items()}
        files = {
            name if "." in name else f"{name}.html": text.replace("OTHER", self.origins[name])
            for name, text in cases.items()
        }
        files["index.html"] = "".join(f'<iframe src="/{name}"></iframe>' for name in files)
        return files, lambda: {name for name, other in listeners.items() if other.was_reached}


@pytest.fixture
def lab(tmp_path):
    with ExitStack() as servers:
        yield Lab(tmp_path, servers)


def test_control_without_the_policy_every_page_reaches_the_other_origin(lab):
    files, reached = lab.pages(MARKUP | HIDDEN | SCRIPTED)
    lab.visit(lab.plain(files))
    assert reached() == {*MARKUP, *HIDDEN, *SCRIPTED}


@pytest.mark.parametrize("scripts", [False, True])
def test_no_page_reaches_the_other_origin_and_each_is_listed(lab, scripts):
    files, reached = lab.pages(MARKUP | HIDDEN | SCRIPTED)
    # As in a browser that does not know this header.
    lab.visit(lab.preview(files, scripts, without=["Connection-Allowlist"]))
    assert reached() == set()
    listed = {name for name, origin in lab.origins.items() if f"Blocked {origin}" in lab.told}
    assert listed >= ({*MARKUP, "fetch"} if scripts else set(MARKUP) - {"script"})


@pytest.mark.parametrize("scripts", [False, True])
def test_scripts_run_only_when_asked_and_never_leave_a_service_worker(lab, scripts):
    page = """<body><script>
        document.title = 'ran' + '!';
        navigator.serviceWorker.register('/w.js').catch(() => document.body.append('no', 'worker'))
    </script>"""
    dom = lab.visit(lab.preview({"index.html": page, "w.js": ""}, scripts))
    assert ("ran!" in dom, "noworker" in dom) == (scripts, scripts)


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_script_cannot_navigate_away_where_the_browser_knows_the_allowlist(lab, is_guarded):
    files, reached = lab.pages({"leave": "<script>location = 'OTHER/'</script>"})
    without = [] if is_guarded else ["Connection-Allowlist"]
    lab.visit(lab.preview(files, scripts=True, without=without) + "/leave.html")
    assert reached() == (set() if is_guarded else {"leave"})


@pytest.mark.parametrize("is_guarded", [False, True])
def test_another_port_can_neither_load_nor_frame_the_preview(lab, is_guarded):
    files = {
        "a.js": "document.body.append('was', 'read')",
        "a.html": "<script>parent.postMessage('framed', '*')</script>",
    }
    target = lab.preview(files, scripts=True) if is_guarded else lab.plain(files)
    (lab.directory / "index.html").write_text(
        "<body><script>onmessage = (event) => document.body.append('was', event.data)</script>"
        f'<script src="{target}/a.js"></script><iframe src="{target}/a.html"></iframe>'
    )
    dom = lab.visit(lab.start(Listener(lab.directory)))
    assert ("wasread" in dom, "wasframed" in dom) == (not is_guarded, not is_guarded)
