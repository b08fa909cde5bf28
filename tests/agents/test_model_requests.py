"""What Gemini CLI, Pi and OpenCode reserve and are charged, with their real programs. Only the model is scripted."""

import json
from collections import Counter
from decimal import Decimal

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.prompt_sizes import PromptSizes
from sentinel_tui.agents.provider_usage import read_usage
from sentinel_tui.agents.script import Reply
from sentinel_tui.spend.usage import Usage
from tests.agents.rigs.base import rig_for, use
from tests.agents.test_conformance import endings, script, session
from tests.support.model_server import ModelServer, Reworded, Status
from tests.support.repo import write_files


@pytest.fixture
def rig(name, repo, environment):
    with ModelServer() as server:
        yield rig_for(name, repo, environment, server)


def use_provider(rig, **changes):
    """Changes OpenCode's scripted provider."""
    path = rig.home / rig.settings[0]
    settings = json.loads(path.read_text())
    settings["provider"]["scripted"] |= changes
    path.write_text(json.dumps(settings))


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["pi", "opencode"])
async def test_the_cost_that_openrouter_reports_is_charged(rig, name):
    if name == "pi":
        provider = {"baseUrl": rig.server.openai_url, "api": "openai-completions", "apiKey": "dummy-key-for-tests"}
        providers = {"router": provider | {"models": [{"id": "anthropic/claude-sonnet-4.6"}]}}
        write_files(rig.home, {".pi/agent/models.json": json.dumps({"providers": providers})})
        rig.options["model"] = "router/anthropic/claude-sonnet-4.6"
    script(rig, Reworded(lambda text: text.replace('"prompt_tokens":', '"cost": 0.4321, "prompt_tokens":')))
    async with session(rig) as driver:
        await driver.turn("go")
    assert endings(driver) == ["done"]
    assert driver.session.meter().cost == Decimal("0.4321")


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["opencode"])
async def test_a_chatgpt_plan_is_known_as_one(rig):
    options = {"baseURL": f"{rig.server.url}/backend-api/codex", "apiKey": "dummy-key-for-tests"}
    use_provider(rig, npm="@ai-sdk/openai", options=options)
    script(rig, Reply("Hello.", usage=Usage(input=900, output=70, cache_read=100)))
    async with session(rig) as driver:
        await driver.turn("go")
    assert endings(driver) == ["done"]
    assert driver.session.meter().is_equivalent
    assert driver.session.meter().usage == rig.server.usage


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["pi", "opencode"])
async def test_an_open_model_on_this_machine_gets_no_providers_price(rig, name):
    model = "qwen/qwen3-coder"
    if name == "pi":
        provider = {"baseUrl": rig.server.openai_url, "api": "openai-completions", "apiKey": "dummy-key-for-tests"}
        providers = {"scripted": provider | {"models": [{"id": model}]}}
        write_files(rig.home, {".pi/agent/models.json": json.dumps({"providers": providers})})
    else:
        use_provider(rig, models={model: {}})
    rig.options["model"] = f"scripted/{model}"
    script(rig, Reply("Hello.", usage=Usage(input=900, output=50)))
    async with session(rig) as driver:
        await driver.turn("go")
    assert endings(driver) == ["done"] and not driver.session.meter().cost


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["gemini"])
async def test_googles_fee_for_a_search_is_charged_and_its_web_tools_wait_for_room_in_the_budget(rig):
    grounding = '"groundingMetadata": {"webSearchQueries": ["a", "b"]}, "finishReason"'
    script(rig, Reworded(lambda text: text.replace('"finishReason"', grounding)))
    async with session(rig, "once", "stop", model="gemini-3-flash-preview", budget=Decimal("0.2")) as driver:
        await driver.turn("go")
        assert Decimal("0.028") <= driver.session.meter().cost < Decimal("0.04")
        script(rig, use("google_web_search", query="herons"))
        await driver.turn("go")
    assert driver.cards[-1].kind == "budget"
    assert not any(b"googleSearch" in each.raw for each in rig.server.requests)


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["gemini"])
async def test_geminis_default_model_keeps_a_budget_and_a_reply_left_for_looping_is_counted(rig):
    script(rig, Reply("word " * 160, usage=Usage(input=900, output=5_000, reasoning=4_800)), Reply("Hello."))
    async with session(rig, model=None, budget=Decimal("0.5")) as driver:
        await driver.turn("go")
    assert driver.session.meter().cost > 0
    assert driver.session.meter().usage == rig.server.usage
    assert rig.server.requests[0].body["generationConfig"]["maxOutputTokens"] < 65_536


@pytest.mark.third_party
@pytest.mark.parametrize("name", ["pi"])
async def test_pis_retries_and_compaction_are_each_reserved(rig, monkeypatch):
    settings = rig.home / rig.settings[0]
    own = {"retry": {"baseDelayMs": 1, "provider": {"maxRetries": 3}}, "compaction": {"keepRecentTokens": 1}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | own))
    full = replace(rig.bash("echo one"), usage=Usage(input=999_000, output=10))
    script(rig, Status(500, retry_after=0.01), rig.bash("echo two"), full, Reply("Done."))
    reserved = []
    async with session(rig, budget=Decimal(100)) as driver:
        enforcer = driver.session.budget_enforcer
        reserve = enforcer.reserve
        monkeypatch.setattr(enforcer, "reserve", lambda *given, **named: reserved.append(1) or reserve(*given, **named))
        await driver.turn("go")
    assert any(rig.is_chore(each.request) for each in rig.server.requests)
    assert len(reserved) == len(rig.server.requests)
    assert driver.session.meter().usage.total == rig.server.usage.total


def test_a_prompt_is_bounded_by_the_count_of_the_one_that_it_continues():
    sizes = PromptSizes()
    first = Counter([("tools", 40_000), ("task", 100)])
    assert sizes.bound(first) > 40_100
    sizes.counted(first, Usage(input=10_000, output=50))
    assert 12_050 <= sizes.bound(first + Counter([("result", 2_000)])) < 12_500
    assert sizes.bound(Counter([("tools", 40_000), ("another task", 100)])) < 10_500
    assert sizes.bound(Counter([("a summary's prompt", 41_000)])) > 41_000


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 7, "cache_read_input_tokens": 3, "output_tokens": 5},
        {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 3}, "output_tokens": 5},
        {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 3}, "completion_tokens": 5},
        {"prompt_tokens": 10, "prompt_cache_hit_tokens": 3, "completion_tokens": 1, "total_tokens": 15},
        {"promptTokenCount": 10, "cachedContentTokenCount": 3, "candidatesTokenCount": 5},
        {"inputTokens": 7, "cacheReadInputTokens": 3, "outputTokens": 5},
        {"input": 7, "cacheRead": 3, "cacheWrite": 0, "output": 5},
    ],
)
def test_each_providers_counts_are_read(counts):
    assert read_usage(counts) == Usage(input=7, output=5, cache_read=3)
