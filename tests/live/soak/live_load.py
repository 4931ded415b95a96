"""Many clients and many builds, with every answer checked."""

import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from harness import BLOG_POLICY, SECRET, http_session, post, shell_build, wait_until

pytestmark = pytest.mark.timeout(1800)
FILES = {f"content/posts/en/p{n}.md": post(f"Post {n}", f"word{n}") for n in range(50)}
FILES["content/posts/en/.env"] = SECRET
COPY = shell_build("copy", "cp -r content/posts/tr out", inputs=["content"], output="out", cpus=1)
LIMITS = '[limits]\ndefault = "1000000/second"\n'
BURST = 300


def figure(text):
    print(f"\nMeasured: {text}")


def one_call(agent, chance, name):
    """Makes a call, checks its answer, and returns its tool and outcome."""
    number, kind = chance.randrange(50), chance.random()
    path = f"content/posts/en/p{number}.md"
    if kind < 0.55:
        assert agent.ok("read_file", path=path)["content"] == FILES[path]
        return [("read_file", "ok")]
    if kind < 0.70:
        found = agent.ok("search_posts", query=f"word{number}", locale="en")["matches"]
        assert found[0]["path"] == path
        return [("search_posts", "ok")]
    if kind < 0.80:
        assert len(agent.ok("list_files", path="content/posts/en")["entries"]) == 50
        return [("list_files", "ok")]
    if kind < 0.83:
        assert agent.error("read_file", path="content/posts/en/.env") == "ACCESS_DENIED"
        return [("read_file", "ACCESS_DENIED")]
    if kind < 0.86:
        result = agent.call("get_post_list", locale="en")
        assert result.get("total") == 50 or result["error"] == "RATE_LIMITED"
        return [("get_post_list", result.get("error", "ok"))]
    if kind < 0.861:
        run = agent.ok("trigger_build_preview", waitSeconds=0, drafts=[])
        return [("trigger_build_preview", "ok")] * bool(run["id"])
    content = post(name, f"{name} {chance.random()}")
    saved = agent.ok("save_blog_draft", slug=name, locale="tr", content=content)
    assert agent.ok("read_file", path=saved["path"])["content"] == content
    return [("save_blog_draft", "ok"), ("read_file", "ok")]


def test_16_clients_make_20000_calls(make_site):
    files = FILES | {"content/posts/tr/.keep": ""}
    site = make_site(f'{BLOG_POLICY}{COPY}{LIMITS}get_post_list = "{BURST}/hour"\n', files)

    def work(number):
        chance, made = random.Random(number), []
        while len(made) < 1250:
            made += one_call(agents[number], chance, f"client-{number}")
        return made

    with ExitStack() as sessions, ThreadPoolExecutor(16) as threads:
        agents = [sessions.enter_context(site.mcp()) for _ in range(16)]
        started = time.monotonic()
        made = Counter(call for calls in threads.map(work, range(16)) for call in calls)
        seconds = time.monotonic() - started
    assert made.total() >= 20_000
    assert Counter((record["tool"], record["outcome"]) for record in site.audit()) == made
    assert site.cli("audit", "verify").exit_code == 0
    assert BURST <= made["get_post_list", "ok"] <= BURST + seconds * BURST / 3600
    figure(f"{made.total()} calls in {seconds:.0f} s, each recorded once: {dict(made)}")


def test_a_rate_limit_is_exact_under_16_clients(make_site):
    site = make_site(f'{BLOG_POLICY}[limits]\nlist_files = "20/hour"\n', FILES)
    with ExitStack() as sessions, ThreadPoolExecutor(16) as threads:
        agents = [sessions.enter_context(site.mcp()) for _ in range(16)]
        errors = Counter(threads.map(lambda n: agents[n % 16].error("list_files"), range(800)))
    assert errors == {None: 20, "RATE_LIMITED": 780}


def test_32_http_clients_finish_200_builds_each_with_its_own_result(make_site):
    site = make_site(BLOG_POLICY + COPY + LIMITS, FILES)
    tokens = [site.token(f"caller-{number}") for number in range(32)]

    def work(number):
        runs = []
        with http_session(server.url, tokens[number]) as agent:
            for turn in range(number, 200, 32):
                content = post(f"Caller {number}", f"Build {turn}")
                agent.ok("save_blog_draft", slug=f"c{number}", locale="tr", content=content)
                run = agent.build()
                assert (run["status"], run["fileCount"]) == ("succeeded", 1), run
                assert (
                    agent.ok("read_preview", id=run["id"], path=f"c{number}.md")["content"]
                    == content
                )
                runs.append(run["id"])
        return runs

    with site.http_server() as server, ThreadPoolExecutor(32) as threads:
        started = time.monotonic()
        runs = [run for runs in threads.map(work, range(32)) for run in runs]
        seconds = time.monotonic() - started
    assert len(set(runs)) == 200
    assert '"level": "error"' not in server.log.read_text()
    figure(f"200 builds of 32 HTTP clients in {seconds:.0f} s")


def test_memory_and_descriptors_stay_flat_across_500_builds(make_site):
    site = make_site(BLOG_POLICY + COPY + LIMITS, FILES)
    site.save("draft", locale="tr")
    samples = []
    with site.mcp() as agent:
        (server,) = [p for p in psutil.Process().children() if "fumehood.server" in p.cmdline()]
        for number in range(1, 501):
            assert agent.build()["status"] == "succeeded"
            if number % 100 == 0:
                wait_until(lambda: [c["State"] for c in site.containers()] == ["running"] * 3)
                samples.append(
                    [(p.memory_info().rss // 2**20, p.num_fds()) for p in (site.broker, server)]
                )
    figure(f"MiB and descriptors of broker and server, every 100 builds: {json.dumps(samples)}")
    for (first_memory, first_descriptors), (memory, descriptors) in zip(
        samples[0], samples[-1], strict=True
    ):
        assert memory <= first_memory + 8
        assert descriptors <= first_descriptors + 12
    assert len(list(site.project.archives.iterdir())) <= 51
