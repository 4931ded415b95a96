"""The thinnest clients there can be, so that the time measured is the server's."""

import http.client
import itertools
import json
import subprocess
import sys
from pathlib import Path

FUMEHOOD = str(Path(sys.executable).with_name("fumehood"))
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "0"},
}


class Client:
    numbers = itertools.count(1)

    def ask(self, method, params):
        message = {"jsonrpc": "2.0", "id": next(self.numbers), "method": method, "params": params}
        return self.exchange(json.dumps(message))["result"]

    def call(self, tool, /, **arguments):
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result.get("structuredContent")

    def close(self):
        self.process.terminate()
        self.process.communicate()


class Stdio(Client):
    def __init__(self, *command):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.ask("initialize", HELLO)
        self.process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def exchange(self, message):
        self.process.stdin.write(message.encode() + b"\n")
        self.process.stdin.flush()
        while "id" not in (reply := json.loads(self.process.stdout.readline())):
            pass
        return reply


class Http(Client):
    def __init__(self, policy):
        token = run(FUMEHOOD, "token", "add", f"bench-{next(self.numbers)}", "--policy", policy)
        log = Path(policy).with_name("http.log")
        with log.open("w") as stderr:
            command = [FUMEHOOD, "serve", "--policy", policy, "--http", "127.0.0.1:0"]
            self.process = subprocess.Popen(command, stderr=stderr)
        while not log.read_text().endswith("\n"):
            assert self.process.poll() is None
        self.port = json.loads(log.read_text())["port"]
        self.connection = None
        self.headers = {
            "Authorization": f"Bearer {token.strip()}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": HELLO["protocolVersion"],
        }

    def exchange(self, message):
        for is_last_try in (False, True):  # The server closes a connection that was idle long.
            try:
                self.connection = self.connection or http.client.HTTPConnection(
                    "127.0.0.1", self.port
                )
                self.connection.request("POST", "/mcp", message.encode(), self.headers)
                body = self.connection.getresponse().read()
                return json.loads(body[body.index(b"{") :])
            except ConnectionError:
                self.connection = None
                if is_last_try:
                    raise
        return None


class CommandLine:
    def __init__(self, policy):
        self.policy = policy

    def call(self, tool, /, **arguments):
        command = (FUMEHOOD, "call", tool, json.dumps(arguments), "--json", "--policy", self.policy)
        return json.loads(run(*command))

    def close(self):
        pass


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-1000:]
    return done.stdout
