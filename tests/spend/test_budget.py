import random
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest

from sentinel_tui.spend import price_list
from sentinel_tui.spend.format import dollars
from sentinel_tui.spend.limits import DOLLARS
from sentinel_tui.spend.prices import Price, Prices
from sentinel_tui.spend.reservations import FULL_REPLY, ReservationRequest
from sentinel_tui.spend.usage import Extras, Usage

MILLION_IN = Usage(input=1_000_000)


def test_each_kind_of_token_has_its_own_price():
    usage = Usage(input=1000, output=100, cache_read=10_000, cache_write=2000, cache_write_1h=500)
    expected = (1000 * 3 + 100 * 15 + 10_000 * Decimal("0.3") + 2000 * Decimal("3.75") + 500 * 6) / Decimal(10**6)
    assert Prices().cost("anthropic:claude-sonnet-4-5", usage) == expected
    assert Prices(tuple(map(Decimal, ("3", "15", "0.3", "3.75")))).cost("any", usage) == expected


@pytest.mark.parametrize(
    "model", ["nobody-knows", "claude-sonnet-4-5-turbo", "claude-opus-4-1-max", "claude-opus-4-10", "gemini-2.5-pro-x"]
)
def test_an_unknown_model_has_no_price_even_if_it_starts_like_a_known_one(model):
    assert Prices().cost(model, Usage(input=5)) is None


@pytest.mark.parametrize(
    "model",
    [
        "claude-sonnet-4-5-20250929",
        "claude-sonnet-4-5@20250929",
        "claude-sonnet-4-20250514",
        "claude-3-5-haiku-latest",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "openai:gpt-4o-2024-08-06",
        "gemini-2.5-pro-preview-05-06",
        "GPT-5",
    ],
)
def test_a_release_of_a_known_model_has_a_price(model):
    assert Prices().cost(model, Usage(input=5)) > 0


def test_a_given_price_is_for_the_main_model_and_those_with_no_other():
    prices = Prices((Decimal(7), Decimal(9)), {"Mine": Price(Decimal(2), Decimal(2))})
    prices.main_model = "anthropic:claude-sonnet-4-5"
    models = ["claude-sonnet-4-5-20250929", "claude-haiku-4-5", "mine", "nobody-knows"]
    assert [prices.cost(model, MILLION_IN) for model in models] == [7, 1, 2, 7]
    assert [prices.is_borrowed(model) for model in models] == [False, False, False, True]


def test_a_tiny_cost_does_not_read_as_nothing():
    assert dollars(Decimal("0.00001")) == "<$0.0001"


def test_the_output_cap_is_the_largest_that_fits():
    rng = random.Random(1)
    for _ in range(200):
        prices = Prices((Decimal(rng.randint(1, 999)) / 100, Decimal(rng.randint(1, 9999)) / 100))
        available, prompt = Decimal(rng.randint(1, 100)) / 100, rng.randint(0, 50_000)
        cap = ReservationRequest(prices, "any", prompt, 32_000).affordable({DOLLARS: available})
        assert cap == 0 or prices.worst_case("any", prompt, cap) <= available
        assert cap == 32_000 or prices.worst_case("any", prompt, cap + 1) > available


def test_a_request_beside_others_leaves_available_for_more():
    request, available = (
        ReservationRequest(Prices((Decimal(3), Decimal(15))), "any", 1000, 32_000),
        {DOLLARS: Decimal("0.49")},
    )
    assert request.cap(available, is_alone=True, can_wait=True) == 32_000
    assert request.cap(available, is_alone=False, can_wait=True) == FULL_REPLY


def test_a_long_prompt_sets_the_tier_even_for_output_that_is_reported_apart():
    cost, output = partial(Prices().cost, "claude-sonnet-4-5"), Usage(output=1_000_000)
    assert cost(Usage(cache_read=200_000, output=1_000_000)) == Decimal("15.06")
    assert cost(Usage(cache_read=250_000, output=1_000_000)) == Decimal("22.65")
    assert [cost(output, Extras(context=size)) for size in (1000, 250_000)] == [15, Decimal("22.5")]
    assert cost(output, Extras(searches=3)) == Decimal("15.03")


def test_a_price_is_that_of_the_moment(monkeypatch):
    costs = []
    for month in (11, 12):
        moment = datetime(2026, month, 15, tzinfo=UTC)
        monkeypatch.setattr(price_list, "datetime", SimpleNamespace(now=lambda _, moment=moment: moment))
        costs.append(Prices().cost("gemini-4-argon", MILLION_IN))
    assert costs == [2, 4]
