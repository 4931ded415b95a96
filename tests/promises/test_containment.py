"""What a build can and cannot do, seen from inside, with one misbehaving build for each limit."""

import io
import json
import secrets
import socket
import subprocess
from functools import cache

import pytest

from fumehood.core.bundle import image_tag
from harness import NO_LIMITS, RUNTIME, SECRET, engine, shell_build, wait_until

MIB = 2**20
LOOK_AROUND = """
import json, os, socket, sys

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def first(*files):
    return next((open(file).read().split() for file in files if os.path.exists(file)), None)

places = ("/", "/etc", "/keep/0", "/var/tmp", "/tmp")
cgroup, disk = "/sys/fs/cgroup/", os.statvfs(".")
status = dict(line.rstrip("\\n").partition(":\\t")[::2] for line in open("/proc/self/status"))
print(json.dumps({
    "uid": os.getuid(),
    "capabilities": int(status["CapEff"], 16) | int(status["CapBnd"], 16),
    "noNewPrivileges": status.get("NoNewPrivs"),
    "connects": works(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])), 5).close()),
    "localhost": works(lambda: socket.gethostbyname("localhost")),
    "interfaces": [name for _, name in socket.if_nameindex()],
    "writable": [place for place in places if works(lambda: open(place + "/x", "w"))],
    "env": sorted(os.environ.items()),
    "mounts": [line.split()[3:5] for line in open("/proc/self/mountinfo") if "/site" in line],
    "memory": first(cgroup + "memory.max", cgroup + "memory/memory.limit_in_bytes"),
    "swap": first(cgroup + "memory.swap.max", cgroup + "memory/memory.memsw.limit_in_bytes"),
    "processes": first(cgroup + "pids.max", cgroup + "pids/pids.max"),
    "cpu": first(cgroup + "cpu.max", cgroup + "cpu/cpu.cfs_quota_us"),
    "disk": disk.f_bavail * disk.f_frsize,
}))
"""
EAT = "python3 -c 'x = b\"x\" * 200 * 2**20'"
FORK = "for n in $(seq 110); do sleep 2 & done; wait"
FILL = "head -c 20000000 /dev/zero > big"
TINY_FILES = """
    trap 'echo $n $(stat -f -c "%a %S" .)' EXIT
    mkdir out; cd out; for n in $(seq 1000000); do : > $n; done
"""
ODD_OUTPUT = """
    mkdir -p out/real; echo fine > out/real/page.txt; mkfifo out/pipe
    ln -s /site/in/.env out/secret.txt; ln -s /site/in out/directory; ln -s real/page.txt out/inner
"""
SWAP_OUTPUT = """
    mkdir out; for n in $(seq 200); do mkdir out/$n; echo fine > out/$n/.env; done
    while :; do
      for n in $(seq 200); do mv out/$n kept; ln -s /site/in out/$n; rm out/$n; mv kept out/$n; done
    done &
"""
ROOT_SWAP = "cd /tmp; mv site old; ln -s /site site; ln -s /site/in old/in2"
# Each row: the script, its limits, the status that it must end with, and a word of the reason.
MISBEHAVING = {
    "spin": ("while :; do :; done", {"timeout": "0.5s"}, "timed_out", "timeout"),
    "sleep": ("trap '' TERM; sleep 600", {"timeout": "0.5s"}, "timed_out", "timeout"),
    "eat": (EAT, {"memory": "128MiB"}, "out_of_memory", "128MiB"),
    "fork": (FORK, {"processes": 96}, "failed", "96 processes"),
    "fill": (FILL, {"disk": "8MiB"}, "failed", "disk"),
    "fill-quietly": (FILL + "; true", {"disk": "8MiB"}, "failed", "disk"),
    "flood": ("yes", {}, "output_limit", "16MiB"),
    "sparse": ("mkdir out; truncate -s 9G out/hole", {"output": "out"}, "output_limit", "output"),
    "deep": ("mkdir -p out/$(seq -s / 70)", {"output": "out"}, "output_limit", "deep"),
}
CONTROLS = {"eat": EAT, "fork": FORK.replace("sleep 2", "sleep 0.2"), "fill": FILL}


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture(scope="module")
def site(make_shared_site, listener):
    policy = NO_LIMITS + '[files]\nread = ["in"]\n'
    for name, (script, limits, _, _) in MISBEHAVING.items():
        policy += shell_build(name, script, **limits)
    for name, script in CONTROLS.items():
        policy += shell_build(f"{name}-control", script, processes=2048)
    for name, script in (("odd", ODD_OUTPUT), ("swap", SWAP_OUTPUT)):
        policy += shell_build(name, script, inputs=["in"], output="out")
    policy += shell_build("root-swap", ROOT_SWAP, inputs=["in"], output="in2")
    policy += shell_build("tiny-files", TINY_FILES, output="out", disk="32MiB")
    policy += shell_build("preview", "true")
    limits = {"memory": "256MiB", "processes": 200, "cpus": 0.5, "disk": "64MiB"}
    policy += shell_build("look", f"python3 in/look.py {listener}", inputs=["in"], **limits)
    policy += 'env = { CHOSEN = "by the policy" }\n'
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPLOY_TOKEN", SECRET)
        patch.setenv("https_proxy", f"http://user:{SECRET}@proxy.invalid")
        site = make_shared_site(policy, {"in/look.py": LOOK_AROUND, "in/.env": SECRET})
        site.ok("list_files")
    return site


@pytest.fixture(scope="module")
def run_once(site):
    """A build's result. Each build runs only once, for the first test that asks for it."""
    return cache(site.build)


@pytest.fixture(scope="module")
def inside(run_once):
    return json.loads(run_once("look")["logTail"])


@pytest.fixture(scope="module")
def unguarded(site, listener):
    """The control: the same program, in a container with the engine's defaults and our network."""
    with engine() as client:
        image = site.containers("reader")[0]["ImageID"]
        config = client.create_host_config(network_mode="host")
        command = ["python3", "-c", LOOK_AROUND, str(listener)]
        container = client.create_container(
            image, command, host_config=config, environment={"T": SECRET}
        )
        try:
            client.start(container)
            client.wait(container)
            return json.loads(client.logs(container, stderr=False))
        finally:
            client.remove_container(container, force=True)


def test_a_build_is_not_root_and_has_no_capabilities(inside, unguarded):
    assert inside["uid"] != 0
    assert inside["capabilities"] == 0
    assert RUNTIME or inside["noNewPrivileges"] == "1"
    assert (unguarded["uid"], unguarded["capabilities"] > 0) == (0, True)


def test_a_build_has_no_network(inside, unguarded):
    assert (inside["connects"], inside["interfaces"]) == (False, ["lo"])
    assert inside["localhost"]
    assert unguarded["connects"]


def test_a_build_has_none_of_the_hosts_environment(inside, unguarded):
    assert ["CHOSEN", "by the policy"] in inside["env"]
    assert SECRET not in json.dumps(inside["env"])
    assert SECRET in json.dumps(unguarded["env"])


def test_a_build_mounts_nothing_of_the_site_and_writes_only_its_scratch(inside, unguarded):
    assert inside["mounts"] == []
    assert inside["writable"] == ["/tmp"]
    assert "/etc" in unguarded["writable"]


def test_the_limits_read_back_from_inside(inside):
    assert 64 * MIB <= inside["disk"] <= 68 * MIB
    if not RUNTIME:  # gVisor shows no cgroup files; the misbehaving builds cover it.
        assert inside["memory"] == [str(256 * MIB)]
        assert inside["swap"] in (["0"], [str(256 * MIB)])
        assert inside["processes"] == ["200"]
        assert inside["cpu"][0] == "50000"


def test_the_reader_mounts_only_the_allowed_paths_and_cannot_write_them(site):
    (reader,) = site.containers("reader")
    with engine() as client:
        mounts = client.inspect_container(reader["Id"])["Mounts"]
        attempt = client.exec_create(
            reader["Id"], ["sh", "-c", "exec 2>&1; echo /site/*; touch /site/in/probe"]
        )
        said = client.exec_start(attempt).decode()
    assert [(mount["Source"], mount["RW"]) for mount in mounts] == [(str(site.root / "in"), False)]
    assert "/site/in" in said.splitlines()
    assert not (site.root / "in/probe").exists()
    subprocess.run(["touch", site.root / "in/probe"], check=True)  # Its user could, elsewhere.


@pytest.mark.parametrize("name", MISBEHAVING)
def test_a_misbehaving_build_ends_with_its_status(run_once, name):
    _, _, status, reason = MISBEHAVING[name]
    run = run_once(name)
    assert (run["error"], run["status"]) == ("BUILD_FAILED", status)
    assert reason in run["reason"]
    assert len(json.dumps(run)) < 20_000


@pytest.mark.parametrize("name", CONTROLS)
def test_the_same_build_passes_under_a_wider_limit(site, name):
    assert site.build(f"{name}-control")["status"] == "succeeded"


def test_a_million_tiny_files_fill_the_disk(run_once):
    run = run_once("tiny-files")
    assert run["status"] == "failed"
    assert "too many files" in run["reason"]
    # Any full disk gets that reason. Here the files ran out, one for each 2 KiB, and not the bytes.
    *_, complaint, figures = run["logTail"].splitlines()
    files, free_blocks, block_bytes = map(int, figures.split())
    assert "No space left on device" in complaint
    assert 16_000 < files < 20_000
    assert free_blocks * block_bytes > 31 * MIB


def test_only_regular_files_are_collected(site, run_once):
    run = run_once("odd")
    assert (run["status"], run["fileCount"]) == ("succeeded", 1)
    assert [e["path"] for e in site.ok("read_preview", id=run["id"], path="")["entries"]] == [
        "real"
    ]
    assert run_once("root-swap")["fileCount"] == 0


def test_links_swapped_in_during_collection_are_not_followed(site, run_once):
    run = run_once("swap")
    found = {
        site.call("read_preview", id=run["id"], path=f"{n}/.env").get("content")
        for n in range(1, 201)
    }
    assert found - {None} == {"fine\n"}


@pytest.mark.timeout(600)  # Alone, it runs every build above.
def test_after_all_that_the_next_build_is_unharmed_and_no_secret_was_kept(site, run_once):
    for name in (*MISBEHAVING, "tiny-files"):
        assert run_once(name)["error"] == "BUILD_FAILED"
    for name in ("look", "odd", "root-swap", "swap"):  # These go looking for the secret.
        assert run_once(name)["status"] in ("succeeded", "failed")
    assert site.build("preview")["status"] == "succeeded"
    assert json.loads(site.build("look")["logTail"])["disk"] >= 64 * MIB
    wait_until(lambda: len(site.containers()) <= 5)
    site.close()
    assert site.leftovers() == []

    def files_with(text):
        files = (file for file in site.project.directory.rglob("*") if not file.is_dir())
        return [file for file in files if text.encode() in file.read_bytes()]

    assert files_with(SECRET) == []
    # The control: the same search finds what those builds printed, and what they left as output.
    assert files_with("by the policy")
    assert files_with("fine\n")


def test_an_images_own_entry_point_user_and_volume_do_not_apply(make_site):
    lines = f'FROM {image_tag("fumehood-guest")}\nUSER 0\nVOLUME /keep/0\nENTRYPOINT ["false"]\n'
    image = f"fumehood-test-image:{secrets.token_hex(4)}"
    with engine() as client:
        list(client.build(fileobj=io.BytesIO(lines.encode()), tag=image, rm=True))
        site = make_site(shell_build("preview", "id -u; touch /keep/0/x", image=image))
        try:
            uid, complaint = site.build()["logTail"].splitlines()
        finally:
            site.close()
            client.remove_image(image)
    assert uid != "0"
    assert "/keep/0/x" in complaint
