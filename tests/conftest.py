import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("every_tool", "harness")

from harness import Site  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # The Docker SDK leaves sockets to the garbage collector, which blames whichever test it is in.
    config.addinivalue_line("filterwarnings", "ignore:unclosed <socket:ResourceWarning")


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    os.environ["FUMEHOOD_STATE_DIR"] = str(tmp_path_factory.mktemp("state"))


def _site_maker(tmp_path_factory):
    with ExitStack() as sites:

        def make(policy=None, files=None, approve=True, root=None):
            site = Site(root or tmp_path_factory.mktemp("site"), policy, files, approve)
            return sites.enter_context(closing(site))

        yield make


@pytest.fixture
def make_site(tmp_path_factory):
    yield from _site_maker(tmp_path_factory)


@pytest.fixture(scope="module")
def make_shared_site(tmp_path_factory):
    """A broker and its containers take a second to start, so tests share one where they can."""
    yield from _site_maker(tmp_path_factory)


@pytest.fixture
def anyio_backend():
    return "asyncio"
