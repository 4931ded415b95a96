"""The shipped manifests, applied to the cluster of scripts/cluster."""

import hashlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import requests

import every_tool
from harness import REPOSITORY, http_session, wait_until

CLUSTER = Path(os.environ["CLUSTER"])
PATIENCE = 240


def kubectl(*arguments, input=None, check=True):
    command = ["kubectl", "--namespace", "fumehood", *arguments]
    done = subprocess.run(command, input=json.dumps(input), capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return SimpleNamespace(exit_code=done.returncode, stdout=done.stdout, stderr=done.stderr)


def api(path):
    """Much cheaper than kubectl, for what is asked again and again."""
    token = (CLUSTER / "tokens.csv").read_text().partition(",")[0]
    reply = requests.get(
        f"https://10.96.0.1{path}",
        headers={"Authorization": f"Bearer {token}"},
        verify=str(CLUSTER / "certificate.pem"),
        timeout=PATIENCE,
    )
    reply.raise_for_status()
    return reply.json()


def pods(selector=""):
    return api(f"/api/v1/namespaces/fumehood/pods?labelSelector={selector}")["items"]


def sandboxes(role=""):
    """Those that are being deleted count too."""
    found = {pod["metadata"]["name"]: pod for pod in pods("fumehood")}
    return {name: pod for name, pod in found.items() if name.startswith(f"fumehood-{role}")}


def process(*words):
    """This namespace holds only the cluster's processes."""
    for found in psutil.process_iter(["cmdline"]):
        if tuple((found.info["cmdline"] or ())[-len(words) :]) == words:
            return found
    return None


def eventually(condition):
    return wait_until(lambda: condition() or time.sleep(0.3), PATIENCE)


def limit_pod_processes(limit):
    subprocess.run(["set-pod-process-limit", str(limit)], check=True)
    command = ("get", "--raw", "/api/v1/nodes/node/proxy/configz")
    eventually(lambda: f'"podPidsLimit":{limit},' in kubectl(*command, check=False).stdout)


class Deployment:
    def __init__(self, policy):
        self.root = CLUSTER / "site"
        every_tool.fill(self.root)
        (self.root / "policy.toml").write_text(policy)
        self._sha256 = hashlib.sha256(policy.encode()).hexdigest()
        for name, mode in (("site", "ReadWriteMany"), ("state", "ReadWriteOnce")):
            (CLUSTER / name).mkdir(exist_ok=True)
            subprocess.run(["chown", "-hR", "65534:65534", CLUSTER / name], check=True)
            volume = {
                "accessModes": [mode],
                "capacity": {"storage": "5Gi"},
                "hostPath": {"path": str(CLUSTER / name)},
                "claimRef": {"namespace": "fumehood", "name": f"fumehood-{name}"},
            }
            create("v1", "PersistentVolume", name, spec=volume)
        shutil.copytree(REPOSITORY / "deploy/kubernetes", CLUSTER / "overlay/base")
        self._tokens = {}

    def apply(self, **settings):
        settings = {f"FUMEHOOD_KUBERNETES_{key.upper()}": value for key, value in settings.items()}
        settings["POLICY_SHA256"] = self._sha256
        literals = [f"{name}={value}" for name, value in settings.items()]
        # With no DNS here, the tests name the server by its address.
        by_address = [
            {"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "FUMEHOOD_ALLOWED_HOSTS", "value": "$(ADDRESS)"},
        ]
        patch = [{"op": "add", "path": "/spec/template/spec/containers/1/env", "value": by_address}]
        overlay = {
            "patches": [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
            "resources": ["base"],
            "images": [{"name": "fumehood-service", "newTag": "kubernetes"}],
            "configMapGenerator": [{"name": "fumehood", "behavior": "merge", "literals": literals}],
        }
        (CLUSTER / "overlay/kustomization.yaml").write_text(json.dumps(overlay))
        assert "Warning" not in kubectl("apply", "--kustomize", CLUSTER / "overlay").stderr
        kubectl("rollout", "status", "deployment/fumehood", f"--timeout={PATIENCE}s")

    @property
    def pod(self):
        (pod,) = pods("app.kubernetes.io/name=fumehood")
        return pod

    def cli(self, *arguments):
        return kubectl("exec", "deployment/fumehood", "--", "fumehood", *arguments, check=False)

    def agent(self, name="agent"):
        if name not in self._tokens:
            self._tokens[name] = self.cli("token", "add", name).stdout.strip()
        url = f"http://{self.pod['status']['podIP']}:8765/mcp"
        return http_session(url, self._tokens[name])


def create(version, kind, name, **fields):
    thing = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
    kubectl("create", "--filename", "-", input=thing)
