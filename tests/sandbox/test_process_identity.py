"""A process is told from a later one with its id, in the formats that version 0.1.0 wrote."""

import os
import subprocess

import psutil
import pytest

from fumehood.core.project import Project
from fumehood.launch.broker_files import record_broker, running_broker
from fumehood_sandbox.docker import leftovers
from fumehood_sandbox.kubernetes import engine as kubernetes
from harness import wait_until


def started(pid):
    return psutil.Process(pid).create_time() - psutil.boot_time()


@pytest.mark.parametrize(
    ("identities", "released"),
    [(leftovers._IDENTITY, "{}:{:.1f}"), (kubernetes._IDENTITY, "{}-{:.1f}")],
)
def test_a_label_names_its_process_only_while_that_runs(identities, released):
    assert identities.own() == released.format(os.getpid(), started(os.getpid()))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        label = released.format(child.pid, started(child.pid))
        assert identities.find(label).pid == child.pid
        assert not identities.find(released.format(child.pid, started(child.pid) - 1))
        child.kill()
        wait_until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_ZOMBIE)
        assert not identities.find(label)
    assert not identities.find(label)


def test_the_brokers_record_keeps_its_format(tmp_path):
    project = Project.of(tmp_path / "policy.toml")
    project.make_directory()
    record_broker(project)
    released = f"{os.getpid()} {started(os.getpid()):.2f}".ljust(64)
    assert project.broker_record.read_text() == released
    assert running_broker(project).pid == os.getpid()


@pytest.mark.parametrize("record", [b"spoilt", b"\xff\xfe 1.00", b"-1 0.00", b" "])
def test_a_spoilt_record_names_no_broker(tmp_path, record):
    project = Project.of(tmp_path / "policy.toml")
    project.make_directory()
    project.broker_record.write_bytes(record)
    assert running_broker(project) is None
