"""The deployed server and broker, on a real cluster. scripts/test-kubernetes runs this."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import network_policies
import pytest
import yaml
from deployment import (
    PATIENCE,
    Deployment,
    create,
    eventually,
    kubectl,
    limit_pod_processes,
    pods,
    process,
    sandboxes,
)

import every_tool
from harness import REPOSITORY, post, shell_build

REGISTRY = ("127.0.0.1", 5000)
FORK = "import os, time\nfor _ in range(600): os.fork() or time.sleep(30) or os._exit(0)"
POLICY = every_tool.POLICY + "".join(
    (
        shell_build("quick", "echo ran"),
        shell_build("long", "exec sleep 601", timeout="15m"),
        shell_build("few", "echo ran", processes=64),
        shell_build("forks", f"python3 -c '{FORK}'"),
        shell_build("huge", "echo ran", memory="64GiB"),
        shell_build("flood", "cat /dev/zero"),
        shell_build("full", "head -c 8M /dev/zero >big", disk="4MiB"),
        shell_build("absent", "echo ran", image="fumehood-absent"),
        shell_build("unpullable", "echo ran", image="{}:{}/absent".format(*REGISTRY)),
        shell_build(
            "words", "echo '$(WORD) $$'; printenv OTHER", env={"WORD": "x", "OTHER": "$(WORD)"}
        ).replace('": "', '" = "'),
        shell_build(
            "mounts",
            """
            ls /var/run/secrets /site/* 2>/dev/null
            cut -d ' ' -f 2 /proc/mounts | sort -u | while read -r path; do
              [ -w "$path" ] && [ ! -c "$path" ] && echo "$path"
            done; exit 0
            """,
        ),
    )
)
SETTINGS = {"schedule_seconds": 20}


def refusal(result):
    assert result.get("error") == "SANDBOX_UNAVAILABLE", result
    return result["message"]


@pytest.fixture(scope="module")
def deployed():
    site = Deployment(POLICY)
    site.apply(**SETTINGS)
    return site


@pytest.fixture(scope="module")
def refusals_while_mending(deployed):
    """Mends the cluster a step at a time, under one broker, and notes what the agent is told."""
    told = {}
    with deployed.agent() as agent, ExitStack() as mended:
        told["open network"] = [agent.build("quick"), agent.call("list_files")]
        kubectl("delete", "networkpolicy", "canary-control")
        mended.enter_context(network_policies.enforced())
        told["no control"] = [agent.call("list_files")]
        deployed.apply(**SETTINGS)
        told["no process limit"] = [agent.build("quick"), agent.call("list_files")]
        limit_pod_processes(512)
        eventually(lambda: "error" not in agent.call("list_files"))
        yield told


@pytest.fixture(scope="module")
def site(deployed, refusals_while_mending):
    return deployed


@pytest.fixture
def agent(site):
    with site.agent() as agent:
        yield agent


@pytest.fixture(autouse=True)
def _logs_for_a_failure(deployed):
    yield
    print(kubectl("logs", "deployment/fumehood", "--tail", "25", check=False).stdout)


def start_long_build(agent):
    """Returns the run's id, and its pod's name."""
    eventually(lambda: not process("sleep", "601"))
    run = agent.ok("trigger_build_preview", build="long", waitSeconds=0)["id"]
    eventually(lambda: process("sleep", "601"))
    found = sorted(sandboxes("builder").values(), key=lambda p: p["metadata"]["creationTimestamp"])
    return run, [p["metadata"]["name"] for p in found if "sleep 601" in json.dumps(p["spec"])][-1]


def evict(name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/fumehood/pods/{name}/eviction"
    done = kubectl("create", "--raw", path, "--filename", "-", input=eviction, check=False)
    assert done.exit_code == 0 or "NotFound" in done.stderr
    eventually(lambda: name not in sandboxes())


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("open network", "does not enforce NetworkPolicy"),
        ("no control", "control cannot reach"),
        ("no process limit", "does not limit a pod"),
    ],
)
def test_the_canary_refuses_until_the_cluster_is_mended(refusals_while_mending, agent, step, words):
    for result in refusals_while_mending[step]:
        assert words in refusal(result)
    assert agent.ok("list_files")["entries"]


class TestContract(every_tool.Contract):
    pass


def test_a_build_that_may_have_fewer_processes_than_a_pod_is_refused(agent):
    # The pod's pause process takes one of the 512.
    assert "511 processes, and the policy only 64" in refusal(agent.build("few"))
    assert agent.build("quick")["logTail"] == "ran\n"


@pytest.mark.parametrize(
    ("build", "status", "words"),
    [
        ("flood", "output_limit", "printed over"),
        ("full", "failed", "disk"),
        ("forks", "failed", ""),
    ],
)
def test_a_limit_ends_a_build(agent, build, status, words):
    result = agent.build(build)
    assert result["status"] == status
    assert words in result["reason"]


def test_kubernetes_expands_nothing_in_a_command_or_its_environment(agent):
    assert agent.build("words")["logTail"] == "$(WORD) $$\n$(WORD)\n"


def test_a_build_has_no_token_and_can_write_only_to_memory(agent):
    assert set(agent.build("mounts")["logTail"].split()) == {"/dev/mqueue", "/dev/shm", "/tmp"}


def test_pods_are_restricted_and_mount_only_the_allowed_paths(site, agent):
    agent.ok("list_files")
    for pod in sandboxes().values():
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["metadata"]["ownerReferences"][0]["uid"] == site.pod["metadata"]["uid"]
    spec = next(iter(sandboxes("reader").values()))["spec"]
    assert {(m["subPath"], m["readOnly"]) for m in spec["containers"][0]["volumeMounts"]} == {
        ("examples/blog/content/posts", True),
        ("examples/blog/public/images", True),
    }

    def admission():
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "copy"}, "spec": spec}
        return kubectl("create", "--dry-run=server", "--filename", "-", input=pod, check=False)

    assert admission().exit_code == 0
    del spec["securityContext"]["seccompProfile"]
    assert 'violates PodSecurity "restricted' in admission().stderr


def test_a_pod_with_a_field_that_the_cluster_lacks_is_refused(site):
    script = """
import asyncio
from fumehood_sandbox.kubernetes.client import Pods

async def create():
    await Pods("fumehood").create({"metadata": {"name": "new"}, "spec": {"newRestriction": True}})

asyncio.run(create())
"""
    done = kubectl("exec", "deployment/fumehood", "--", "python3", "-c", script, check=False)
    assert 'strict decoding error: unknown field "spec.newRestriction"' in done.stderr


def test_only_the_broker_has_a_token_and_it_reaches_only_pods(site):
    def has_token(container):
        test = ("test", "-e", "/var/run/secrets/kubernetes.io/serviceaccount/token")
        command = ("exec", "deployment/fumehood", "--container", container, "--", *test)
        return kubectl(*command, check=False).exit_code == 0

    def may(*action):
        account = "--as=system:serviceaccount:fumehood:fumehood-broker"
        return kubectl("auth", "can-i", account, *action, check=False).stdout.strip() == "yes"

    assert (has_token("broker"), has_token("server")) == (True, False)
    assert may("create", "pods")
    assert not may("create", "pods", "--namespace=default")
    assert not may("create", "pods", "--subresource=exec")
    assert not may("get", "secrets")
    assert not may("delete", "networkpolicies")


def test_what_the_loader_copies_is_read_at_once(agent, tmp_path):
    loader = yaml.safe_load((REPOSITORY / "deploy/kubernetes/loader.yaml").read_text())
    loader["spec"]["containers"][0]["image"] = "fumehood-service:kubernetes"
    kubectl("create", "--filename", "-", input=loader)
    try:
        kubectl("wait", "--for=condition=Ready", "pod/loader", f"--timeout={PATIENCE}s")
        (tmp_path / "new.md").write_text(post("New"))
        assert agent.error("read_file", path="content/posts/en/new.md") == "FILE_READ_FAILED"
        kubectl("cp", tmp_path / "new.md", "loader:examples/blog/content/posts/en/new.md")
    finally:
        kubectl("delete", "pod/loader", "--wait=false")
    assert agent.ok("read_file", path="content/posts/en/new.md")["content"] == post("New")


def test_an_image_that_cannot_be_had_is_named(agent):
    class EmptyRegistry(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    assert "cannot pull the image fumehood-absent" in refusal(agent.build("absent"))
    with ThreadingHTTPServer(REGISTRY, EmptyRegistry) as registry:
        threading.Thread(target=registry.serve_forever).start()
        try:
            assert "cannot pull the image 127.0.0.1" in refusal(agent.build("unpullable"))
        finally:
            registry.shutdown()


def test_a_pod_without_room_gives_a_clear_result(agent):
    assert "quota" in refusal(agent.build("huge"))
    kubectl("cordon", "node")
    try:
        assert "no node of the cluster had room" in refusal(agent.build("few"))
    finally:
        kubectl("uncordon", "node")


def test_an_evicted_build_is_interrupted_and_an_evicted_reader_is_replaced(agent):
    run, pod = start_long_build(agent)
    evict(pod)
    result = agent.call("get_build_result", id=run, waitSeconds=50)
    assert (result["error"], result["status"]) == ("BUILD_FAILED", "interrupted")
    assert "Build again" in result["message"]
    before = agent.ok("list_files")
    for reader in sandboxes("reader"):
        evict(reader)
    assert agent.ok("list_files") == before


def test_the_policys_runtime_names_a_runtime_class(site, agent):
    def set_policy(text):
        (site.root / "policy.toml").write_text(text)
        assert site.cli("policy", "approve", "--yes").exit_code == 0

    set_policy(POLICY + '[sandbox]\nruntime = "other"\n')
    try:
        assert "no RuntimeClass" in refusal(agent.call("list_files"))
        create("node.k8s.io/v1", "RuntimeClass", "other", handler="runc")
        eventually(lambda: "error" not in agent.call("list_files"))
        assert "other" in [p["spec"].get("runtimeClassName") for p in sandboxes("reader").values()]
    finally:
        set_policy(POLICY)


def broker_process():
    return process("foreground", "/run/fumehood/http.sock")


def test_a_broker_that_is_killed_and_restarted_leaves_no_pod(site, agent):
    agent.ok("list_files")
    run, _ = start_long_build(agent)
    before = set(sandboxes())
    assert len(before) >= 2
    broker_process().kill()
    eventually(lambda: not process("sleep", "601") and not before & set(sandboxes()))
    assert agent.call("get_build_result", id=run)["status"] == "interrupted"
    assert agent.build("quick")["status"] == "succeeded"


def test_a_broker_whose_pod_is_lost_leaves_no_pod(site, agent):
    start_long_build(agent)
    broker_process().suspend()  # The broker cannot clean up now, so the cluster has to.
    lost = site.pod["metadata"]["name"]
    kubectl("scale", "deployment/fumehood", "--replicas=0")
    kubectl("delete", "pod", lost, "--grace-period=1", "--ignore-not-found")
    eventually(lambda: not pods() and not process("sleep", "601"))


def test_a_deadline_costs_only_a_restart(site):
    site.apply(**SETTINGS, pod_seconds=60)

    def expired():
        over = [
            n for n, p in sandboxes().items() if p["status"].get("reason") == "DeadlineExceeded"
        ]
        return {name.split("-")[1] for name in over}

    with site.agent() as agent:
        agent.ok("list_files")
        eventually(lambda: expired() >= {"reader", "builder"})
        # The waiting builder was let go in time, so no build could begin just before the deadline.
        for pod in sandboxes("builder").values():
            states = {found["name"]: found["state"] for found in pod["status"]["containerStatuses"]}
            assert states["builder"]["terminated"]["exitCode"] != 137
        assert agent.ok("list_files")["entries"]
        assert agent.build("preview")["status"] == "succeeded"
