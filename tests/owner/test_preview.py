import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from fumehood.contract.builds import BuildResult, BuiltDraft
from fumehood.core.project import OwnerError
from fumehood.core.state.archive import Archive, ArchiveWriter, OutputFile
from fumehood.core.state.database import open_database
from fumehood.core.state.runs import RunStore
from fumehood.owner.preview.blocked import MAX_LISTED, Blocked
from fumehood.owner.preview.choice import choose_run, draft_on_page
from fumehood.owner.preview.markup import disarm
from fumehood.owner.preview.server import PreviewServer
from fumehood.owner.preview.site import BuiltSite
from harness import BLOG_POLICY, FUMEHOOD, SECRET, Site, post, shell_build, wait_until

FILES = {
    "index.html": "home",
    "about.html": "about",
    "about/team.html": "team",
    "yazı/çay 100%/index.html": "çay",
    "old/index.html": '<meta http-equiv="refresh" content="0; url=../about">',
    "away.html": '<meta http-equiv="refresh" content="0; url=https://other.example/about">',
    **dict.fromkeys(("a.css", "a.mjs", "a.svg", "a.woff2", "a.PNG", "a.xml", "a.odd"), "x"),
}


def write_archive(file, files):
    with closing(ArchiveWriter(file, b"")) as writer:
        writer.start()
        contents = {p: c if isinstance(c, bytes) else c.encode() for p, c in files.items()}
        writer.add(OutputFile(path, len(data), data) for path, data in contents.items())
        return writer.finish()


def fetch(port, path="/", method="GET", body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as servers:

        def start(files=FILES, scripts=False):
            write_archive(tmp_path / "run.sqlite", files)
            site, told = BuiltSite(Archive(tmp_path / "run.sqlite")), []
            server = PreviewServer(("127.0.0.1", 0), site, scripts, Blocked(told.append))
            servers.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.005,)).start()
            servers.callback(server.shutdown)
            server.told = told
            server.get = lambda *a, **k: fetch(server.server_address[1], *a, **k)
            return server

        yield start


def test_addresses_lead_to_files(serve):
    get = serve().get
    tea = "/yaz%C4%B1/%C3%A7ay%20100%25"
    pages = {"/": "home", "/?a=b": "home", "/about": "about", "/about/team": "team"}
    assert {path: get(path).text for path in pages} == pages
    assert get(f"{tea}/").text == "çay"
    assert urlsplit(get(tea).headers["Location"]).path == f"{tea}/"
    head = get("/about", "HEAD")
    assert (head.text, head.headers["Content-Length"]) == ("", "5")


def test_nothing_but_the_archive_is_served(serve, tmp_path):
    (tmp_path / "secret.txt").write_text(SECRET)
    get = serve().get
    for path in ("/../secret.txt", "/%2e%2e/secret.txt", f"/{tmp_path}/secret.txt", "/%00", "/%ff"):
        assert get(path).status == 404
    assert get("/").status == 200
    (tmp_path / "run.sqlite").unlink()
    assert get("/").status == 410


def test_content_types(serve):
    get = serve().get
    types = {
        "/": "text/html; charset=utf-8",
        "/a.css": "text/css; charset=utf-8",
        "/a.mjs": "text/javascript; charset=utf-8",
        "/a.svg": "image/svg+xml",
        "/a.woff2": "font/woff2",
        "/a.PNG": "image/png",
        "/a.xml": "application/xml",
        "/a.odd": "application/octet-stream",
    }
    assert {path: get(path).headers["Content-Type"] for path in types} == types
    assert get("/a.svg", Sec_Fetch_Mode="navigate").text == '<img src="/a.svg">'
    assert get("/a.xml", Sec_Fetch_Mode="navigate").headers.get_content_type() == "text/plain"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8766"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}, 200),
        ({"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"}, 403),
        ({"Service_Worker": "script"}, 403),
        ({"method": "POST"}, 405),
        ({"method": "OPTIONS"}, 405),
        ({"path": "/missing"}, 404),
    ],
)
def test_who_is_answered_and_always_under_the_policy(serve, request_, status):
    response = serve().get(**request_)
    assert (response.status, response.text == "home") == (status, status == 200)
    assert "script-src 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    "tag",
    [
        "<link rel=preconnect href=//o.example>",
        '<LINK REL="stylesheet dns-pre&#102;etch" href="//o.example">',
        "<link/rel=preconnect href=//o.example>",
        "<link rel=stylesheet rel=preconnect href=//o.example>",
        '<link title="><" rel = preconnect href=//o.example>',
        '<meta content="0;//o.example"http-equiv=refresh>',
        '<iframe srcdoc="&lt;link rel=preconnect href=//o.example>" src=/a>',
        '<iframe src="/\\o.example">',
    ],
)
def test_tags_that_the_policy_misses_are_disarmed(tag):
    assert "blocked" in disarm(tag, lambda _: None).lower()


def test_ordinary_tags_are_untouched():
    html = '<meta charset=utf-8><link href="/a.css" rel="stylesheet" /><iframe src="/demo/">'
    assert disarm(html, pytest.fail) == html


def test_utf_16_cannot_hide_a_tag(serve):
    page = "<link rel=preconnect href=//o.example>".encode("utf-16")
    assert serve({"index.html": page}).get().text.startswith("\ufffd")


def test_a_refresh_is_followed_only_within_the_site(serve):
    server = serve()
    assert urlsplit(server.get("/old/").headers["Location"]).path == "/about.html"
    assert server.get("/away").text.startswith("<basefont data-blocked ")
    assert server.told == ["Blocked https://other.example"]


@pytest.mark.parametrize("base", ["https://my.example", "https://my.example/blog", "/blog"])
def test_a_site_that_names_its_published_address_works_here(serve, base):
    home = f'<link rel="stylesheet" href="{base}/css/a.css">'
    rest = '<a href="https://my.example.org/">https://my.example/</a>'
    server = serve({"index.html": home + rest, "css/a.css": f"b{{background:url({base}/a.png)}}"})
    prefix = urlsplit(base).path
    assert server.get().text == f'<link rel="stylesheet" href="{prefix}/css/a.css">{rest}'
    assert server.get(f"{prefix}/css/a.css").text == f"b{{background:url({prefix}/a.png)}}"
    assert server.site.address_of("posts/a/index.html") == f"{prefix}/posts/a/"


def test_blocked_origins_are_listed_once_and_within_bounds(serve):
    server = serve()

    def report(url):
        body = json.dumps({"csp-report": {"blocked-uri": url}})
        server.get(server.report_path, "POST", body)

    for junk in ("", "[]", "[" * 9000, '{"csp-report": 1}'):
        assert server.get(server.report_path, "POST", junk).status == 200
    report("https://a.example/x?y")
    report("https://a.example/z")
    assert server.told == ["Blocked https://a.example"]
    for number in range(MAX_LISTED * 2):
        server.blocked.address(f"https://{number}{'x' * 999}.example")
    assert len(server.told) == MAX_LISTED + 1
    assert max(map(len, server.told)) < 250


def test_the_newest_build_with_output_is_chosen_and_waited_for(tmp_path):
    project = Site(tmp_path, "", approve=False).project
    with closing(open_database(project)) as database:
        runs = RunStore(database, project.archives)
        runs.remove_unfinished_archives()

        def finish(run_id, status="succeeded", file_count=1):
            result = BuildResult(id=run_id, build="b", status=status, file_count=file_count)
            runs.add(run_id, "", result)
            runs.finish("", result)

        def archive(run_id):
            with closing(open_database(project)) as own:
                size = write_archive(runs.archive_file(run_id), FILES)
                RunStore(own, project.archives).keep_archive(run_id, size)

        with pytest.raises(OwnerError, match="trigger_build_preview"):
            choose_run(runs, None)
        finish("old")
        archive("old")
        finish("new")
        finish("tests", file_count=None)
        finish("broken", "failed")
        threading.Timer(0.1, archive, ["new"]).start()
        assert choose_run(runs, None)[0].id == "new"
        assert choose_run(runs, "old")[0].id == "old"
        for run_id, why in {"broken": "failed", "tests": "no files", "x": "no build"}.items():
            with pytest.raises(OwnerError, match=why):
                choose_run(runs, run_id)


@contextmanager
def previewing(site, *options, **env):
    command = [FUMEHOOD, "preview", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run that was started in the background would hand on that Ctrl-C is ignored.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=site.root, env=os.environ | env, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_page_that_two_drafts_claim_shows_neither():
    pages = {"a": "same.html", "b": "same.html", "c": "own.html"}
    drafts = [BuiltDraft(slug=s, locale="en", revision=1, page=p) for s, p in pages.items()]
    result = BuildResult(id="x", build="b", status="succeeded", drafts=drafts)
    assert [draft_on_page(result, page) for page in ("same.html", "own.html")] == [None, drafts[2]]


def test_the_command_opens_the_newest_draft_and_pins_what_was_seen(make_site):
    script = "mkdir out; for f in content/posts/en/*; do cp $f out/$(basename $f .md).html; done"
    build = shell_build("preview", script, inputs=["content"], output="out")
    site = make_site(BLOG_POLICY + build, {"content/posts/en/a.md": post(), "public/images/a": ""})
    for slug in ("unopened", "newer"):
        site.save(slug)
        site.cli("drafts", "show", f"en/{slug}")
    site.save("older")
    site.save("unopened", post(body="Its page is never fetched."))
    site.save("newer", post("The newer one", "First wording."))
    assert site.build()["status"] == "succeeded"
    browser = site.write("browser", f'#!/bin/sh\necho "$1" > {site.root}/opened\n')
    browser.chmod(0o755)
    with previewing(site, BROWSER=str(browser)) as process:
        url = process.stdout.readline()
        address = urlsplit(url)
        assert (address.hostname, address.path) == ("127.0.0.1", "/newer.html")
        assert "First wording." in fetch(address.port, address.path).text
        fetch(address.port, "/older.html", "HEAD")
        fetch(address.port, "/older.html", Sec_Fetch_Dest="iframe")
        fetch(address.port, "/older.html", Sec_Purpose="prefetch")
        opened = site.root / "opened"
        wait_until(lambda: opened.exists() and opened.read_text() == url)
        report_path = fetch(address.port).headers["Content-Security-Policy"].split()[-1]
        report = {"csp-report": {"blocked-uri": "https://a\x1bc.example/"}}
        fetch(address.port, report_path, "POST", json.dumps(report))
        process.send_signal(signal.SIGINT)
        assert "Blocked https://a\\x1bc.example\n" in process.stdout.read()
        assert (process.wait(), process.stderr.read()) == (0, "")
    site.save("newer", post("The newer one", "Unseen wording."))
    assert "since you saw revision 2" in site.cli("drafts", "accept", "en/newer").stderr
    assert "since you saw revision 1" in site.cli("drafts", "accept", "en/unopened").stderr
    assert "not seen revision 1" in site.cli("drafts", "accept", "en/older").stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with previewing(site, "--no-open", FUMEHOOD_PREVIEW_PORT=str(port)) as process:
            assert f"cannot listen on 127.0.0.1:{port}" in process.stderr.read()
