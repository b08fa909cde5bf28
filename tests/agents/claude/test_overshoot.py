"""Each request waits for a reservation, so the server's bill stays within the limit."""

import asyncio
import time
from decimal import Decimal
from itertools import count

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.claude import metering
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Said
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage
from tests.agents.claude.scripting import DONE, SUBTASK, bash, delegate, endings, notices, sent, team
from tests.support.model_server import Dropped, LengthCut, Status, replies

pytestmark = pytest.mark.third_party

TWENTY_CENTS = Usage(input=10, output=2000)
PRICE = (Decimal(0), Decimal(100))


@pytest.mark.parametrize("helpers", [0, 10])
async def test_the_limit_is_never_passed(claude, server, helpers):
    numbers = count()

    def script(request):
        if helpers and SUBTASK not in request.messages[0].text and len(request.messages) < 3:
            return Reply(calls=delegate().calls * helpers, usage=TWENTY_CENTS)
        reply = replace(bash(f"echo {next(numbers)}"), usage=TWENTY_CENTS)
        return LengthCut(reply) if next(numbers) % 3 == 0 else reply

    server.script = script
    async with claude(attended=False, budget=Decimal("1.55"), price=PRICE, write=(".",)) as driver:
        await driver.turn("go")
    assert endings(driver) == ["budget"]
    assert Decimal("1.45") <= Decimal(server.usage.output) / 10_000 <= Decimal("1.55")
    assert driver.session.meter().usage == server.usage
    assert all(1024 <= each.body["thinking"]["budget_tokens"] < each.body["max_tokens"] for each in server.requests)


async def test_a_request_waits_for_as_long_as_the_card_is_open(claude, server, environment):
    environment |= {"API_TIMEOUT_MS": "1000", "CLAUDE_CODE_MAX_RETRIES": "0"}
    async with claude(budget=Decimal("0.06"), price=PRICE, write=(".",)) as driver:
        driver.session.send("Go")
        card = (await driver.until(Asked)).card
        await asyncio.sleep(2)
        assert (card.kind, server.requests) == ("budget", [])
        driver.session.answer(card.id, "raise")
        await driver.session.idle()
    assert (endings(driver), driver.of(Said)[-1].text) == (["done"], "Done.")


async def test_no_request_is_sent_once_sentinel_does_not_answer(claude, server, monkeypatch):
    async def hang_up(self, reader, writer):
        writer.close()

    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
        monkeypatch.setattr(Plugin, "_answer", hang_up)
        await driver.turn("Go on")
    assert (endings(driver), len(server.requests)) == (["done", "failed"], 1)


@pytest.mark.parametrize("seconds", [0, 0.3])
async def test_dropped_requests_are_charged_one_by_one(claude, server, seconds):
    """Together they would be priced as one long prompt. A stream that breaks at once is never read."""
    large = Reply("A reply that breaks off", usage=Usage(input=110_000, output=1), seconds=seconds)
    server.script = team([delegate(run_in_background=False)], [Dropped(large), Dropped(large), large])
    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
    billed = sum(Prices().cost(each.model, each.usage) for each in server.requests)
    assert abs(driver.session.meter().cost / billed - 1) < Decimal("0.02")


async def test_without_the_plugin_subagents_are_refused(claude, server, environment, monkeypatch):
    monkeypatch.setattr(metering, "CHECK_IN_SECONDS", 0.1)
    environment["CLAUDE_CODE_SAFE_MODE"] = "1"
    server.script = replies(delegate(), then=DONE)
    async with claude() as driver:
        await driver.turn("Go")
        assert driver.session.meter().usage == server.usage
    assert "Sub-agents are refused" in notices(driver, "info")
    assert "Sub-agents are off" in sent(server)


async def test_a_subscription_and_its_limit(claude, server, environment):
    environment["CLAUDE_CODE_OAUTH_TOKEN"] = environment.pop("ANTHROPIC_API_KEY")
    reset = int(time.time()) + 3 * 3600
    limits = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    limits |= {"7d-utilization": 0.4, "7d-reset": reset + 1}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limits.items()}
    server.script = replies(DONE, then=Status(429, headers=headers))
    async with claude(write=(".",)) as driver:
        await driver.turn("Go")
        assert driver.session.meter().is_equivalent
        await driver.turn("Go on")
    assert driver.session.current_turn.agent_fault.resets_at == reset
    assert "5-hour limit" in notices(driver, "error")
