"""When a long-lived guest is kept, and when it is replaced. The guests are real containers."""

from contextlib import asynccontextmanager

import pytest

from fumehood.core import approval
from fumehood.core.containers.guests import open_containers
from fumehood.core.containers.resident import ResidentGuest
from fumehood.core.engine_record import record_engine
from fumehood_common.messages.reader import StartReader
from fumehood_common.refusal import ErrorCode, Refusal
from fumehood_sandbox.guest import GuestFault, GuestSilent
from fumehood_sandbox.spec import MIB

pytestmark = pytest.mark.anyio
READ = '[files]\nread = ["a"]\n'


@pytest.fixture
def site(make_site):
    return make_site(READ, {"a/file": "", "b/file": ""})


@asynccontextmanager
async def resident_of(site):
    """Gives a function that does some work, and returns the guests that the work was given."""
    async with open_containers(site.project) as containers:
        resident = ResidentGuest(containers, "reader", 256 * MIB)

        async def use(*failures):
            guests, failures = [], list(failures)

            async def work(guest):
                guests.append(guest)
                if failures:
                    raise failures.pop(0)

            grants = approval.load(site.project)
            start = StartReader(view=grants.reads.settings, locales={}, draft_flag={})
            await resident.use(grants, grants.reads, start, work)
            return guests

        try:
            yield use
        finally:
            await resident.close()
    assert not site.leftovers()


async def test_a_guest_is_kept_until_what_it_should_see_or_its_engine_changes(site):
    async with resident_of(site) as use:
        first = await use()
        with pytest.raises(Refusal):
            await use(Refusal(ErrorCode.NOT_FOUND, "An expected failure."))
        assert await use() == first
        site.set_policy(READ.replace('"a"', '"b"'))
        second = await use()
        record_engine(site.project)
        assert len({*first, *second, *await use()}) == 3


async def test_work_that_meets_a_faulty_guest_is_done_once_more_by_a_new_one(site):
    async with resident_of(site) as use:
        (first,) = await use()
        old, new = await use(GuestFault())
        assert old is first and new is not first
        with pytest.raises(GuestFault):
            await use(GuestFault(), GuestFault())


async def test_work_that_got_no_answer_is_not_repeated_and_a_dead_guest_gets_none(site):
    async with resident_of(site) as use:
        first = await use()
        with pytest.raises(GuestSilent):
            await use(GuestSilent())
        (second,) = await use()
        second.container.hang_up()
        (third,) = await use()
        assert len({*first, second, third}) == 3
