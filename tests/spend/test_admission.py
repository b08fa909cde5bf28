"""The admission rule on the enforcer alone: real sessions and a real journal, with no agent."""

import asyncio
import random
from contextlib import AsyncExitStack, suppress
from decimal import Decimal
from uuid import uuid4

import pytest

from sentinel_tui.agents.prompt_bound import PromptBound
from sentinel_tui.agents.protocol import BudgetReached
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.spend import enforcer
from sentinel_tui.spend.limits import TOKENS
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import replies

PRICE = (Decimal(3), Decimal(15))
WANTED = 128_000


def cost(usage):
    return (usage.input * PRICE[0] + usage.output * PRICE[1]) / 10**6


@pytest.fixture
async def open_session(workspace, monkeypatch):
    monkeypatch.setattr(enforcer, "POLL_SECONDS", 0.002)
    async with AsyncExitStack() as stack:

        def opened(**limits):
            session = Session(workspace, Options(price=PRICE, **limits), script=replies(), attended=False)
            stack.push_async_callback(session.close)
            return session

        yield opened


async def metered(session):
    await session.budget_enforcer.within_budget()
    return session.meter().usage


@pytest.mark.parametrize("seed", range(9))
async def test_the_bound_holds_for_any_number_of_agents_on_one_daily_budget(open_session, seed):
    rng, billed = random.Random(seed), []
    budget, capped_share = Decimal(rng.randint(2, 5)), (1, 0, 0.5)[seed % 3]

    async def work(host, principal):
        can_cap = rng.random() < capped_share
        with suppress(BudgetReached):
            while True:
                request, prompt = uuid4().hex, rng.randint(1_000, 20_000)
                cap = await host.reserve(request, "any", 3 * prompt, WANTED, principal=principal, can_cap=can_cap)
                await asyncio.sleep(rng.random() / 200)
                usage = Usage(input=prompt, output=min(cap, rng.choice([300, 3_000, 9_000, 20_000, WANTED])))
                if rng.random() < 0.1:
                    host.dropped(request, Usage(input=prompt), written_bytes=3 * usage.output)
                else:
                    host.used(request, principal, "any", usage)
                billed.append(usage)

    hosts = [open_session(daily_budget=budget).host for _ in range(rng.randint(1, 3))]
    await asyncio.gather(*(work(rng.choice(hosts), f"sub-{number}") for number in range(rng.choice([2, 10, 50]))))
    # With replies that cannot be capped, a run may end up to one reply early or late.
    margin = 0
    if capped_share < 1:
        margin = max(cost(Usage(output=usage.output)) for usage in billed)
    assert budget * Decimal("0.8") - margin <= sum(map(cost, billed)) <= budget + margin


@pytest.mark.parametrize("can_cap", [True, False])
async def test_requests_fly_side_by_side_while_the_limit_is_far(open_session, can_cap):
    host = open_session(budget=Decimal(100)).host
    async with asyncio.timeout(20):
        caps = [await host.reserve(f"{n}", "any", 9_000, WANTED, principal=f"{n}", can_cap=can_cap) for n in range(40)]
    assert caps == [WANTED] * 40


async def test_a_long_wait_behind_an_uncapped_request_is_no_pass(open_session, monkeypatch):
    monkeypatch.setattr(enforcer, "TIMEOUT_SECONDS", 0)
    host = open_session(budget=Decimal(1)).host
    assert await host.reserve("first", "any", 1_000, WANTED, can_cap=False) == WANTED
    second = asyncio.create_task(host.reserve("second", "any", 1_000, WANTED, principal="sub", can_cap=False))
    await asyncio.wait([second], timeout=0.05)
    assert not second.done()
    host.used("first", "main", "any", Usage(input=900, output=100))
    assert await second == WANTED
    monkeypatch.setattr(enforcer, "STALL_SECONDS", 0.02)
    with pytest.raises(BudgetReached):
        await host.reserve("third", "any", 1_000, WANTED, can_cap=False)


async def test_an_uncapped_request_stays_back_if_a_reply_as_long_as_the_last_would_pass_the_limit(open_session):
    host = open_session(token_limit=30_000).host
    await host.reserve("first", "any", 1_000, WANTED, can_cap=False)
    host.used("first", "main", "any", Usage(input=1_000, output=20_000))
    with pytest.raises(BudgetReached):
        await host.reserve("second", "any", 1_000, WANTED, can_cap=False)


async def test_a_tool_call_is_answered_while_a_request_waits_for_the_one_that_made_it(open_session):
    session = open_session(budget=Decimal(1))
    await session.host.reserve("parent", "any", 1_000, WANTED, can_cap=False)
    child = asyncio.create_task(session.host.reserve("child", "any", 1_000, WANTED, principal="sub"))
    session.host.used("other", "main", "any", Usage(output=100_000))
    async with asyncio.timeout(20):
        assert not await session.budget_enforcer.within_budget()
        with pytest.raises(BudgetReached):
            await child


async def test_a_prompt_counted_above_its_bound_raises_later_bounds(open_session):
    host = open_session(budget=Decimal("0.5")).host
    await host.reserve("first", "any", 1_000, 1_000)
    host.used("first", "main", "any", Usage(input=100_000))
    with pytest.raises(BudgetReached):
        await host.reserve("second", "any", 1_000, 1_000)


def test_a_prompt_is_bounded_by_its_last_count_and_the_bytes_since():
    bound = PromptBound()
    assert 80_000 < bound.of_request(80_000) < 82_000
    bound.counted(Usage(input=5_000, cache_read=15_000, output=3_000))
    assert 24_000 < bound.of_request(81_000) < 25_000
    assert 70_000 < bound.of_request(70_000) < 72_000


async def test_near_a_limit_the_preflight_is_reserved_before_the_first_request(drive):
    async with drive("Done.", price=PRICE, budget=Decimal("0.2")) as driver:
        reserve, order = driver.session.budget_enforcer.reserve, []

        async def noting(*arguments, principal, **others):
            if principal == "preflight":
                await asyncio.sleep(0.1)
            order.append(principal)
            return await reserve(*arguments, principal=principal, **others)

        driver.session.budget_enforcer.reserve = noting
        await driver.turn("go")
    assert order == ["preflight", "main"]


async def test_what_an_ended_agent_left_in_flight_is_charged_and_released(drive):
    async with drive(price=PRICE, budget=Decimal(1)) as driver:
        session = driver.session
        await session.host.reserve("left", "any", 5_000, WANTED, can_cap=False)
        await session.lifecycle.drop()
        assert (await metered(session)).input > 0
        assert session.budget_enforcer.balance.taken(TOKENS) >= 5_000
        assert session.journal.spend.reservations() == []
