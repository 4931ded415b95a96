import os
import subprocess
import textwrap

import pytest

from fumehood.core import approval
from harness import Site


@pytest.fixture
def site(tmp_path):
    """A site for which no broker is started."""
    return Site(tmp_path / "site")


@pytest.fixture
def load(site):
    return lambda text: approval.load(site.project, textwrap.dedent(text).encode())


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


@pytest.fixture
def git(site):
    def run(*arguments, **options):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *identity, *arguments]
        done = subprocess.run(
            command, cwd=site.root, env=environment, capture_output=True, **options
        )
        assert done.returncode in (0, 1), done.stderr
        return done.stdout

    run("init", "--quiet")
    return run
