"""The warm pool and the background work behind it, with plain values for sandboxes."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from fumehood_sandbox.background import open_background
from fumehood_sandbox.engine import SandboxError
from fumehood_sandbox.pool import WarmPool

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def pool_of(size, disposed):
    async def dispose(thing):
        disposed.append(thing)

    async with open_background() as background:
        yield WarmPool(size, dispose, background), background


def making(thing, gate=None):
    async def make():
        await (gate.wait() if gate else asyncio.sleep(0))
        if isinstance(thing, Exception):
            raise thing
        return thing

    return make


async def test_each_is_made_once_and_taken_once():
    async with pool_of(2, disposed := []) as (pool, _):
        pool.warm("a", making("first"))
        pool.warm("a", making("second"))
        assert [await pool.take(key) for key in "aab"] == ["first", None, None]
    assert disposed == []


async def test_only_the_keys_that_were_warmed_last_are_kept():
    async with pool_of(2, disposed := []) as (pool, background):
        for key in "abac":
            pool.warm(key, making(key))
            await background.idle.wait()
        assert disposed == ["b"]
        pool.clear()
    assert sorted(disposed) == ["a", "b", "c"]


async def test_one_that_failed_to_start_is_none_and_harms_no_other():
    async with pool_of(3, []) as (pool, _):
        for key, thing in (("a", SandboxError()), ("b", ValueError()), ("c", "sound")):
            pool.warm(key, making(thing))
        assert [await pool.take(key) for key in "abc"] == [None, None, "sound"]


@pytest.mark.timeout(20)
async def test_a_taker_that_is_cancelled_leaves_nothing_starting():
    async with pool_of(1, disposed := []) as (pool, background):
        pool.warm("a", making("never", asyncio.Event()))
        taker = asyncio.create_task(pool.take("a"))
        await asyncio.sleep(0.01)
        taker.cancel()
        await background.idle.wait()
    assert taker.cancelled() and disposed == []


async def test_an_error_waits_for_the_background_and_comes_unwrapped():
    with pytest.raises(KeyError):
        async with open_background() as background:
            work = background.start(asyncio.sleep(0.01, "done"))
            raise KeyError
    assert work.return_value == "done"
