"""The broker's files are removed or replaced while it runs."""

import json
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest

from fumehood.core.project import Project
from fumehood.core.state.database import StateReplaced, open_database
from harness import BLOG_POLICY, FUMEHOOD, NO_LIMITS, engine, post, shell_build, wait_until

FILES = {"content/posts/en/a.md": post()}
POLICY = BLOG_POLICY + NO_LIMITS + shell_build("slow", "echo begun; sleep 600")


@pytest.fixture(scope="module")
def site(make_shared_site):
    return make_shared_site(POLICY, FILES)


@pytest.fixture(scope="module")
def agent(site):
    with site.mcp() as agent:
        yield agent


@contextmanager
def stopped(process):
    process.suspend()
    try:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def has_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def remove_directory(project):
    shutil.rmtree(project.directory)


def remove_state_file(project):
    project.database.unlink()


def remove_write_ahead_log(project):
    project.database.with_name("state.sqlite-wal").unlink()


def put_copy_in_place(project):
    copy = project.directory / "copy"
    with closing(sqlite3.connect(project.database)) as database:
        database.execute("VACUUM INTO ?", (str(copy),))
    copy.replace(project.database)


@pytest.mark.parametrize("change", [remove_directory, remove_state_file, put_copy_in_place])
def test_the_next_save_goes_to_a_broker_whose_state_the_owner_sees(site, agent, change):
    slug = change.__name__.replace("_", "-")
    agent.ok("list_files")
    old = site.broker
    change(site.project)
    site.set_policy(POLICY)
    assert agent.save(slug)["revision"] == 1
    assert slug in site.cli("drafts", "list").stdout
    assert site.audit()[-1]["arguments"]["slug"] == slug
    assert site.cli("audit", "verify").exit_code == 0
    assert site.broker not in (old, None)


def test_a_broker_that_leaves_late_takes_nothing_of_the_next_one(site, agent):
    agent.ok("list_files")
    old, old_containers = site.broker, set(site.leftovers())
    with stopped(old):
        remove_directory(site.project)
        site.set_policy(POLICY)
        site.ok("list_files")
        run = running_slow_build(site)
        # A socket that was removed and put back can get the same inode, but not the same time.
        new, made_at = site.broker, site.project.socket.stat().st_mtime_ns
    agent.ok("list_files")
    wait_until(lambda: has_gone(old))
    assert (site.broker, site.project.socket.stat().st_mtime_ns) == (new, made_at)
    assert not old_containers & set(site.leftovers())
    assert site.ok("get_build_result", id=run, waitSeconds=0)["status"] == "running"
    site.ok("cancel_build", id=run)


def test_a_save_under_way_when_the_state_goes_is_not_acknowledged(make_site):
    site = make_site(BLOG_POLICY + NO_LIMITS, FILES)
    site.ok("list_files")
    old, (reader,) = site.broker, site.containers("reader")
    with engine() as client, ThreadPoolExecutor() as threads:
        client.pause(reader["Id"])
        saving = threads.submit(site.save, "late")
        wait_until(site.has_call_under_way)
        with stopped(old):
            remove_directory(site.project)
            site.set_policy(BLOG_POLICY + NO_LIMITS)
            client.unpause(reader["Id"])
        assert "removed or replaced" in saving.result()["message"]
    assert site.save("late")["revision"] == 1
    wait_until(lambda: has_gone(old))


def test_a_broker_in_the_foreground_says_why_it_stops(make_site):
    site = make_site("")
    command = [FUMEHOOD, "broker", "run", "--policy", site.project.policy_file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as broker:
        assert "serving" in broker.stderr.readline()
        remove_write_ahead_log(site.project)
        assert "Start the broker again" in broker.stderr.read()
    assert broker.returncode == 1


@pytest.mark.parametrize(
    "change", [remove_directory, remove_state_file, remove_write_ahead_log, put_copy_in_place]
)
def test_a_durable_commit_into_a_file_that_has_gone_fails(tmp_path, change):
    project = Project.of(tmp_path / "policy.toml")
    with closing(open_database(project)) as database:
        with database.transaction(durable=True):  # The control.
            database.execute("INSERT INTO tokens VALUES ('kept', 'a', 0)")
        with pytest.raises(StateReplaced), database.transaction(durable=True):
            database.execute("INSERT INTO tokens VALUES ('late', 'b', 0)")
            change(project)
        with pytest.raises(sqlite3.OperationalError):
            database.execute("DELETE FROM tokens")


def test_a_new_state_file_shares_nothing_with_a_removed_one_that_is_still_open(tmp_path):
    project = Project.of(tmp_path / "policy.toml")
    with closing(open_database(project)) as old:
        old.execute("INSERT INTO tokens VALUES ('old', 'a', 0)")
        remove_state_file(project)
        project.policy_file.touch()
        token = [FUMEHOOD, "token"]
        subprocess.run([*token, "add", "new"], cwd=tmp_path, check=True, capture_output=True)
        assert not old.is_in_place()
    with closing(open_database(project)) as new:
        assert new.execute("SELECT name FROM tokens").fetchall() == [("new",)]


def running_slow_build(site):
    run = site.ok("trigger_build_preview", build="slow", waitSeconds=0)["id"]
    wait_until(lambda: site.ok("get_build_result", id=run, waitSeconds=0)["logTail"])
    return run


def from_deleted_directory(tmp_path, *arguments, input=""):
    script = 'mkdir gone && cd gone && rmdir ../gone && exec "$@"'
    command = ["sh", "-c", script, "sh", FUMEHOOD, *arguments]
    return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True)


class TestAHealthyBrokerStays:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(site):
        return running_slow_build(site)

    @pytest.fixture(autouse=True)
    def _with_its_build(self, site, run):
        broker = site.broker
        yield
        assert site.ok("get_build_result", id=run, waitSeconds=0)["status"] == "running"
        assert site.broker == broker

    @pytest.mark.parametrize("patterns", ["*.sock", "broker.json", "*.sock *.lock broker.json"])
    def test_when_its_files_are_removed(self, site, patterns):
        broker = site.broker
        for pattern in patterns.split():
            for file in site.project.directory.glob(pattern):
                file.unlink()
        assert json.loads(site.cli("broker", "status", "--json").stdout)["pid"] == broker.pid
        assert site.cli("call", "list_files").exit_code == 0
        assert site.project.http_socket.is_socket()

    def test_when_a_second_one_is_run(self, site):
        site.project.broker_record.write_text("spoilt".ljust(64))
        command = [FUMEHOOD, "broker", "run", "--policy", site.project.policy_file]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
        site.project.broker_record.unlink()
        assert "running already" in refused.stderr

    @pytest.mark.parametrize("command", ["call list_files", "broker status", "drafts list"])
    def test_when_a_command_runs_in_a_deleted_directory(self, site, tmp_path, command):
        policy = ("--policy", site.project.policy_file)
        done = from_deleted_directory(tmp_path, *command.split(), *policy)
        assert done.returncode == 0, done.stderr


def test_a_relative_policy_in_a_deleted_directory_is_explained(tmp_path):
    done = from_deleted_directory(tmp_path, "call", "list_files")
    assert (done.returncode, "working directory has been deleted" in done.stderr) == (1, True)
