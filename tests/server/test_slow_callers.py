"""Callers that ask for much and take nothing cost little memory, and hold nobody up for long."""

import base64
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest

from fumehood.broker.connection import IMAGES_AT_ONCE
from fumehood.contract.operations import OPERATIONS
from fumehood.contract.wire import IMAGE_TOOLS, MAX_REPLY_BYTES, encode_request
from fumehood.server.turns import BODY_TURNS, READ_TURNS
from fumehood_common.frames import read_frame
from fumehood_common.messages.reader import FileContent
from harness import BLOG_POLICY, FUMEHOOD, NO_LIMITS, http_session, post, shell_build, wait_until

MIB = 2**20
IMAGE = b"\x89PNG\r\n\x1a\n".ljust(3 * MIB, b"x")
READ = {"name": "read_file", "arguments": {"path": "public/images/a.png"}}


@pytest.fixture(scope="module")
def site(make_shared_site):
    policy = BLOG_POLICY + NO_LIMITS + shell_build("slow", "sleep 600")
    return make_shared_site(policy, {"public/images/a.png": IMAGE, "content/posts/en/a.md": post()})


@pytest.fixture(scope="module")
def tokens(site):
    return [site.token(f"caller-{number}") for number in range(32)]


@pytest.fixture
def server(site):
    with site.http_server() as server:
        yield server
        server.kill()  # It would first serve all that the test left waiting.


@pytest.fixture
def send(server):
    """Sends bytes on a new connection, which is never read unless the test does so."""
    with ExitStack() as connections:

        def send(data):
            address = ("127.0.0.1", urlsplit(server.url).port)
            connection = connections.enter_context(socket.create_connection(address, 60))
            with suppress(ConnectionError):
                connection.sendall(data)
            return connection

        yield send


def message(params, number=1, method="tools/call"):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


def http_request(token, body, length=None):
    return (
        f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
        f"Content-Length: {length or len(body)}\r\n\r\n{body}"
    ).encode()


def calls_served(site):
    return len(site.audit("--all"))


def read_image(server, token):
    with http_session(server.url, token) as agent:
        return base64.b64decode(agent.call_tool(*READ.values()).content[1].data)


def is_dropped(connection):
    try:
        while connection.recv(MIB):
            pass
    except ConnectionError:
        pass
    except TimeoutError:
        return False
    return True


def test_the_tools_that_give_images_are_listed():
    giving = [name for name, row in OPERATIONS.items() if issubclass(row.result, FileContent)]
    assert giving == list(IMAGE_TOOLS)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_100_callers_that_never_read_cost_little_and_others_are_served(server, tokens, send):
    for number in range(100):
        send(http_request(tokens[1 + number % 31], message(READ)))
    assert read_image(server, tokens[0]) == IMAGE
    with open(f"/proc/{server.pid}/status") as status:
        (peak_kib,) = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib < 400 * 1024


def test_one_caller_cannot_take_every_turn(site, server, tokens, send):
    greedy = site.token("greedy")
    for _ in range(200):
        send(http_request(greedy, message(READ)))
    assert read_image(server, tokens[0]) == IMAGE
    # Had it queued behind them, nearly all of them would have been served first.
    assert sum(record["caller"] == "greedy" for record in site.audit("--all")) < 200 - READ_TURNS


def test_bodies_that_stop_coming_give_way(server, tokens, send):
    stuck = [
        send(http_request(tokens[1 + number], " " * 40_000, length=4 * MIB))
        for number in range(2 * BODY_TURNS)
    ]
    with http_session(server.url, tokens[0]) as agent:
        assert agent.save("long", post(body="Some words. " * 10_000))["revision"] == 1
    assert is_dropped(stuck[0])


def test_pipelined_requests_do_not_pile_up(tokens, send):
    request = http_request(tokens[1], message({}, method="ping"))
    assert is_dropped(send(request * 2000))
    last = request.replace(b"Host:", b"Connection: close\r\nHost:")
    with send(request + last).makefile("rb") as replies:  # The control.
        assert replies.read().count(b"200 OK") == 2


def test_more_honest_readers_than_turns_all_get_their_image(tokens, send):
    def read(connection):
        with HTTPResponse(connection) as reply:
            reply.begin()
            return base64.b64encode(IMAGE) in reply.read()

    connections = [send(http_request(token, message(READ))) for token in tokens]
    with ThreadPoolExecutor(len(connections)) as threads:
        assert all(threads.map(read, connections))


def test_calls_that_wait_for_builds_hold_no_turn(site, server, tokens, send):
    trigger = {"name": "trigger_build_preview", "arguments": {"build": "slow", "waitSeconds": 50}}
    for token in tokens:
        send(http_request(token, message(trigger)))
    wait_until(lambda: site.has_call_under_way() == len(tokens))
    assert read_image(server, tokens[0]) == IMAGE
    assert site.has_call_under_way() == len(tokens)
    site.cli("broker", "stop")


def test_the_broker_fetches_images_no_faster_than_a_server_takes_them(make_site):
    site = make_site(BLOG_POLICY + NO_LIMITS, {"public/images/a.png": IMAGE})
    call = {"type": "call", "tool": READ["name"], "arguments": READ["arguments"]}
    with site.connect() as connection, connection.makefile("rb") as replies:
        connection.sendall(b"".join(encode_request(call | {"id": n}) for n in range(20)))
        wait_until(lambda: calls_served(site))
        site.ok("list_files")  # The reader serves in order, so this waits for all that have begun.
        assert calls_served(site) == IMAGES_AT_ONCE + 1
        assert all(read_frame(replies.read, MAX_REPLY_BYTES).head["image"] for _ in range(20))


def test_images_are_fetched_no_faster_than_a_host_on_stdio_takes_them(make_site):
    site = make_site(BLOG_POLICY + NO_LIMITS, {"public/images/a.png": IMAGE})
    client = {"name": "test", "version": "0"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    lines = [message(hello, 0, "initialize"), *(message(READ, n) for n in range(1, 31))]
    command = [FUMEHOOD, "serve", "--policy", site.project.policy_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write("".join(f"{line}\n" for line in lines).encode())
        server.stdin.flush()
        wait_until(lambda: calls_served(site))
        for _ in range(10):  # Each lets the reads that have begun go first.
            site.ok("list_files")
        assert sum(record["tool"] == "read_file" for record in site.audit()) < 10
        assert {json.loads(server.stdout.readline())["id"] for _ in lines} == set(range(31))
