"""`prepare` on the real engine, fetching from a package server that the test runs on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fumehood.core.approval import load
from fumehood.core.bundle import GUEST_IMAGE, image_tag
from fumehood.owner.doctor.installation import check_engine
from harness import BLOG_POLICY, NO_LIMITS, SECRET, engine, post, shell_build

INSTALL = """
mkdir -p node_modules/@scope/tool node_modules/.cache vendor
find . -type f | sort > /tmp/seen && mv /tmp/seen vendor/seen
env > vendor/env
cat "${SSL_CERT_FILE:-/dev/null}" > vendor/certificates
echo scoped > node_modules/@scope/tool/index.js
ln -s ../content node_modules/workspace
mkdir node_modules/package
python3 -c "$FETCH" "$(cat package.lock)" > node_modules/package/index.js
"""
FETCH = """
import sys, urllib.request as web
print(web.build_opener(web.ProxyHandler({})).open(sys.argv[1]).read().decode())
"""
BUILD = """
cat node_modules/package/index.js node_modules/@scope/tool/index.js
mkdir out && cp vendor/* node_modules/workspace/posts/en/* stand/in.txt out
for file in node_modules/package/index.js vendor/seen node_modules/.cache/entry; do
  test -e node_modules/.cache/entry && echo cache was kept
  mkdir -p "${file%/*}"
  if (echo changed > $file) 2>/dev/null; then echo wrote $file; fi
done
python3 -c "$FETCH" "$(cat package.lock)" 2>/dev/null || echo offline
"""
LOG = ["package /1", "scoped", "wrote node_modules/.cache/entry", "offline"]


def policy(install=INSTALL, image=GUEST_IMAGE):
    env = f"env.FETCH = {json.dumps(FETCH)}\n"
    return (
        BLOG_POLICY
        + NO_LIMITS
        + shell_build("preview", BUILD, image, inputs=["content"], output="out")
        + f'{env}clear_draft_flag = true\nstand_ins."stand/in.txt" = "stand-in"\n'
        + f"[builds.preview.prepare]\ncommand = {json.dumps(['sh', '-ec', install])}\n"
        + f'{env}inputs = ["package.lock", "patches"]\nkeep = ["node_modules", "vendor"]\n'
    )


class Packages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(404 if self.path == "/missing" else 200)
        self.end_headers()
        self.wfile.write(f"package {self.path}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def packages():
    with ThreadingHTTPServer(("127.0.0.1", 0), Packages) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def kept_volumes(site):
    with engine() as client:
        found = client.volumes(filters={"label": f"fumehood.stored={site.project.id}"})
    return {volume["Name"] for volume in found["Volumes"] or ()}


def set_up(site):
    return site.cli("setup", "--host-network", "--ca-bundle", site.root / "ca.pem")


@pytest.fixture(scope="module")
def prepared(make_shared_site, packages):
    files = {
        "package.lock": f"{packages.url}/1",
        "patches/a.patch": "",
        "patches/.npmrc": SECRET,
        "content/posts/en/first.md": post(),
        "node_modules/package/index.js": "the host's own",
        "ca.pem": "certificates",
    }
    site = make_shared_site(policy(), files)
    assert "fumehood setup" in site.build()["hint"]
    assert packages.requests == []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OWNERS_TOKEN", SECRET)
        assert "are prepared" in set_up(site).stdout
    yield site
    site.close()
    with engine() as client:
        for name in kept_volumes(site):
            client.remove_volume(name)


@pytest.fixture
def site(prepared, packages):
    packages.requests.clear()
    yield prepared
    prepared.write("package.lock", f"{packages.url}/1")
    prepared.set_policy(policy())


@pytest.fixture(scope="module")
def output(prepared):
    prepared.save("hidden", post("Hidden", draft="true"))
    build = prepared.build()
    return lambda path: prepared.ok("read_preview", id=build["id"], path=path)["content"]


def test_step_sees_only_its_inputs_and_the_certificates(output):
    assert output("seen").split() == ["./package.lock", "./patches/a.patch"]
    assert "FETCH=" in output("env")
    assert SECRET not in output("env")
    assert output("certificates") == "certificates"


def test_copy_has_stand_ins_and_drafts_without_their_flag(prepared, output):
    assert output("in.txt") == "stand-in"
    assert "Hidden" in output("hidden.md")
    assert "draft" not in output("hidden.md")
    assert "draft: true" in prepared.ok("read_file", path="content/posts/en/hidden.md")["content"]


def test_builds_use_the_result_offline_and_can_write_only_a_cache_of_their_own(site, packages):
    for _ in range(2):
        assert site.build()["logTail"].strip().splitlines() == LOG
    assert packages.requests == []


def test_change_to_an_input_the_command_or_the_image_makes_it_stale(site, packages):
    site.write("package.lock", "another")
    assert site.build()["error"] == "DEPENDENCIES_STALE"
    assert "has changed" in check_engine(site.project, load(site.project))[-1].detail
    site.write("package.lock", f"{packages.url}/1")
    for changed in (policy(INSTALL + "true"), policy(image="fumehood-hugo")):
        site.set_policy(changed)
        assert site.build()["error"] == "DEPENDENCIES_STALE"
    site.set_policy(policy(image=image_tag(GUEST_IMAGE)))  # Another name for the same image.
    site.write("content/posts/en/second.md", post())
    assert site.build()["status"] == "succeeded"


def test_unapproved_policy_runs_nothing(site, packages):
    site.set_policy(policy(INSTALL + "exit 3"), approve=False)
    assert "policy approve" in set_up(site).stderr
    assert packages.requests == []
    site.set_policy(policy(INSTALL + "exit 3"))
    assert "exited with 3" in set_up(site).stderr
    assert packages.requests == ["/1"]


def test_failed_step_keeps_the_last_result(site, packages):
    before = kept_volumes(site)
    site.write("package.lock", f"{packages.url}/missing")
    assert "404" in set_up(site).stderr
    site.set_policy(policy("mkdir node_modules"))
    assert "did not make what `keep` names" in set_up(site).stderr
    assert kept_volumes(site) == before
    site.write("package.lock", f"{packages.url}/1")
    site.set_policy(policy())
    assert "up to date" in set_up(site).stdout
    assert site.build()["logTail"].strip().splitlines() == LOG
    assert packages.requests == ["/missing"]


def test_setup_replaces_the_result_under_a_running_broker(site, packages):
    site.write("package.lock", f"{packages.url}/2")
    assert "are prepared" in set_up(site).stdout
    assert "package /2" in site.build()["logTail"]


def test_setup_diff_and_the_audit_log_name_changed_inputs_and_a_stand_in_is_none(make_site):
    build = (
        shell_build("a", "cat kept/said scripts/fetch.sh") + 'stand_ins."scripts/fetch.sh" = "-"\n'
    )
    step = (
        'prepare = { command = ["sh", "scripts/fetch.sh"], inputs = ["scripts"], keep = ["kept"] }'
    )
    site = make_site(build + step, {"scripts/same.sh": ""})
    try:
        for word in ("one", "two"):
            site.write("scripts/fetch.sh", f"mkdir kept; echo {word} > kept/said")
            is_named = "network: scripts/fetch.sh" in site.cli("policy", "diff").stdout
            assert is_named == (word == "two")
            assert site.build()["error"] == "DEPENDENCIES_STALE"
            said = site.cli("setup", "--host-network").stdout
            assert "scripts/fetch.sh" in said and ("same.sh" in said) == (word == "one")
            assert [site.build()["logTail"] for _ in range(2)] == [f"{word}\n-"] * 2
        last = [record for record in site.audit("--all") if record["tool"] == "prepare"][-1]
        assert last["arguments"] == {"build": "a", "changedInputs": ["scripts/fetch.sh"]}
    finally:
        site.cli("purge", "--yes")
