"""The server gives up everything, and the broker trusts nothing that it sends."""

import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.contract.errors import ERRORS
from fumehood.contract.operations import OPERATIONS
from fumehood.contract.wire import MAX_REPLY_BYTES
from fumehood_common.frames import Frame, read_frame
from fumehood_sandbox.docker.client import find_socket
from harness import BLOG_POLICY, NO_LIMITS, SECRET, mcp_session, post, shell_build

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux confines the server.")


@pytest.fixture(scope="module")
def site(make_shared_site):
    files = {"content/posts/en/a.md": post(), "content/posts/.env": SECRET, "notes.md": SECRET}
    return make_shared_site(BLOG_POLICY + NO_LIMITS + shell_build("preview", "true"), files)


def probe(tmp_path, *options):
    (tmp_path / "planted").write_text(SECRET)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        targets = [tmp_path / "planted", find_socket(os.environ), str(listener.getsockname()[1])]
        command = [sys.executable, "-m", "fumehood.server.probe", *targets, *options]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_code_in_the_confinement_reaches_no_file_socket_or_program(tmp_path):
    confined = probe(tmp_path)
    assert "seccomp" in confined["mechanisms"]
    assert set(confined["worked"].values()) == {False}
    assert not (tmp_path / "planted.new").exists()
    assert set(probe(tmp_path, "unconfined")["worked"].values()) == {True}


def test_a_process_with_another_thread_is_not_half_confined():
    script = """
import threading, time
from fumehood.server.confine import confine
threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
confine()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "CannotConfine" in done.stderr


def writable_memory(pid):
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for region in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, mode = region.split()[:2]
            if mode.startswith("rw"):
                start, end = (int(edge, 16) for edge in span.split("-"))
                memory.seek(start)
                yield memory.read(end - start)


def test_the_running_server_is_confined_and_has_lost_the_hosts_secrets(site):
    parameters = site.server_parameters()
    parameters.env["API_KEY"] = SECRET
    with mcp_session(parameters, mode="legacy") as agent:
        (server,) = [p for p in psutil.Process().children() if "fumehood.server" in p.cmdline()]
        for thread in Path(f"/proc/{server.pid}/task").iterdir():
            status = (thread / "status").read_text()
            assert "Seccomp:\t2" in status
            assert "NoNewPrivs:\t1" in status
        agent.ok("list_files")
        assert server.environ() == {}
        assert not any(SECRET.encode() in region for region in writable_memory(server.pid))
        (connector,) = server.children()  # The control: it keeps the environment.
        assert any(SECRET.encode() in region for region in writable_memory(connector.pid))


@pytest.mark.parametrize(
    "request_",
    [
        {"type": "call", "tool": "drafts accept", "arguments": {"name": "en/waiting"}},
        {"type": "call", "tool": "policy approve", "arguments": {}},
        {"type": "call", "tool": "set_drafts", "arguments": {"drafts": {}}},
        {"type": "call", "tool": "__class__", "arguments": {}},
        {"type": "accept", "name": "en/waiting"},
        {"type": "stop"},
        {"type": "call", "tool": "read_file", "arguments": {"path": "notes.md"}, "caller": "owner"},
        {
            "type": "call",
            "tool": "read_file",
            "arguments": {"path": "notes.md"},
            "policy": {"files": {"read": ["."]}},
        },
        {"type": "call", "tool": "read_file", "arguments": {"path": ["notes.md"]}},
        {
            "type": "call",
            "tool": "save_blog_draft",
            "arguments": {"slug": "../../x", "locale": "en", "content": post()},
        },
        {"type": "call", "tool": "trigger_build_preview", "arguments": {"image": "other"}},
    ],
)
def test_a_server_that_was_taken_over_gains_nothing(site, request_):
    site.save("waiting")
    broker = site.broker
    assert site.send(request_)["error"] in ("UNKNOWN_TOOL", "INVALID_ARGUMENTS", "ACCESS_DENIED")
    assert site.audit()[-1]["caller"] == "local"
    assert site.broker == broker
    assert not (site.root / "content/posts/en/waiting.md").exists()


@pytest.mark.parametrize(
    "data",
    [
        struct.pack(">II", 2**31, 2**31),
        struct.pack(">II", 3, 0) + b"[1]",
        struct.pack(">II", 2, 0) + b"\xff{",
        struct.pack(">II", 200_000, 0) + b"[" * 200_000,
    ],
    ids=["huge", "no object", "no text", "deep"],
)
def test_a_bad_frame_is_recorded_and_ends_only_its_connection(site, data):
    with site.connect() as connection, connection.makefile("rb") as replies:
        connection.sendall(data)
        assert read_frame(replies.read, MAX_REPLY_BYTES).head["isError"]
        assert replies.read() == b""
    assert site.audit()[-1]["outcome"] == "INVALID_ARGUMENTS"
    site.ok("list_files")


ANY_TEXT = st.text(st.characters(exclude_categories=[]), max_size=20) | st.sampled_from(
    [
        "en",
        "a",
        "content/posts/en/a.md",
        "content/posts/.env",
        "\ud800",
        "0" * 64,
        post(),
        post("\ud800"),
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ANY_TEXT, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def calls(draw):
    tool = draw(st.sampled_from(sorted(set(OPERATIONS) - {"trigger_build_preview"})))
    fields = OPERATIONS[tool].arguments.model_fields.items()
    required = {field.alias or name: ANY_TEXT for name, field in fields if field.is_required()}
    optional = {f.alias or name: ANY_TEXT | ANY_JSON for name, f in fields if not f.is_required()}
    return tool, draw(
        st.fixed_dictionaries(required, optional=optional) | st.dictionaries(ANY_TEXT, ANY_JSON)
    )


def test_any_arguments_get_an_expected_answer_and_a_record_in_plain_json(site):
    @settings(max_examples=400)
    @given(calls())
    def check(call):
        tool, arguments = call
        with site.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(
                Frame({"type": "call", "tool": tool, "arguments": arguments}).encode()
            )
            body = read_frame(replies.read, MAX_REPLY_BYTES).body.decode()
        assert json.loads(body).get("error") in {None, *ERRORS} - {"TOOL_EXECUTION_FAILED"}
        assert SECRET not in body
        assert str(site.root) not in body

    check()
    for line in site.cli("audit", "export").stdout.splitlines():
        assert isinstance(json.loads(line, parse_constant=pytest.fail)["arguments"], dict)
