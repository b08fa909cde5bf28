"""A loop on Claude Code whose subscription runs out."""

import asyncio
from decimal import Decimal
from time import time

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import LoopPaused, LoopResumed
from sentinel_tui.loop.runner import Loop
from sentinel_tui.spend.plan import reset_time
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import Status, replies

pytestmark = pytest.mark.third_party

WAIT_SECONDS = 8


def plan_limit(reset):
    limits = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    return Status(429, headers={f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()})


@pytest.fixture
def driver(claude, environment):
    environment["CLAUDE_CODE_OAUTH_TOKEN"] = environment.pop("ANTHROPIC_API_KEY")
    return claude(attended=False, loop=True, turn_limit=1, write=(".",), price=(Decimal(0), Decimal(1000)))


async def test_it_waits_for_the_reset_without_using_time_or_a_round(driver, server):
    def script(_):
        if len(server.requests) <= 1:
            return plan_limit(int(time()) + WAIT_SECONDS)
        return Reply("Done.", usage=Usage(input=10, output=12_000))

    server.script = script
    began = time()
    ended = await Loop(driver.session, "Go").run()
    waited = driver.of(LoopResumed)[0].at - driver.of(LoopPaused)[0].at
    assert ended.outcome == "done"
    assert "$12.00 (API equivalent)" in ended.summary
    assert "1 round" in ended.summary
    assert waited > 1
    assert driver.session.meter().seconds <= time() - began - waited


async def test_it_says_until_when_and_can_be_stopped_meanwhile(driver, server):
    reset = int(time()) + 3 * 3600
    server.script = replies(then=plan_limit(reset))
    loop = Loop(driver.session, "Go")
    running = asyncio.create_task(loop.run())
    paused = await driver.until(LoopPaused)
    assert paused.why.endswith(f"5-hour limit. It resets at {reset_time(reset)}.")
    assert paused.until == pytest.approx(reset, abs=2)
    assert [window.resets_at for window in driver.session.meter().plan_windows] == [reset]
    loop.stop()
    assert (await running).outcome == "stopped"
