"""request_review and its webhook, against a listener that the test starts."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import BLOG_POLICY, NO_LIMITS, SECRET, post


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        time.sleep(self.server.delay)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.received, server.status, server.delay = [], 200, 0
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def site(make_shared_site):
    return make_shared_site(files={"content/posts/en/a.md": post()})


def enable(site, hook, webhook="true"):
    site.set_policy(f"{BLOG_POLICY}{NO_LIMITS}[review]\nwebhook = true\n")
    assert site.cli("setup", "--webhook-url", hook.url).exit_code == 0
    site.set_policy(f"{BLOG_POLICY}{NO_LIMITS}[review]\nwebhook = {webhook}\n")


def test_one_plain_message_is_sent_for_a_revision(site, hook):
    enable(site, hook)
    site.save("ready")
    note = "<!channel> @everyone `[click](https://example.org)`\nsecond line"
    results = [site.ok("request_review", slug="ready", locale="en", note=note) for _ in range(2)]
    assert [result["notified"] for result in results] == [True, False]
    (message,) = hook.received
    quoted = message["text"].split("note: ")[1]
    assert quoted == "`‹!channel› ＠everyone '[click](https://example.org)' second line`"
    assert "ready for review" in site.cli("drafts", "list").stdout
    site.save("ready", post(body="Changed."))
    assert "ready for review" not in site.cli("drafts", "list").stdout


def test_nothing_is_sent_unless_the_policy_enables_it(site, hook):
    enable(site, hook, "false")
    site.save("quiet")
    assert site.ok("request_review", slug="quiet", locale="en")["notified"] is False
    assert site.error("request_review", slug="missing", locale="en") == "NOT_FOUND"
    assert hook.received == []


@pytest.mark.parametrize(("status", "delay"), [(307, 0), (200, 6)])
def test_a_redirect_or_silence_is_reported_without_the_url(site, hook, status, delay):
    enable(site, hook)
    hook.status, hook.delay = status, delay
    site.save("failing")
    result = site.ok("request_review", slug="failing", locale="en")
    assert (result["notified"], len(hook.received)) == (False, 1)
    kept = [result, site.audit("--all"), site.project.broker_log.read_text()]
    assert SECRET not in json.dumps(kept)


def test_a_url_without_tls_is_refused(site, hook):
    enable(site, hook)
    assert "https://" in site.cli("setup", "--webhook-url", "http://example.org/hook").stderr
    assert "port" in site.cli("setup", "--webhook-url", "https://example.org:99999/").stderr
