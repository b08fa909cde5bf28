"""A dropped request: the meter shows what it likely cost, and the limits count the most that it may have."""

from contextlib import AsyncExitStack
from decimal import Decimal

import pytest

from sentinel_tui.agents.protocol import BudgetReached
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.spend import open_requests
from sentinel_tui.spend.limits import DAILY_DOLLARS, DOLLARS, TOKENS
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.spend_report import read_report
from tests.support.model_server import replies

PRICE = (Decimal(10), Decimal(50), Decimal(1))
WANTED = 20_000


@pytest.fixture
async def open_session(workspace, monkeypatch):
    monkeypatch.setattr(open_requests, "TOKENS_A_SECOND", 0)
    async with AsyncExitStack() as stack:

        def opened(resume=None, **limits):
            options = Options(price=PRICE, **limits)
            session = Session(workspace, options, resume=resume, script=replies(), attended=False)
            stack.push_async_callback(session.close)
            return session

        yield opened


async def count(session, request, bound, usage, principal="main"):
    await session.host.reserve(request, "any", bound, WANTED, principal=principal)
    session.host.used(request, principal, "any", usage)


async def drop(session, request, bound, principal="main", **seen):
    await session.host.reserve(request, "any", bound, WANTED, principal=principal)
    session.host.dropped(request, **seen)


async def shown_and_taken(session):
    await session.idle()
    return session.meter().usage, session.budget_enforcer.balance.taken(TOKENS)


async def test_its_bound_counts_against_the_limits_until_its_retry_is_counted(open_session):
    session = open_session()
    await drop(session, "dropped", 39_000, written_bytes=30_000)
    assert await shown_and_taken(session) == (Usage(input=13_000, output=10_000), 49_000)
    await count(session, "retry", 38_400, Usage(input=9_000, output=5))
    session.host.dropped("retry")
    assert await shown_and_taken(session) == (Usage(input=18_200, output=10_005), 28_605)


async def test_its_prompt_follows_the_last_count_and_is_cached_like_those_around_it(open_session):
    session = open_session()
    first, second = Usage(input=8_000), Usage(input=1_000, cache_read=9_000, output=7_000)
    await count(session, "first", 30_000, first)
    await count(session, "second", 15_000, second)
    await drop(session, "dropped", second.total + 3_000)
    shown, taken = await shown_and_taken(session)
    assert (shown - first - second, taken) == (Usage(input=2_000, cache_read=9_000), 45_000)
    assert session.budget_enforcer.balance.taken(DOLLARS) == Decimal("0.449") + Decimal("0.2")
    retry, later = Usage(input=11_000), Usage(input=2_000, cache_read=21_000)
    await count(session, "retry", 20_000, retry)
    await count(session, "later", 30_000, later)
    shown, _ = await shown_and_taken(session)
    assert shown - first - second - retry - later == Usage(input=3_500, cache_read=7_500)


async def test_a_subagents_first_prompt_is_sized_like_its_siblings(open_session):
    session = open_session()
    await count(session, "parent", 60_000, Usage(input=30_000))
    await drop(session, "dropped", 20_000, principal="one")
    await count(session, "sibling", 20_000, Usage(input=5_000), principal="two")
    assert await shown_and_taken(session) == (Usage(input=40_000), 55_000)


@pytest.mark.parametrize("estimated", [False, True])
async def test_its_own_late_figures_end_the_allowance_and_are_not_replaced(open_session, estimated):
    session = open_session()
    await drop(session, "late", 40_000)
    session.host.used("late", "main", "any", Usage(input=9_000, output=14_000), estimated=estimated)
    await count(session, "next", 40_000, Usage(input=9_500, output=5))
    assert await shown_and_taken(session) == (Usage(input=18_500, output=14_005), 32_505)


async def test_hidden_reasoning_is_held_after_a_resume_in_other_sessions_and_in_a_new_journal(
    open_session, workspace, monkeypatch
):
    monkeypatch.setattr(open_requests, "TOKENS_A_SECOND", 10**12)
    budget = Decimal("1.05")
    first = open_session(budget=budget)
    first.journal.touch(first.id, "A prompt")
    await drop(first, "dropped", 3_000, known=Usage(input=1_000, output=2))
    await first.close()
    assert read_report(workspace.journal_file, "day").total.cost == Decimal("0.0101")

    async def check_is_held(session, limit):
        with pytest.raises(BudgetReached):
            await count(session, "next", 1_000, Usage())
        assert session.budget_enforcer.balance.taken(limit) == Decimal("1.01")
        assert session.budget_enforcer.why_stopped.endswith(
            " Requests that were cut short may have taken $0.9999 more."
        )
        await session.close()

    await check_is_held(open_session(resume=first.id, budget=budget), DOLLARS)
    await check_is_held(open_session(daily_budget=budget), DAILY_DOLLARS)
    for file in workspace.journal_file.parent.glob(f"{workspace.journal_file.name}*"):
        file.unlink()
    await check_is_held(open_session(daily_budget=budget), DAILY_DOLLARS)
