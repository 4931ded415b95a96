"""In which order, and how many at once, builds get their turn."""

import asyncio

import pytest

from fumehood.broker.tools.builds.queue import BuildQueue
from fumehood.core.policy.model import Build
from fumehood_sandbox.engine import Capacity

pytestmark = pytest.mark.anyio
CAPACITY = Capacity(cpus=4, memory_bytes=4 * 2**30)


class Builds:
    """Each is named by its caller's letter and a number, and runs until it is ended."""

    def __init__(self):
        self.queue, self.running, self._tasks = BuildQueue(), [], {}

    async def add(self, name, **limits):
        async def run():
            async with self.queue.turn(
                name[0], Build(image="a", command=["a"], **limits), CAPACITY
            ):
                self.running.append(name)
                await asyncio.Future()

        self._tasks[name] = asyncio.create_task(run())
        await asyncio.sleep(0)

    async def end(self, name):
        self._tasks[name].cancel()
        await asyncio.wait([self._tasks[name]])
        self.running = [other for other in self.running if other != name]


@pytest.mark.parametrize(
    ("limits", "at_once"),
    [
        ({"cpus": 2}, 2),
        ({"cpus": 1}, 3),
        ({"cpus": 1, "memory": "64MiB"}, 4),
        ({"memory": "9GiB"}, 1),
    ],
)
async def test_as_many_run_as_fit_and_one_always_does(limits, at_once):
    builds = Builds()
    for number in range(6):
        await builds.add(f"a{number}", **limits)
    assert builds.running == [f"a{number}" for number in range(at_once)]
    await builds.end("a0")
    assert builds.running == [f"a{number + 1}" for number in range(at_once)]


async def test_callers_take_turns():
    builds, order = Builds(), []
    for name in ("a1", "a2", "a3", "b1", "b2", "c1"):
        await builds.add(name, cpus=4)
    while builds.running:
        order += builds.running
        await builds.end(order[-1])
    assert order == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_a_large_build_is_not_overtaken_and_its_cancelling_lets_the_next_in():
    builds = Builds()
    for name, cpus in (("a1", 2), ("b1", 4), ("c1", 1)):
        await builds.add(name, cpus=cpus)
    assert builds.running == ["a1"]
    await builds.end("b1")
    assert builds.running == ["a1", "c1"]
