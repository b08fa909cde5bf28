"""Tiers, regions and the names of routed models, against prices worked out by hand."""

from decimal import Decimal

import pytest

from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Extras, Usage

REQUEST = Usage(input=100_000, output=10_000)
SONNET = "claude-sonnet-4-5-20250929"


@pytest.mark.parametrize(
    ("model", "extras", "cost"),
    [
        ("gpt-5.5", Extras(), "0.80"),
        ("gpt-5.5", Extras(tier="priority"), "2.00"),
        ("gpt-5.5", Extras(tier="fast"), "2.00"),
        ("gpt-5.5", Extras(tier="flex"), "0.40"),
        ("gpt-5.5", Extras(region="us-east5"), "0.80"),
        ("claude-opus-5", Extras(tier="fast"), "1.50"),
        (SONNET, Extras(tier="standard", region="not_available"), "0.45"),
        (SONNET, Extras(region="us-east5"), "0.495"),
        (SONNET, Extras(region="global"), "0.45"),
        ("claude-sonnet-4@20250514", Extras(region="us-east5"), "0.45"),
        (f"eu.anthropic.{SONNET}-v1:0", Extras(region="eu-west-1"), "0.495"),
        (f"global.anthropic.{SONNET}-v1:0", Extras(region="eu-west-1"), "0.45"),
        (f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.{SONNET}-v1:0", Extras(), "0.495"),
        ("us.anthropic.claude-opus-4-6-v1[1m]", Extras(), "0.825"),
        ("projects/p/locations/us-east5/publishers/anthropic/models/claude-sonnet-4-5@20250929", Extras(), "0.495"),
        ("gemini-3.1-pro-preview-customtools", Extras(), "0.32"),
        ("anthropic/claude-sonnet-4.5", Extras(), "0.45"),
        ("anthropic/claude-sonnet-4-5", Extras(), "0.45"),
        ("openrouter/openai/gpt-5.5:nitro", Extras(), "0.80"),
        ("openai/gpt-5.5", Extras(reported_cost=Decimal("0.123")), "0.123"),
        ("nobody/knows", Extras(reported_cost=Decimal("0.123")), "0.123"),
        ("openai/gpt-5.5", Extras(reported_cost=Decimal(-1)), "0.80"),
        ("openai/gpt-5.5", Extras(reported_cost=Decimal("NaN")), "0.80"),
    ],
)
def test_a_request_costs_what_is_billed(model, extras, cost):
    assert Prices().cost(model, REQUEST, extras) == Decimal(cost)


@pytest.mark.parametrize(
    "model",
    ["nobody/knows", "anthropic/claude-sonnet-4.5-max", "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1"],
)
def test_a_name_that_gives_no_listed_model_has_no_price(model):
    assert Prices().cost(model, REQUEST) is None


def test_a_long_prompt_in_a_region_pays_both_premiums():
    assert Prices().cost(f"us.anthropic.{SONNET}-v1:0", Usage(input=300_000)) == Decimal("1.98")


def test_a_reservation_uses_the_session_s_tier_and_a_reply_may_name_another():
    prices = Prices()
    prices.tier = "priority"
    assert prices.worst_case("gpt-5.5", 100_000, 10_000) == 2
    assert prices.cost("gpt-5.5", REQUEST, Extras(tier="default")) == Decimal("0.80")


def test_a_reservation_rises_to_what_earlier_requests_cost():
    prices = Prices()
    for reported in ("1.60", "1.20"):
        prices.learn("openai/gpt-5.5", REQUEST, Extras(reported_cost=Decimal(reported)))
    assert prices.worst_case("openai/gpt-5.5", 100_000, 10_000) == Decimal("1.60")
    prices.learn(SONNET, Usage(cache_write_1h=1), Extras())
    assert prices.worst_case(SONNET, 100_000, 0) == Decimal("0.60")


def test_an_open_model_on_this_machine_is_not_charged_what_a_provider_asks():
    local, remote = Prices(server="http://localhost:1234/v1"), Prices(server="https://openrouter.ai/api/v1")
    for model in ("qwen/qwen3-coder", "openai/gpt-oss-120b"):
        assert remote.cost(model, REQUEST) and local.cost(model, REQUEST) is None
    for model in ("anthropic/claude-sonnet-4.5", "openai/gpt-5.5", "openrouter/qwen/qwen3-coder"):
        assert local.cost(model, REQUEST) == remote.cost(model, REQUEST) > 0
