"""Whatever dies, nothing is lost or left, and the next call works."""

import json
import os
import resource
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, suppress

import psutil
import pytest
from docker.errors import APIError

from fumehood.core.approval import load
from fumehood.core.work_tree.site_file import SiteFile
from fumehood.launch import launcher
from fumehood_common.frames import Frame
from fumehood_sandbox.docker.client import find_socket
from harness import BLOG_POLICY, FUMEHOOD, NO_LIMITS, engine, post, shell_build, wait_until

FILES = {"content/posts/en/a.md": post()}
POLICY = (
    BLOG_POLICY
    + NO_LIMITS
    + shell_build("preview", "true")
    + shell_build("slow", "echo begun; sleep 600")
)
READ = {"path": "content/posts/en/a.md"}


@pytest.fixture(scope="module")
def site(make_shared_site):
    return make_shared_site(POLICY, FILES)


@pytest.fixture(scope="module")
def agent(site):
    with site.mcp() as agent:
        yield agent


def kill_broker(site):
    site.broker.kill()
    wait_until(lambda: not site.broker)


def running_slow_build(site):
    run = site.ok("trigger_build_preview", build="slow", waitSeconds=0)["id"]
    wait_until(lambda: site.ok("get_build_result", id=run, waitSeconds=0)["logTail"])
    return run


def test_a_killed_broker_loses_nothing_and_leaves_nothing(site, agent):
    agent.save("kept", post("Kept"))
    run = running_slow_build(site)
    partial = site.write(
        f"content/posts/en/{SiteFile(load(site.project), 'content/posts/en/kept.md').partial}",
        "half",
    )
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent.call, "get_build_result", id=run)
        wait_until(site.has_call_under_way)
        old = set(site.leftovers())
        kill_broker(site)
        assert waiting.result()["error"] == "TOOL_EXECUTION_FAILED"
    # With no broker to end it, the build ends by itself.
    wait_until(lambda: all(container["State"] != "running" for container in site.containers()))

    assert agent.ok("read_file", path="content/posts/en/kept.md")["content"] == post("Kept")
    result = agent.call("get_build_result", id=run)
    assert (result["error"], result["status"]) == ("BUILD_FAILED", "interrupted")
    wait_until(lambda: not old & set(site.leftovers()))
    assert not partial.exists()
    interrupted = [r for r in site.audit() if r["outcome"] == "TOOL_EXECUTION_FAILED"]
    assert [(r["tool"], r["arguments"]) for r in interrupted] == [("get_build_result", {"id": run})]
    assert site.cli("audit", "verify").exit_code == 0


def test_killed_containers_are_replaced_and_their_build_says_so(site, agent):
    agent.ok("read_file", **READ)
    run = running_slow_build(site)
    wait_until(lambda: [c["State"] for c in site.containers()] == ["running"] * 5)
    with engine() as client:
        for container in site.containers():
            with suppress(APIError):  # The broker may be removing it already.
                client.kill(container["Id"])
    assert agent.call("get_build_result", id=run)["status"] == "interrupted"
    agent.ok("read_file", **READ)
    assert agent.build()["status"] == "succeeded"


def write_as_the_reader(site, command):
    (reader,) = wait_until(lambda: len(found := site.containers("reader")) == 1 and found)
    with engine() as client:
        client.exec_start(
            client.exec_create(reader["Id"], ["sh", "-c", f"{command} > /proc/1/fd/3"])
        )
    return reader


@pytest.mark.parametrize(
    "answer",
    [r"printf '\0\0\0\10\0\0\0\0nonsense'", r"printf '\177\377\377\377\0\0\0\0'"],
    ids=["nonsense", "too much"],
)
def test_a_reader_that_answers_wrongly_is_replaced(site, answer):
    site.ok("read_file", **READ)
    reader = write_as_the_reader(site, answer)
    assert site.ok("read_file", **READ)["content"] == post()
    wait_until(lambda: reader["Id"] not in [container["Id"] for container in site.containers()])


def test_an_answer_to_another_request_is_not_believed(site):
    forged = site.ok("read_file", **READ) | {"content": "forged"}
    frame = Frame({"number": 0, "result": forged}).encode()
    write_as_the_reader(site, "printf '" + "".join(f"\\{byte:03o}" for byte in frame) + "'")
    assert site.ok("read_file", **READ)["content"] == post()


def test_a_reader_that_does_not_answer_is_replaced(site):
    site.ok("read_file", **READ)
    (reader,) = wait_until(lambda: len(found := site.containers("reader")) == 1 and found)
    with engine() as client:
        client.pause(reader["Id"])
    failed = site.call("read_file", **READ)
    assert (failed["error"], failed["auditId"]) == ("TOOL_EXECUTION_FAILED", site.audit()[-1]["id"])
    site.ok("read_file", **READ)
    wait_until(lambda: reader["Id"] not in [container["Id"] for container in site.containers()])


def test_without_a_record_there_is_no_call(site):
    site.ok("list_files")
    limit = site.broker.rlimit(resource.RLIMIT_FSIZE)
    site.broker.rlimit(
        resource.RLIMIT_FSIZE, (0, limit[1])
    )  # No write succeeds, as on a full disk.
    try:
        for result in (site.call("read_file", **READ), site.save("unrecorded")):
            assert result["error"] == "TOOL_EXECUTION_FAILED"
            assert "disk" in result["message"]
    finally:
        site.broker.rlimit(resource.RLIMIT_FSIZE, limit)
    assert site.save("unrecorded")["revision"] == 1
    assert site.cli("audit", "verify").exit_code == 0


@pytest.mark.parametrize(
    "meet", [lambda site: launcher.connect(site.project).close(), lambda site: site.cli("setup")]
)
def test_a_broker_of_another_version_is_replaced_under_a_host(site, agent, monkeypatch, meet):
    agent.ok("list_files")
    old = site.broker
    meet(site)
    assert site.broker == old
    monkeypatch.setattr(launcher, "code_hash", lambda: "another version")
    meet(site)
    assert site.broker not in (old, None)
    agent.ok("list_files")


@pytest.mark.parametrize("ending", ["kill", "close"])
def test_a_server_whose_host_has_gone_leaves_no_process(site, ending):
    command = [FUMEHOOD, "serve", "--policy", site.project.policy_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        (connector,) = wait_until(psutil.Process(server.pid).children)
        server.kill() if ending == "kill" else server.stdin.close()
        assert server.stdout.read() == b""
    wait_until(lambda: not connector.is_running() or connector.status() == psutil.STATUS_ZOMBIE)


def test_hosts_that_start_at_once_past_a_stale_socket_share_one_broker(make_site):
    site = make_site('[limits]\ndefault = "3/hour"\n', FILES)
    with socket.socket(socket.AF_UNIX) as stale, chdir(site.project.directory):
        stale.bind(site.project.socket.name)
    site.project.broker_record.write_text(
        f"{os.getpid()} 0.00"
    )  # A process id that was used again.
    command = [FUMEHOOD, "call", "any", "--json", "--policy", site.project.policy_file]
    with ThreadPoolExecutor(4) as threads:
        outputs = threads.map(
            lambda _: subprocess.run(command, capture_output=True).stdout, range(4)
        )
    errors = sorted(json.loads(output)["error"] for output in outputs)
    assert errors == ["RATE_LIMITED", "UNKNOWN_TOOL", "UNKNOWN_TOOL", "UNKNOWN_TOOL"]
    assert site.project.broker_log.read_text().count('"serving"') == 1
    assert json.loads(site.cli("broker", "status", "--json").stdout)["pid"] == site.broker.pid


def test_an_engine_that_starts_later_is_found_and_an_idle_broker_goes(
    make_site, tmp_path_factory, monkeypatch
):
    real, later = find_socket(os.environ), tmp_path_factory.mktemp("e") / "e.sock"
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{later}")
        site = make_site(POLICY + '[sandbox]\nidle = "2s"\n', FILES)
    with site.mcp() as agent:
        assert agent.list_tools().tools
        for result in (agent.call("read_file", **READ), agent.build()):
            assert result["error"] == "SANDBOX_UNAVAILABLE"
            assert "start Docker" in result["hint"]
            assert str(later) not in json.dumps(result)
        later.symlink_to(real)
        agent.ok("read_file", **READ)
        assert agent.build()["status"] == "succeeded"
        wait_until(lambda: not site.broker)
        assert site.leftovers() == []
        agent.ok("read_file", **READ)


def test_a_state_file_of_a_newer_format_is_refused_and_left_whole(make_site):
    site = make_site(POLICY, FILES)
    with closing(sqlite3.connect(site.project.database)) as database:
        database.executescript("CREATE TABLE future (x); PRAGMA user_version = 2")
    before = site.project.database.read_bytes()
    for command in (["call", "list_files"], ["audit", "list"]):
        refused = site.cli(*command)
        assert (refused.exit_code, "upgrade Fumehood" in refused.stderr) == (1, True)
    assert site.project.database.read_bytes() == before


def test_a_runtime_that_the_engine_lacks_runs_nothing(make_site):
    site = make_site(POLICY + '[sandbox]\nruntime = "no-such-runtime"\n', FILES)
    for result in (site.call("read_file", **READ), site.build()):
        assert result["error"] == "SANDBOX_UNAVAILABLE"
        assert "no-such-runtime" in result["message"]
    assert site.leftovers() == []


def test_a_damaged_record_in_the_state_gives_an_error_that_is_recorded(make_site):
    site = make_site("")
    site.project.engine_record.write_text("{")
    assert site.call("list_files")["auditId"] == site.audit()[-1]["id"]
