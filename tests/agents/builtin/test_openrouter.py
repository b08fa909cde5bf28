"""The built-in agent on a scripted server that answers as OpenRouter does."""

import json
from decimal import Decimal

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import TurnEnded
from tests.support.driver import bash
from tests.support.model_server import ClosedEarly, Reworded, replies


def billed(reply, cost):
    return Reworded(reply=reply, change=lambda text: text.replace('"total_tokens"', f'"cost": {cost}, "total_tokens"'))


@pytest.mark.parametrize(("model", "is_cached"), [("anthropic/claude-sonnet-4.5", True), ("openai/gpt-5.5", False)])
async def test_the_reported_cost_is_charged(served, server, model, is_cached):
    server.script = replies(billed(bash("ls"), 0.25), billed(Reply("Done."), 0.125))
    async with served("server", model=model, budget=Decimal(500), write=("src",)) as driver:
        await driver.turn("go")
    assert driver.session.meter().cost == Decimal("0.375")
    assert (b"cache_control" in server.requests[-1].raw) == is_cached
    assert server.requests[-1].body["max_tokens"] == 16_000


async def test_reasoning_is_asked_for_and_sent_back(served, server):
    details = [{"type": "reasoning.encrypted", "data": "signed-thought", "format": "google-gemini-v1", "index": 0}]
    added = f'"role": "assistant", "reasoning_details": {json.dumps(details)}'
    server.script = replies(Reworded(lambda text: text.replace('"role": "assistant"', added), bash("ls")))
    async with served("server", model="google/gemini-3-pro-preview", effort="high", write=("src",)) as driver:
        await driver.turn("go")
    assert b"signed-thought" in server.requests[-1].raw
    assert server.requests[-1].body["reasoning"]["effort"] == "high"


async def test_a_stream_that_closes_early_is_tried_again(served, server):
    server.script = replies(ClosedEarly(Reply("Half of this is lost.")), Reply("Done."))
    async with served("server", model="anthropic/claude-sonnet-4.5", write=("src",)) as driver:
        await driver.turn("go")
    assert len(server.requests) == 2
    assert driver.of(TurnEnded)[-1].ending == "done"
