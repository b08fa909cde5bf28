"""Sessions that a subscription pays for, wholly or in part."""

from decimal import Decimal
from time import time

from sentinel_tui.agents.protocol import PlanLimitReached
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Metered, TurnEnded
from sentinel_tui.journal.meter import stored_meter
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.prompts import spent
from sentinel_tui.spend.plan import PlanWindow, plausible_window, reset_time
from sentinel_tui.spend.report import GROUPS
from sentinel_tui.spend.usage import Usage
from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.spend.limits import cost_text
from sentinel_tui.ui.spend.plan import window_texts
from sentinel_tui.ui.spend.table import cost_words
from sentinel_tui.workspace.spend_report import read_report

DARK = palettes()["dark"]
PRICE = (Decimal(0), Decimal(1000))
SIX_DOLLARS = Reply("Done.", usage=Usage(input=1, output=6000))


def endings(driver):
    return [event.ending for event in driver.of(TurnEnded)]


async def test_the_default_budget_counts_only_real_charges(drive, workspace):
    async with drive(*[SIX_DOLLARS] * 6, answers=["stop"] * 3, price=PRICE, write=("src",)) as driver:
        session = driver.session
        session.budget_enforcer.note_subscription()
        for _ in range(3):
            await driver.turn("go")
        assert cost_text(session.meter(), DARK).plain == "$18.00 API equivalent"

        session.budget_enforcer.note_subscription(pays=False)
        await driver.turn("go")
        assert endings(driver) == ["done"] * 4
        for meter in (session.meter(), stored_meter(session.journal, session.id, Options())):
            assert spent(meter).startswith("$6.00 + $18.00 API equivalent, ")
        assert cost_text(session.meter(), DARK).plain == "$6.00 of $10.00 + $18.00 API equivalent"
        for by in GROUPS:
            assert cost_words(read_report(workspace.journal_file, by).total) == "$6.00 + $18.00*"

        for _ in range(2):
            await driver.turn("go")
    assert endings(driver)[-1] == "budget"
    assert session.meter().cost - session.meter().equivalent_cost <= 10


async def test_a_budget_that_the_person_gave_counts_equivalents(drive):
    async with drive(
        *[SIX_DOLLARS] * 3, answers=["stop"] * 3, price=PRICE, write=("src",), budget=Decimal(10)
    ) as driver:
        driver.session.budget_enforcer.note_subscription()
        for _ in range(3):
            await driver.turn("go")
    assert endings(driver)[-1] == "budget"
    assert cost_text(driver.session.meter(), DARK).plain.endswith(" of $10.00 API equivalent")


def test_windows_show_fullest_first_and_without_those_that_have_reset():
    soon = time() + 600
    windows = (PlanWindow("weekly", 0.1), PlanWindow("5-hour", 0.42, soon), PlanWindow("old", 1, time() - 1))
    meter = Metered(Usage(), Decimal(0), None, None, plan_windows=windows)
    assert [text.plain for text in window_texts(meter, DARK)] == [
        f"5-hour 42%, resets {reset_time(soon)}",
        "weekly 10%",
    ]


def test_figures_that_cannot_be_right_are_dropped():
    assert plausible_window(PlanWindow("weekly", float("nan"), time() * 1000)) == PlanWindow("weekly")
    assert PlanLimitReached("The plan is used up.", time() * 1000).resets_at is None
