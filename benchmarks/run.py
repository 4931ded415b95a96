"""Times Fumehood from the client's side, in turn with its peers, with the audit log on."""

import argparse
import os
import platform
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

import peers
import policy_review
import timing
from clients import FUMEHOOD, Stdio, run
from fumehood.core.project import Project
from fumehood.core.state.audit import AuditLog, new_record
from fumehood.core.state.database import open_database
from fumehood.launch.broker_files import running_broker
from log_lines import write_log
from sites import post_text, site_of
from timing import compare, note, report, settle

POST = "content/posts/en/post-0.md"


def build(client, name):
    result = client.call("trigger_build_preview", build=name, waitSeconds=50)
    while result["status"] != "succeeded":
        result = client.call("get_build_result", id=result["id"], waitSeconds=50)


def through(interfaces, work):
    return {name: partial(work, client) for name, client in interfaces.items()}


def empty_build(_options):
    """A build of `true`: with a container waiting, back to back, and with none waiting."""
    with (
        site_of(20) as site,
        peers.reused_container(site.root) as docker_exec,
        peers.llm_sandbox("true") as llm_sandbox,
    ):
        interfaces = site.interfaces()
        docker_run = {"docker run --rm": peers.docker_run(site.root, "true")}
        reused = {"docker exec": docker_exec("true"), "llm-sandbox, reused container": llm_sandbox}
        compare("true", through(interfaces, lambda c: build(c, "true")) | reused | docker_run, 15)

        client = interfaces["Fumehood, stdio"]
        ours = {"Fumehood, stdio": lambda: [build(client, "true") for _ in range(10)]}
        theirs = {"docker run --rm": lambda: [docker_run["docker run --rm"]() for _ in range(10)]}
        compare("true, ten back to back", theirs | ours, 3)

        # Two builds are kept warm, so each of three in turn finds none waiting.
        names = ["cold-1", "cold-2", "cold-3"]
        site.settings["builds"].update(
            {name: dict(site.settings["builds"]["true"]) for name in names}
        )
        site.approve()
        turns = iter(names * 10)
        compare(
            "true, none waiting",
            docker_run | {"Fumehood, stdio": lambda: build(client, next(turns))},
            9,
        )


def hugo(options):
    """A preview after one post was edited. The host's Hugo writes to memory, as ours does."""
    for source in options.sources:
        with site_of(source) as site, peers.reused_container(site.root) as docker_exec:
            interfaces = site.interfaces()
            listed = interfaces["Fumehood, stdio"].call("get_post_list")
            command = [*site.settings["builds"]["preview"]["command"], "--noBuildLock"]
            env = [
                f"{name}={value}"
                for name, value in site.settings["builds"]["preview"].get("env", {}).items()
            ]
            command = ["env", *env, "HUGO_RESOURCEDIR=/tmp/fumehood-bench-resources", *command]
            with tempfile.TemporaryDirectory(dir="/dev/shm" if psutil.LINUX else None) as out:
                host = partial(run, *command, "--destination", f"{out}/out", cwd=site.root)
                in_container = [*command, "--destination", "/tmp/out"]

                def edit(site=site, listed=listed, out=out, docker_exec=docker_exec):
                    shutil.rmtree(f"{out}/out", ignore_errors=True)
                    docker_exec("rm", "-rf", "/tmp/out")()
                    settle()
                    site.edit(listed["posts"][0]["path"])

                contenders = {
                    "Hugo on the host": shutil.which("hugo") and host,
                    **through(interfaces, lambda client: build(client, "preview")),
                    "docker exec": docker_exec(*in_container),
                    "docker run --rm": peers.docker_run(site.root, *in_container),
                }
                if listed["total"] > 1000:  # Other interfaces add milliseconds to many seconds.
                    contenders = dict(list(contenders.items())[:2])
                rounds = 11 if listed["total"] <= 200 else 5 if listed["total"] < 10_000 else 1
                compare(f"Hugo, {site.name}", contenders, rounds, edit)


def reads(_options):
    """A file of 2 KB, calls 20 ms apart: on an idle machine, and while builds fill the queue."""
    pause = partial(time.sleep, 0.02)
    with (
        site_of(200) as site,
        peers.reused_container(site.root) as docker_exec,
        peers.reference_server(site.root) as reference,
    ):
        ours = through(site.interfaces(), lambda client: client.call("read_file", path=POST))
        processes = {
            "fumehood call": ours.pop("fumehood call"),
            "docker exec cat": docker_exec("cat", POST),
        }
        theirs = reference and partial(reference.call, "read_text_file", path=str(site.root / POST))
        ours["Fumehood, stdio"]()
        settle()
        compare("read_file", {"reference filesystem server": theirs, **ours}, 300, pause)
        stdio = {"Fumehood, stdio": ours["Fumehood, stdio"]}
        compare("read_file, by a new process", stdio | processes, 30, pause)

        builder, done = site.stdio(), threading.Event()
        for number in range(16):
            site.settings["builds"][f"b{number}"] = dict(site.settings["builds"]["preview"])
        site.approve()

        def fill_queue():
            while not done.wait(0.5):
                for number in range(16):  # One that is queued already is joined.
                    arguments = {"build": f"b{number}", "waitSeconds": 0}
                    builder.ask(
                        "tools/call", {"name": "trigger_build_preview", "arguments": arguments}
                    )

        filler = threading.Thread(target=fill_queue)
        filler.start()
        time.sleep(2)
        compare("read_file, the build queue full", stdio, 500, pause)
        done.set()
        filler.join()


def posts(options):
    """The posts' tools just after an edit, beside reading all through the reference server."""
    for source in options.sources:
        with site_of(source) as site, peers.reference_server(site.root) as reference:
            interfaces = site.interfaces()
            client, first = interfaces["Fumehood, stdio"], {}
            text = post_text(1)
            tools = {
                "get_post_list": {},
                "search_posts": {"query": " ".join(text.split()[-3:])},
                "check_duplicate": {"title": "A new post", "content": text},
            }
            client.call("list_files")
            settle()
            for tool, arguments in tools.items():
                started = time.perf_counter()
                client.call(tool, **arguments)
                first[tool] = [time.perf_counter() - started]
            report(f"Posts, first call, {site.name}", first)
            listed = client.call("get_post_list")
            paths = [str(path) for path in site.root.glob("content/**/*.md")]

            def read_all(paths=paths, reference=reference):
                for path in paths:
                    reference.call("read_text_file", path=path)

            contenders = {"reference server, every post": reference and read_all}
            for tool, arguments in tools.items():
                contenders[f"{tool}, stdio"] = partial(client.call, tool, **arguments)
            for name in ("Fumehood, HTTP", "fumehood call"):
                label = f"get_post_list, {name.removeprefix('Fumehood, ')}"
                contenders[label] = partial(interfaces[name].call, "get_post_list")
            edit = partial(site.edit, listed["posts"][0]["path"])
            compare(f"Posts, {site.name}", contenders, 9 if listed["total"] < 10_000 else 2, edit)


def start(_options):
    """From the start of a process to its answer, and what an idle Fumehood costs."""
    started = []

    def first_list(*command):
        started.append(Stdio(*command))
        started[-1].ask("tools/list", {})

    with site_of(200) as site:
        serve = partial(first_list, FUMEHOOD, "serve", "--policy", site.policy)
        bare = partial(first_list, sys.executable, "-c", peers.BARE_SERVER)

        def clear(stop_broker):
            while started:
                started.pop().close()
            if stop_broker:
                run(FUMEHOOD, "broker", "stop", "--policy", site.policy)
            settle()

        for state, stop_broker in (("no broker yet", True), ("broker running", False)):
            contenders = {"a bare server on the SDK": bare, "Fumehood": serve}
            compare(f"To the first tools/list, {state}", contenders, 9, partial(clear, stop_broker))
        clear(stop_broker=False)
        commands = {
            "importing the MCP SDK": partial(
                run, sys.executable, "-c", "import mcp.server.lowlevel"
            ),
            "fumehood call": partial(run, FUMEHOOD, "call", "list_files", "--policy", site.policy),
            "fumehood --help": partial(run, FUMEHOOD, "--help"),
        }
        compare("Commands", commands, 11)
        _idle(site)


def _idle(site):
    client = site.stdio()
    client.call("get_post_list")
    build(client, "preview")
    settle()
    project = Project.of(site.policy)
    containers = run("docker", "ps", "--quiet", "--filter", f"label=fumehood={project.id}").split()
    guests = run("docker", "inspect", "--format", "{{.State.Pid}}", *containers).split()
    server = psutil.Process(client.process.pid)
    processes = [
        server,
        *server.children(),
        running_broker(project),
        *(psutil.Process(int(pid)) for pid in guests),
    ]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(20)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    print("\nIdle: server, connector, broker, reader, stager and builder")
    note("processor time in 20 s", f"{used * 1000:.0f} ms")
    for kind in ("rss", "pss"):
        sizes = [getattr(process.memory_full_info(), kind) // 2**20 for process in processes]
        note(f"memory, {kind.upper()}", f"{sum(sizes)} MiB {sizes}")


def logs(_options):
    """A summary of a million log lines, a repeat after an append, and memory at ten million."""
    with site_of(20) as site:
        log = site.root / "logs/access.log"
        log.parent.mkdir()
        site.settings["metrics"] = {"access_logs": ["logs"]}
        site.approve()
        client = site.stdio()
        write_log(log, 1_000_000, distinct_paths=False)
        with log.open() as lines:
            more = "".join(next(lines) for _ in range(100))

        def forget():
            run(FUMEHOOD, "broker", "stop", "--policy", site.policy)
            client.call("list_files")
            settle()

        def append():
            with log.open("a") as file:
                file.write(more)

        summary = {"Fumehood, stdio": partial(client.call, "get_log_summary")}
        goaccess = partial(
            run, "goaccess", log, "--log-format=COMBINED", "--no-progress", "-o", "json"
        )
        compare(
            "1,000,000 log lines",
            {"GoAccess": shutil.which("goaccess") and goaccess} | summary,
            2,
            forget,
        )
        compare("The same after 100 more lines", summary, 9, append)

        write_log(log, 10_000_000, distinct_paths=True)
        forget()
        started = time.perf_counter()
        assert client.call("get_log_summary")["requests"] == 10_000_000
        report(
            "10,000,000 lines, mostly distinct paths",
            {"Fumehood, stdio": [time.perf_counter() - started]},
        )
        label = f"label=fumehood={Project.of(site.policy).id}"
        container = run(
            "docker", "ps", "--quiet", "--filter", label, "--filter", "name=summariser"
        ).strip()
        note(
            "the container's process, at its peak",
            run("docker", "exec", container, "grep", "VmHWM", "/proc/1/status").strip(),
        )


def audit(_options):
    """How a call and the audit commands grow with the log."""
    with site_of(20) as site, closing(open_database(Project.of(site.policy))) as database:
        client, count = site.stdio(), 0
        record = new_record("local", "read_file", "read", {"path": POST}, "0" * 64)
        for size in (20_000, 200_000):
            with database.transaction():
                while count < size:
                    count = AuditLog(database).append(record)
            contenders = {"read_file": partial(client.call, "read_file", path=POST)}
            for command in ("list", "verify", "export"):
                contenders[f"audit {command}"] = partial(
                    run, FUMEHOOD, "audit", command, "--policy", site.policy
                )
            compare(f"{size:,} audit records", contenders, 3)


def review(_options):
    """`policy check` and `policy diff` on 50,000 files."""
    print("\nPolicy review, seconds")
    for name, seconds in policy_review.run().items():
        note(name, f"{seconds:.2f}")


BENCHMARKS = {b.__name__: b for b in (empty_build, hugo, reads, posts, start, logs, audit, review)}


def main():
    listing = "\n".join(f"  {name:12} {work.__doc__}" for name, work in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="Default: empty_build hugo reads. Or: all"
    )
    parser.add_argument(
        "--posts", type=int, nargs="*", help="Sizes of generated sites. Default: 200"
    )
    parser.add_argument(
        "--site", type=Path, action="append", default=[], help="A Hugo site with a policy.toml"
    )
    parser.add_argument("--save", type=Path, help="Write the figures to this JSON file")
    options = parser.parse_args()
    everything = options.names == ["all"]
    if not everything and (unknown := set(options.names) - set(BENCHMARKS)):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    sizes = [20, 200, 5000, 50_000] if everything else [200]
    options.sources = [
        *(sizes if options.posts is None else options.posts),
        *map(Path.resolve, options.site),
    ]
    engine = run("docker", "version", "--format", "{{.Server.Version}}").strip()
    print(
        f"{platform.platform()}, {os.cpu_count()} processors,",
        f"Python {platform.python_version()}, Docker {engine}",
    )
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as state:
        os.environ["FUMEHOOD_STATE_DIR"] = state
        for name in BENCHMARKS if everything else options.names or ("empty_build", "hugo", "reads"):
            BENCHMARKS[name](options)
    if options.save:
        timing.save(options.save)


if __name__ == "__main__":
    main()
