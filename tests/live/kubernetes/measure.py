"""The latency and capacity of one broker, over HTTP: scripts/test-kubernetes --measure"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import network_policies
from deployment import Deployment, eventually, limit_pod_processes, process, sandboxes

import every_tool
from harness import shell_build

CALLERS = 4
READ = {"path": "content/posts/en/turkish-tea.md"}


def report(name, work, times, before=lambda: None):
    taken = []
    for _ in range(times):
        before()
        started = time.perf_counter()
        work()
        taken.append((time.perf_counter() - started) * 1000)
    print(f"{name}: median {statistics.median(taken):.0f} ms, worst of {times} {max(taken):.0f} ms")


def per_second(agents, work, times):
    started = time.perf_counter()
    with ThreadPoolExecutor(len(agents)) as threads:
        list(threads.map(lambda agent: [work(agent) for _ in range(times)], agents))
    return len(agents) * times / (time.perf_counter() - started)


def build(agent, name):
    result = agent.build(name)
    assert result["status"] == "succeeded", result


def let_the_next_sandbox_start():
    time.sleep(3)
    eventually(lambda: all(pod["status"]["phase"] == "Running" for pod in sandboxes().values()))
    time.sleep(3)


def measure(agents):
    first = agents[0]
    for name in ("nothing", "preview"):
        build(first, name)
        report(
            f"Build `{name}`, pod waiting",
            lambda name=name: build(first, name),
            7,
            let_the_next_sandbox_start,
        )
    report("Build `preview`, one after another", lambda: build(first, "preview"), 7)
    let_the_next_sandbox_start()
    report("read_file", lambda: first.ok("read_file", **READ), 300)
    reads = per_second(agents, lambda agent: agent.ok("read_file", **READ), 200)
    print(f"{CALLERS} callers: {reads:.0f} reads a second")
    broker = process("foreground", "/run/fumehood/http.sock")
    cpu_before = sum(broker.cpu_times()[:2])
    builds = per_second(agents, lambda agent: build(agent, "preview"), 6)
    cpu = (sum(broker.cpu_times()[:2]) - cpu_before) / (CALLERS * 6)
    print(f"{CALLERS} callers: {builds * 60:.0f} builds a minute")
    print(f"Broker: {cpu * 1000:.0f} ms of CPU a build, {broker.memory_info().rss >> 20} MiB")


def main():
    limit_pod_processes(512)
    site = Deployment(every_tool.POLICY + shell_build("nothing", "true"))
    with network_policies.enforced(), ExitStack() as sessions:
        site.apply()
        print(f"{os.cpu_count()} processors, load {os.getloadavg()[0]:.1f}")
        agents = [sessions.enter_context(site.agent(f"agent-{n}")) for n in range(CALLERS)]
        measure(agents)


if __name__ == "__main__":
    main()
