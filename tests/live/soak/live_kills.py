"""Kills each part at random moments, and fills the state's disk."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from docker.errors import APIError

from fumehood.core.state.database import open_database
from fumehood.core.state.drafts import DraftStore
from fumehood_sandbox.engine import EngineUnreachable
from harness import BLOG_POLICY, NO_LIMITS, REPOSITORY, engine, post, shell_build, wait_until

pytestmark = pytest.mark.timeout(2400)
KILLS = int(os.environ.get("FUMEHOOD_TEST_KILLS", "200"))
POLICY = BLOG_POLICY.replace("[posts]", '[posts]\naccept = "automatic"') + NO_LIMITS
POLICY += shell_build("preview", "sleep 0.1; cp -r content out", inputs=["content"], output="out")
FILES = {"content/posts/en/a.md": post()}


class Host:
    def __init__(self, site, replies):
        self.replies = replies
        command = [
            sys.executable,
            Path(__file__).with_name("busy_host.py"),
            site.root,
            replies.name,
        ]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "tests")}
        with replies.open("w") as stdout:
            self.process = subprocess.Popen(
                command, stdout=stdout, stderr=subprocess.DEVNULL, env=environment
            )
        wait_until(lambda: replies.stat().st_size, 120)
        self.family = psutil.Process(self.process.pid).children(recursive=True)

    def end(self, server_first=False):
        if server_first:
            self.family[0].kill()
        self.process.kill()
        self.process.wait()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_engine():
    pid_file = Path(os.environ["FUMEHOOD_TEST_ENGINE"], "engine.pid")
    old = psutil.Process(int(pid_file.read_text()))
    old.kill()

    def answers():
        with suppress(EngineUnreachable, OSError), engine() as client:
            return not is_alive(old) and client.ping()

    wait_until(answers, 180)


def kill_container(site, chance):
    running = [container for container in site.containers() if container["State"] == "running"]
    with engine() as client, suppress(APIError, IndexError):  # It may have just ended by itself.
        client.kill(chance.choice(running)["Id"], signal.SIGKILL)


def test_random_kills_lose_nothing_and_leave_nothing(make_site, tmp_path):
    site, chance, kills = make_site(POLICY, FILES), random.Random(7), Counter()
    hosts = [Host(site, tmp_path / "0")]
    try:
        for number in range(1, KILLS + 1):
            time.sleep(chance.uniform(0, 0.6))
            (victim,) = chance.choices(
                ("host", "server", "broker", "container", "engine"), (2, 2, 7, 7, 2)
            )
            kills[victim] += 1
            if victim in ("host", "server"):
                hosts[-1].end(server_first=victim == "server")
                hosts.append(Host(site, tmp_path / str(number)))
            elif victim == "broker":
                broker = site.broker
                broker.kill()
                wait_until(lambda broker=broker: not is_alive(broker))
            elif victim == "container":
                kill_container(site, chance)
            else:
                kill_engine()
            assert site.call("read_file", path="content/posts/en/a.md").get("content") == post(), (
                victim
            )
            run = site.build(drafts=[])
            assert run.get("status") == "succeeded", (victim, run)
    finally:
        hosts[-1].end()
    site.close()

    assert site.leftovers() == []
    wait_until(lambda: not any(is_alive(process) for host in hosts for process in host.family))
    assert [*site.root.rglob("*partial"), *site.project.directory.rglob("*partial")] == []
    assert all(file.read_text().endswith(" \n") for file in site.root.rglob("d*.md"))
    assert site.cli("audit", "verify").exit_code == 0

    lines = [line for host in hosts for line in host.replies.read_text().split("\n")[:-1]]
    replies = [json.loads(line) for line in lines]
    recorded = {json.dumps(record["arguments"]) for record in site.audit()}
    saves = [r for r in replies if r["tool"] == "save_blog_draft" and "error" not in r["result"]]
    with closing(open_database(site.project)) as database:
        store = DraftStore(database)
        for save in saves:
            draft = store.get("en", save["arguments"]["slug"], save["result"]["revision"])
            assert store.content(draft).replace("draft: true\n", "") == save["arguments"]["content"]
    for reply in replies:
        if "broker stopped" not in reply["result"].get("message", ""):
            assert json.dumps(reply["arguments"]) in recorded
    errors = Counter(reply["result"].get("error") for reply in replies)
    assert "SLUG_TAKEN" not in errors  # A draft never loses hold of the file that it wrote.
    runs = {r["result"]["id"] for r in replies if "id" in r["result"]}
    results = [site.call("get_build_result", id=run) for run in runs]
    statuses = Counter(result.get("status") or result["error"] for result in results)
    never_started = {"SANDBOX_UNAVAILABLE", "TOOL_EXECUTION_FAILED"}
    assert set(statuses) <= {"succeeded", "interrupted", *never_started}
    print(f"\nMeasured: {dict(kills)}; {len(saves)} drafts kept; builds {dict(statuses)}")


def test_a_full_state_disk_loses_nothing_and_the_next_call_works(make_site, tmp_path, monkeypatch):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], check=True)
    monkeypatch.setenv("FUMEHOOD_STATE_DIR", str(tmp_path))
    site = make_site(BLOG_POLICY + NO_LIMITS + shell_build("preview", "true"), FILES)
    try:
        with site.mcp() as agent:
            acknowledged = {"first": post("First")}
            agent.save("first", acknowledged["first"])
            with (
                pytest.raises(OSError, match="No space"),
                (tmp_path / "filler").open("wb") as filler,
            ):
                filler.write(bytes(5 * 2**20))
            for number in range(50):
                content = post(f"Draft {number}", "word " * 2000)
                if "error" in (result := agent.save(f"d{number}", content)):
                    break
                acknowledged[f"d{number}"] = content
            assert result["error"] == "TOOL_EXECUTION_FAILED"
            site.broker.kill()
            assert agent.error("list_files") == "TOOL_EXECUTION_FAILED"

            (tmp_path / "filler").unlink()
            for slug, content in acknowledged.items():
                assert (
                    agent.ok("read_file", path=f"content/posts/en/{slug}.md")["content"] == content
                )
            assert agent.build()["status"] == "succeeded"
        assert site.cli("audit", "verify").exit_code == 0
    finally:
        site.close()
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    assert site.leftovers() == []


def test_a_draft_is_synced_before_it_is_acknowledged(make_site, tmp_path):
    """No test can cut the power, but this is what a draft's surviving one rests on."""
    site = make_site(BLOG_POLICY + NO_LIMITS, FILES)
    site.save("first")

    def syncs_before_the_reply(call):
        trace = tmp_path / "trace"
        options = ["-y", "-s", "80", "-e", "trace=fsync,fdatasync,sendto,write", "-o", trace]
        command = ["strace", *options, "-p", str(site.broker.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            tracer.stderr.readline()
            call()
            tracer.terminate()
        before_reply, found, _ = trace.read_text().partition("isError")
        assert found
        return bool(re.search(r"sync\(\d+<[^>]*state\.sqlite-wal>\) += 0", before_reply))

    assert syncs_before_the_reply(lambda: site.save("second"))
    assert not syncs_before_the_reply(lambda: site.ok("list_files"))
