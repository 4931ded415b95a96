"""A process that was stopped does not blame the other side for the time that passed."""

import asyncio
import time

import pytest

from fumehood.contract.clock import deadline_in
from fumehood.contract.event_loop import AwakeLoop
from harness import BLOG_POLICY, NO_LIMITS, post, shell_build, wait_until

LIMIT = 5
POLICY = (
    BLOG_POLICY
    + NO_LIMITS
    + shell_build("brief", "echo begun; sleep 2", timeout=f"{LIMIT}s")
    + shell_build("endless", "echo begun; sleep 600", timeout=f"{LIMIT}s")
)


@pytest.mark.parametrize(("build", "status"), [("brief", "succeeded"), ("endless", "timed_out")])
def test_a_stopped_broker_judges_a_build_by_the_build(make_site, build, status):
    site = make_site(POLICY, {"content/posts/en/a.md": post()})
    run = site.ok("trigger_build_preview", build=build, waitSeconds=0)["id"]
    wait_until(lambda: site.call("get_build_result", id=run, waitSeconds=0)["logTail"])
    broker = site.broker
    broker.suspend()
    time.sleep(LIMIT + 2)
    broker.resume()
    assert site.call("get_build_result", id=run)["status"] == status


@pytest.fixture
def skip_an_hour(monkeypatch):
    """Moves the system's clocks on, as a stall does, or as work does."""
    skipped = {"monotonic": 0, "process_time": 0}
    for name in skipped:
        real = getattr(time, name)
        monkeypatch.setattr(time, name, lambda name=name, real=real: real() + skipped[name])
    return lambda *clocks: skipped.update(dict.fromkeys(clocks, 3600))


@pytest.mark.parametrize(
    ("loop", "clocks", "expires"),
    [
        (AwakeLoop, ["monotonic"], False),
        (AwakeLoop, ["monotonic", "process_time"], True),
        (asyncio.SelectorEventLoop, ["monotonic"], True),
    ],
    ids=["stalled", "busy", "the control"],
)
def test_a_timeout_counts_work_but_no_stall(skip_an_hour, loop, clocks, expires):
    async def has_expired():
        try:
            async with asyncio.timeout(600):
                skip_an_hour(*clocks)
                await asyncio.sleep(0.01)
        except TimeoutError:
            return True
        return False

    with asyncio.Runner(loop_factory=loop) as runner:
        assert runner.run(has_expired()) == expires


def test_a_long_wait_is_no_stall():
    with asyncio.Runner(loop_factory=AwakeLoop) as runner:
        selector = runner.get_loop()._selector
        assert selector.select(3600) == []


def test_a_launchers_deadline_counts_no_stall(skip_an_hour):
    is_late = deadline_in(600)
    skip_an_hour("monotonic")
    assert not is_late()
    wait_until(deadline_in(0.1))
