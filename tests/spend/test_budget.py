import random
from decimal import Decimal

from sentinel_tui.spend.budget import Budget
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage


def test_each_kind_of_token_has_its_own_price():
    usage = Usage(input=1000, output=100, cache_read=10_000, cache_write=2000, cache_write_1h=500)
    expected = (1000 * 3 + 100 * 15 + 10_000 * Decimal("0.3") + 2000 * Decimal("3.75") + 500 * 6) / Decimal(10**6)
    assert Prices().cost("anthropic:claude-sonnet-4-5", usage) == expected


def test_an_unknown_price_is_not_zero():
    assert Prices().cost("nobody-knows", Usage(input=5)) is None


def test_a_request_reported_twice_counts_once():
    budget = Budget(Prices((Decimal(1), Decimal(2))), Decimal(1), None)
    budget.settle("a", "any", Usage(input=10, output=1))
    budget.settle("a", "any", Usage(input=10, output=500))
    assert (budget.spent.usage, budget.spent.cost) == (Usage(input=10, output=500), Decimal("0.00101"))


def test_the_output_cap_is_the_largest_that_fits():
    rng = random.Random(1)
    for _ in range(200):
        prices = Prices((Decimal(rng.randint(1, 999)) / 100, Decimal(rng.randint(1, 9999)) / 100))
        budget = Budget(prices, Decimal(rng.randint(1, 100)) / 100, None)
        prompt = rng.randint(0, 50_000)
        cap = budget.affordable_output("any", prompt, 32_000)
        assert cap == 0 or prices.worst_case("any", prompt, cap) <= budget.dollars
        assert cap == 32_000 or prices.worst_case("any", prompt, cap + 1) > budget.dollars
