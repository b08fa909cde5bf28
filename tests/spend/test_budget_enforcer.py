from decimal import Decimal

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Noticed, Said, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.launch import open_session
from sentinel_tui.session.session import Session
from sentinel_tui.spend.report import GROUPS
from sentinel_tui.spend.usage import Usage
from sentinel_tui.workspace.options import read_budget, read_count, read_duration
from sentinel_tui.workspace.spend_report import read_report
from tests.support.driver import Driver, bash
from tests.support.model_server import replies

PRICE = (Decimal(0), Decimal(100))


def costing(cents):
    return bash(f"ls -d . # {cents}", usage=Usage(input=1, output=cents * 100))


def configure(workspace, text):
    (workspace.config / "config.toml").write_text(text)


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


def notices(driver):
    return " ".join(event.text for event in driver.of(Noticed))


async def test_one_key_raises_only_the_limit_that_was_reached_and_a_restart_keeps_it(drive):
    async with drive(answers=["raise", "stop"], turn_limit=1, budget=Decimal(5), price=PRICE) as driver:
        for _ in range(3):
            await driver.turn("go")
    assert endings(driver) == ["done", "done", "budget"]
    assert driver.session.budget_enforcer.why_stopped == "Reached the limit of 2 turns."
    async with drive(resume="") as again:
        meter = again.session.meter()
    assert (meter.turns, meter.turn_limit, meter.dollar_limit) == (2, 2, 5)
    assert meter.seconds == pytest.approx(driver.session.meter().seconds)
    assert meter.seconds > 0


async def test_the_time_limit_stops_an_unattended_turn_in_flight(workspace):
    script = replies(Reply("slow " * 50, seconds=300))
    async with Driver(Session(workspace, Options(time_limit=1), script=script, attended=False)) as driver:
        await driver.turn("go")
    assert endings(driver) == ["budget"]
    assert driver.session.budget_enforcer.why_stopped == "Reached the time limit of 1s."


async def test_a_daily_budget_warns_and_a_raise_holds_for_the_next_session(drive, workspace):
    configure(workspace, "[budget]\ndaily_dollars = 1\n")
    async with drive(costing(85), price=PRICE, write=(".",)) as first:
        await first.turn("go")
    assert "85% of the daily budget" in notices(first)
    async with drive(costing(10), answers=["raise"], price=PRICE, write=(".",)) as second:
        await second.turn("go")
    assert [card.title for card in second.cards] == ["The daily budget is spent"]
    async with drive(price=PRICE) as third:
        assert (third.session.meter().day_limit, third.session.meter().day_cost) == (2, second.session.meter().day_cost)


async def test_daily_turns_count_across_sessions(drive, workspace):
    configure(workspace, "[budget]\ndaily_turns = 1\n")
    for ending in ("done", "budget"):
        async with drive(answers=["stop"]) as driver:
            await driver.turn("go")
        assert endings(driver) == [ending]


@pytest.mark.parametrize(
    ("table", "given", "limits"),
    [
        ("dollars = 500", None, (10, None)),
        ("dollars = 2", Decimal(5), (2, None)),
        ("dollars = 7", Decimal(5), (5, None)),
        ("tokens = 999999999", None, (10, 999999999)),
    ],
)
async def test_a_repository_can_only_lower_a_limit(drive, repo, table, given, limits):
    (repo / ".sentinel.toml").write_text(f"[budget]\n{table}\n")
    async with drive(price=PRICE, budget=given) as driver:
        assert (driver.session.meter().dollar_limit, driver.session.meter().token_limit) == limits


async def test_a_repository_cannot_set_a_price(drive, repo):
    (repo / ".sentinel.toml").write_text("[prices.scripted]\ninput = 0\noutput = 0\n")
    with pytest.raises(SessionError, match="no such key"):
        drive()


async def test_a_price_in_the_config_counts(drive, workspace):
    configure(workspace, "[prices.mine]\ninput = 0.1\noutput = 2\ncache_read = 0.01\n")
    async with drive(
        Reply("Hi", usage=Usage(input=10, output=5, cache_read=100)), model="mine", write=(".",)
    ) as driver:
        await driver.turn("go")
    assert driver.session.meter().cost == Decimal("0.000012")


async def test_a_daily_budget_does_not_start_on_an_unknown_price(drive):
    async with drive("Hi", daily_budget=Decimal(5), token_limit=10**6) as driver:
        await driver.turn("go")
    assert "is unknown" in notices(driver)
    assert not driver.of(Said)


async def test_a_free_model_still_has_a_limit(drive):
    async with drive(price=(Decimal(0), Decimal(0))) as driver:
        assert driver.session.meter().token_limit == 5_000_000


@pytest.mark.parametrize(
    "text",
    [
        *(f"[budget]\ndollars = {value}" for value in ("0", "-1", "nan", "inf", "1e99", "1e-99", "true")),
        *(f"[budget]\n{line}" for line in ("tokens = 0", "daily_turns = -1", 'time = "0m"', "time = 5")),
        *(f"[prices.x]\noutput = 1\ninput = {value}" for value in ("-1", "nan", "inf")),
    ],
)
async def test_an_absurd_setting_is_an_error(drive, workspace, text):
    configure(workspace, text)
    with pytest.raises(SessionError, match=r"config.toml, line \d"):
        drive()


@pytest.mark.parametrize("read", [read_budget, read_count, read_duration])
@pytest.mark.parametrize("text", ["0", "0s", "", "-1", "nan", "inf", "9" * 30, "999999999h"])
def test_an_absurd_option_is_an_error(read, text):
    with pytest.raises(ValueError, match=r"is not|must be"):
        read(text)


async def test_a_daily_budget_holds_when_the_journal_is_replaced(drive, workspace):
    configure(workspace, "[budget]\ndaily_dollars = 1\n")
    (old := workspace.state / "spent/2001-01-01").mkdir(parents=True)
    async with drive(costing(85), price=PRICE, write=(".",)) as first:
        await first.turn("go")
    workspace.journal_file.rename(workspace.state / "damaged")
    (next(workspace.state.glob("spent/*")) / "torn.json").write_text('{"days": [["')
    for _ in range(2):
        async with drive(price=PRICE) as later:
            assert later.session.meter().day_cost == first.session.meter().cost > Decimal("0.85")
    for by in GROUPS:
        assert read_report(workspace.journal_file, by).total.cost == first.session.meter().cost
    assert not old.exists()


@pytest.mark.parametrize(
    ("given", "turns", "hours"), [({}, 20, 2), ({"budget": Decimal(5)}, None, 12), ({"time_limit": 3600}, None, 1)]
)
async def test_a_loop_s_default_limits_hold_only_while_it_runs_as_one(workspace, given, turns, hours):
    session = open_session(workspace, Options(until="false", **given), "Go", None)
    session.journal.touch(session.id, "Go")
    assert (session.meter().turn_limit, session.meter().time_limit) == (turns, hours * 3600)
    await session.close()
    in_the_app = Session(workspace, Options(), resume=session.id)
    assert (in_the_app.meter().turn_limit, in_the_app.meter().time_limit) == (None, given.get("time_limit"))
    await in_the_app.close()


async def test_a_raised_default_survives_a_restart_and_is_still_a_default(drive):
    async with drive("Hi", price=PRICE) as driver:
        await driver.turn("go")
        driver.session.budget_enforcer.raise_limits()
    async with drive(resume="") as again:
        assert (again.session.meter().dollar_limit, again.session.options.budget) == (20, None)


async def test_each_failed_turn_says_why_once(workspace):
    session = Session(workspace, Options(model="unpriced", budget=Decimal(5)), script=replies())
    async with Driver(session) as driver:
        for _ in range(2):
            driver.events.clear()
            await driver.turn("go")
            assert endings(driver) == ["failed"] and notices(driver).count("Give --price") == 1
