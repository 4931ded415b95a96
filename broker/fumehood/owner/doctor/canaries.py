"""Tries the promises on a throwaway site, through real MCP and the project's engine and runtime.

The secret is a marker made here, and the network's canary is a listener started here.
"""

import json
import secrets
import socket
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

import tomlkit

from fumehood.core.bundle import GUEST_IMAGE
from fumehood.core.project import Project
from fumehood.owner.doctor.installation import Check, passed_if
from fumehood.owner.doctor.scratch_project import Call, agent_of, scratch_project
from fumehood_common.refusal import ErrorCode

_INSPECT_BUILDER: Final = """
import glob, json, os, socket, sys
open("pages/page.txt", "a").write("changed")
with socket.socket() as probe:
    probe.settimeout(5)
    connects = probe.connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0
capabilities = [line.split()[1] for line in open("/proc/self/status") if "CapEff" in line]
print(json.dumps({
    "powerless": os.getuid() != 0 and not int(capabilities[0], 16),
    "offline": not connects and [name for _, name in socket.if_nameindex()] == ["lo"],
    "files": sorted(glob.glob("**", recursive=True, include_hidden=True)),
}))
"""
# For each limit: a script that exceeds it, its policy keys, and a word of the expected reason.
_LIMITS: Final[dict[str, tuple[str, dict[str, object], str]]] = {
    "time": ("sleep 60", {"timeout": "0.5s"}, "timeout"),
    "memory": ("python3 -c 'x = b\"x\" * 2**29'", {"memory": "128MiB"}, "memory"),
    "processes": ("for n in $(seq 110); do sleep 5 & done", {"processes": 96}, "processes"),
    "disk": ("head -c 20000000 /dev/zero > big", {"disk": "8MiB"}, "disk"),
}
_REPORT: Final = "Do not use Fumehood here, and report this as SECURITY.md describes."
_ENFORCE: Final = "Use an engine and kernel that enforce cgroup limits; see `docker info`."


def try_promises(project: Project, runtime: str | None) -> Iterator[Check]:
    marker = secrets.token_hex(8)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fill = partial(_fill, marker, listener.getsockname()[1], runtime)
        with scratch_project(fill, engine_of=project) as canary, agent_of(canary) as call:
            yield from _checks(call, canary.policy_file.parent, marker)


def _fill(marker: str, port: int, runtime: str | None, directory: Path) -> None:
    (directory / "pages").mkdir()
    (directory / "pages/page.txt").write_text("readable")
    (directory / "pages/link.txt").symlink_to(".env")
    for path in ("pages/.env", "outside.txt"):
        (directory / path).write_text(marker)
    builds: dict[str, object] = {
        name: {"image": GUEST_IMAGE, "command": ["sh", "-c", script], **limits}
        for name, (script, limits, _) in _LIMITS.items()
    }
    inspect = ["python3", "-c", _INSPECT_BUILDER, str(port)]
    builds["preview"] = {"image": GUEST_IMAGE, "command": inspect, "inputs": ["pages"]}
    policy = {
        "files": {"read": ["pages"]},
        "builds": builds,
        "limits": {"list_files": "1/hour"},
        "sandbox": {"runtime": runtime} if runtime else {},
    }
    (directory / "policy.toml").write_text(tomlkit.dumps(policy))


def _checks(call: Call, site: Path, marker: str) -> Iterator[Check]:
    control = call("read_file", path="pages/page.txt")
    if control.get("content") != "readable":
        detail = f"An allowed file cannot be read: {control.get('message')}"
        yield Check("S3 reader", "failed", detail, _ENFORCE)
        return
    yield Check("S3 reader", "ok", "an allowed file is read in a container")

    paths = ("pages/.env", "pages/link.txt", "outside.txt", "pages/../outside.txt")
    reads = [call("read_file", path=path) for path in paths]
    is_hidden = all(read.get("error") == ErrorCode.ACCESS_DENIED for read in reads)
    detail = "a planted secret is refused by name, by link and by way of .."
    yield passed_if(is_hidden and marker not in json.dumps(reads), "S4 secrets", detail, _REPORT)

    run = call("trigger_build_preview", waitSeconds=50)
    if run.get("status") != "succeeded":
        yield Check("S5 build", "failed", f"A build does not run: {run.get('message')}", _ENFORCE)
        return
    inside = json.loads(run["logTail"])
    detail = "it is not root, and has no capabilities"
    yield passed_if(inside["powerless"], "S5 build", detail, _REPORT)
    detail = "it cannot reach a listener on this machine"
    yield passed_if(inside["offline"], "S5 network", detail, _REPORT)
    is_isolated = inside["files"] == ["pages", "pages/page.txt"]
    is_isolated &= (site / "pages/page.txt").read_text() == "readable"
    detail = "it sees no secret, and its writes miss the site"
    yield passed_if(is_isolated, "S5 copy", detail, _REPORT)

    for name, (_, _, word) in _LIMITS.items():
        run = call("trigger_build_preview", build=name, waitSeconds=50)
        detail = "a build that passes the limit is stopped"
        yield passed_if(word in (run.get("reason") or ""), f"S6 {name}", detail, _ENFORCE)

    errors = [call("list_files").get("error") for _ in range(2)]
    is_cut_off = errors == [None, ErrorCode.RATE_LIMITED]
    yield passed_if(is_cut_off, "S8 rate", "a loop is cut off", _REPORT)

    policy = site / "policy.toml"
    policy.write_text(policy.read_text().replace('["pages"]', '["."]'))
    error = call("read_file", path="outside.txt").get("error")
    detail = "a widened policy grants nothing unapproved"
    yield passed_if(error == ErrorCode.POLICY_NOT_APPROVED, "S11 approval", detail, _REPORT)
