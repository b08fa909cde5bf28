"""The meter against what the server sent, and the limit."""

from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Started
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage
from tests.agents.claude.scripting import DONE, USAGE, bash, delegate, endings, notices, sent, team, use
from tests.support.model_server import Dropped, Reworded, Status, replies
from tests.support.repo import write_files

pytestmark = pytest.mark.third_party


def billed(server):
    return sum(Prices().cost(each.model, each.usage) for each in server.requests + server.preflights)


async def test_the_meter_is_exact_over_subagents_compaction_and_a_resume(claude, server):
    server.script = team([bash("ls"), delegate(run_in_background=False)], [bash("ls"), bash("pwd")])
    async with claude() as driver:
        await driver.turn("Remember the word heron")
        assert len(server.requests) == 6
        assert driver.session.meter().usage == server.usage
    async with claude(resume=driver.session.id) as driver:
        await driver.turn("Which word?")
        assert "heron" in sent(server)
        assert driver.session.meter().usage == server.usage
        await driver.turn("/compact")
        assert "compacted" in notices(driver, "info")
        assert driver.session.meter().usage == server.usage


async def test_the_meter_is_exact_when_a_full_context_is_compacted(claude, server):
    full = Status(400, "prompt is too long: 210000 tokens > 200000 maximum")
    server.script = replies(bash("ls"), bash("ls"), bash("ls"), full, then=DONE)
    async with claude() as driver:
        await driver.turn("Go")
        assert "compacted" in notices(driver, "info")
        assert driver.session.meter().usage == server.usage


async def test_a_dropped_stream_is_counted(claude, server):
    server.script = replies(Dropped(Reply("A reply that breaks off", usage=USAGE, seconds=1)), then=DONE)
    async with claude(model="sonnet[1m]") as driver:
        await driver.turn("Go")
        assert (
            driver.session.meter().usage.prompt
            == server.usage.prompt
            == 2 * USAGE.prompt + server.preflights[0].usage.prompt
        )
        assert driver.session.meter().usage.output >= server.usage.output
    assert driver.of(Started)[0].model == server.requests[0].model
    assert endings(driver) == ["done"]


async def test_no_request_starts_past_the_limit_until_it_is_raised(claude, server):
    server.script = replies(*[replace(bash("ls"), usage=Usage(output=1000))] * 3, then=DONE)
    async with claude(
        "stop", "raise", budget=Decimal("0.25"), price=(Decimal(0), Decimal(100)), write=(".",)
    ) as driver:
        await driver.turn("Go")
        assert len(server.requests) == 2
        await driver.turn("Go on")
        assert driver.session.meter().usage == server.usage
    assert [card.kind for card in driver.cards] == ["budget", "budget"]
    assert endings(driver) == ["budget", "done"]


async def test_a_subagent_s_output_is_priced_at_its_prompt_s_tier(claude, server):
    server.script = team([delegate(run_in_background=False)], [Reply("Read.", usage=Usage(250_000, 20_000))])
    async with claude() as driver:
        await driver.turn("Go")
        assert driver.session.meter().cost == billed(server) > Decimal("1.95")


async def test_a_web_search_costs_its_fee(claude, server):
    searched = '"server_tool_use": {"web_search_requests": 3}, "output_tokens":'
    found = Reworded(lambda text: text.replace('"output_tokens":', searched), DONE)
    server.script = replies(use("WebSearch", query="herons"), found, then=DONE)
    async with claude("once") as driver:
        await driver.turn("Go")
        assert driver.session.meter().cost == billed(server) + Decimal("0.03")


async def test_fast_mode_in_the_user_s_settings_does_not_double_the_price(claude, server, environment):
    write_files(Path(environment["HOME"]), {".claude/settings.json": '{"fastMode": true}'})
    environment["CLAUDE_CODE_SKIP_FAST_MODE_ORG_CHECK"] = "1"
    async with claude(model="claude-opus-5-5", write=(".",)) as driver:
        await driver.turn("Go")
    assert "speed" not in server.requests[0].body
