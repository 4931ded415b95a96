"""A broker in a container names mount sources as the engine sees them."""

from types import SimpleNamespace

import pytest
from docker.errors import NotFound

from fumehood_sandbox.docker.host_paths import HostPaths
from fumehood_sandbox.engine import SandboxError

OWN_ID = "5e" * 32
MOUNTS = [
    {"Destination": "/site", "Source": "/home/ada/my blog"},
    {"Destination": "/site/logs", "Source": "/var/log/nginx"},
    {"Destination": "/site/cache", "Source": "", "Type": "tmpfs"},
]


def host_paths(tmp_path, hostname_source):
    def inspect_container(container):
        if container != OWN_ID:
            raise NotFound(container)
        return {"Mounts": MOUNTS}

    table = tmp_path / "mountinfo"
    table.write_text(f"71 60 8:1 {hostname_source} /etc/hostname ro,relatime - ext4 /dev/sda1 rw\n")
    return HostPaths(SimpleNamespace(inspect_container=inspect_container), table)


@pytest.fixture
def paths(tmp_path):
    return host_paths(tmp_path, f"/var/lib/docker/containers/{OWN_ID}/hostname")


def test_the_innermost_mount_decides(paths):
    assert paths.translate("/site") == "/home/ada/my blog"
    assert paths.translate("/site/logs-old") == "/home/ada/my blog/logs-old"
    assert paths.translate("/site/logs/access.log") == "/var/log/nginx/access.log"


@pytest.mark.parametrize("path", ["/", "/etc", "/site-two", "/site/cache", "/site/cache/etc"])
def test_a_path_that_the_engine_cannot_see_is_refused(paths, path):
    with pytest.raises(SandboxError, match="not in a mount"):
        paths.translate(path)


@pytest.mark.parametrize("source", ["/hostname", f"/containers/{'0' * 64}/hostname"])
def test_outside_a_container_of_this_engine_paths_stay(tmp_path, source):
    assert host_paths(tmp_path, source).translate("/site/logs") == "/site/logs"
