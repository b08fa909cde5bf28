from decimal import Decimal
from itertools import count

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.script import Reply
from sentinel_tui.spend.usage import Usage
from tests.agents.claude.scripting import SUBTASK, bash, delegate, endings

pytestmark = pytest.mark.third_party

TEN_CENTS = Usage(input=10, output=1000)
PRICE = (Decimal(0), Decimal(100))


@pytest.mark.parametrize("helpers", [0, 1, 3])
@pytest.mark.parametrize("budget", [Decimal("0.51"), Decimal("0.75"), Decimal("0.99")])
async def test_it_stops_within_the_requests_in_flight(claude, server, helpers, budget, record_property):
    numbers = count()

    def script(request):
        if helpers and SUBTASK not in request.messages[0].text and len(request.messages) < 3:
            return Reply(calls=delegate().calls * helpers, usage=TEN_CENTS)
        return replace(bash(f"echo {next(numbers)}"), usage=TEN_CENTS)

    server.script = script
    async with claude(attended=False, budget=budget, price=PRICE, write=(".",)) as driver:
        await driver.turn("go")
    billed = Decimal(server.usage.output) / 10_000
    record_property("over", float(billed - budget))
    assert endings(driver) == ["budget"]
    assert 0 <= billed - budget < Decimal("0.1") * (helpers + 1)
    # A sub-agent's request that is stopped in flight is reported nowhere.
    assert 0 <= (server.usage - driver.session.meter().usage).output <= helpers * TEN_CENTS.output
    assert helpers or driver.session.meter().usage == server.usage


@pytest.mark.parametrize("has_login", [False, True])
async def test_a_subscription_is_labelled(claude, environment, has_login):
    if has_login:
        environment["CLAUDE_CODE_OAUTH_TOKEN"] = environment.pop("ANTHROPIC_API_KEY")
    async with claude(write=(".",)) as driver:
        await driver.turn("go")
    assert driver.session.meter().is_equivalent == has_login
