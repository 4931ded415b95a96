"""What can be tested without a cluster. The rest is in tests/live/kubernetes."""

import subprocess
import sys
from dataclasses import replace

import pytest

from fumehood.core.engine_record import (
    choose_engine,
    connect_engine,
    record_engine,
    recorded_cluster,
)
from fumehood.core.project import Project
from fumehood_sandbox.engine import CannotEnforce
from fumehood_sandbox.kubernetes.engine import KubernetesEngine
from fumehood_sandbox.kubernetes.manifest import pod_spec
from fumehood_sandbox.spec import NOBODY, Bind, Cluster, ContainerSpec, Limits, SandboxSpec, Stored

CLUSTER = Cluster("fumehood/broker", "site", "/site", None, 16, 16, 60, 3600)
READER = ContainerSpec(
    "fumehood-guest:1", ("true",), NOBODY, Limits(2**27, 128, 1), binds=(Bind("/site/a", "/a"),)
)


def container(spec, cluster=CLUSTER):
    return pod_spec(SandboxSpec({"reader": spec}), cluster)["containers"][0]


def test_the_owners_commands_keep_the_chosen_cluster(tmp_path):
    project = Project.of(tmp_path / "policy.toml")
    choose_engine(project, CLUSTER)
    record_engine(project)
    assert isinstance(connect_engine(project), KubernetesEngine)
    choose_engine(project, None)
    assert recorded_cluster(project) is None


def test_an_install_without_the_extra_says_what_to_install(tmp_path):
    hidden = "import sys; sys.modules.update(kubernetes=None, aiohttp=None)"
    command = [sys.executable, "-c", f"{hidden}; from fumehood.owner.cli import main; main()"]
    command += ["broker", "run", "--kubernetes-pod", CLUSTER.pod]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "pip install '.[kubernetes]'" in done.stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"binds": (Bind("/site-other/a", "/a"),)}, "outside the site's volume"),
        ({"stored": (Stored("kept", "/keep/0"),)}, "dependencies from the image"),
        ({"network": "own"}, "dependencies from the image"),
    ],
)
def test_what_a_pod_cannot_be_given_is_refused(change, words):
    assert container(READER)["volumeMounts"][0]["subPath"] == "a"
    with pytest.raises(CannotEnforce, match=words):
        container(replace(READER, **change))


@pytest.mark.parametrize(
    ("image", "registry", "expected"),
    [
        ("fumehood-guest:1", None, ("fumehood-guest:1", "Never")),
        ("fumehood-guest:1", "own.example/a", ("own.example/a/fumehood-guest:1", "IfNotPresent")),
        ("node:22", "own.example/a", ("node:22", "IfNotPresent")),
    ],
)
def test_our_images_come_only_from_the_owners_registry(image, registry, expected):
    found = container(replace(READER, image=image), CLUSTER._replace(registry=registry))
    assert (found["image"], found["imagePullPolicy"]) == expected
