import random
from decimal import Decimal

import pytest

from sentinel_tui.journal.events import LoopPaused, LoopStarted, Metered, RoundEnded
from sentinel_tui.journal.gauges import roughly
from sentinel_tui.spend.usage import Usage
from sentinel_tui.ui.loop import dashboard
from sentinel_tui.ui.loop.plot import plot
from sentinel_tui.ui.loop.rounds import round_page, round_rows
from sentinel_tui.ui.loop.status import LoopStatus
from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.spend.limits import cost_text, other_limits

DARK = palettes()["dark"]


def ended(number, cost, output=""):
    return RoundEnded(number, None if cost is None else Decimal(cost), 60, "", 0, False, output, 0)


def test_the_plot_fits_and_never_loses_the_dearest_round():
    chance = random.Random(1)
    for _ in range(100):
        rounds = [ended(number, "0.01") for number in range(1, chance.choice((2, 9, 70, 1001)))]
        chosen = chance.randrange(len(rounds))
        rounds[chosen] = ended(chosen + 1, "9")
        width, height = chance.randint(24, 120), chance.randint(3, 8)
        rows = plot(rounds, None, DARK, width, height).plain.split("\n")
        assert len(rows) == height
        assert max(map(len, rows[:-1])) <= width
        assert rows[0].replace(" ", "").rstrip("█") == "$9.00┤"
        assert "█" in rows[0]
        listed = round_rows(rounds, chosen, DARK, 60, height).plain
        assert "$9.00" in listed
        assert len(listed.split("\n")) == min(height, len(rounds))


def test_an_unknown_price_is_never_drawn_as_nothing_spent():
    progress = LoopStatus(Metered(Usage(500), None, None, 1000, seconds=60))
    progress.add(ended(1, None))
    texts = dashboard.gauges(progress, DARK, 50), dashboard.pace(progress, DARK), plot(progress.rounds, 0, DARK, 40, 5)
    assert "$" not in "".join(text.plain for text in texts)
    assert "30,000 tokens an hour" in texts[1].plain


def test_the_pace_is_that_of_the_latest_rounds_and_names_the_first_limit():
    progress = LoopStatus(Metered(Usage(), Decimal(6), Decimal(9), None, 15, 100, 900, 36_000))
    for event in [LoopStarted("task", None, "", 1), *(ended(n, "1" if n <= 5 else "0.1") for n in range(1, 16))]:
        progress.add(event)
    assert "$6.00 an hour · the budget in about 30m" in dashboard.pace(progress, DARK).plain


def test_a_checks_output_stays_text():
    assert "[bold]\\x1b[2J" in round_page(ended(1, "1", "[bold]\x1b[2J"), DARK).plain


def test_a_sessions_meter_gives_the_limits_that_are_set_nearest_first():
    meter = Metered(Usage(), Decimal(1), Decimal(5), None, 1, 10, 60, None, Decimal(9), Decimal(10), True)
    assert cost_text(meter, DARK).plain == "$1.00 of $5.00 API equivalent"
    assert [text.plain for text in other_limits(meter, DARK)] == ["$9.00 of $10.00 today", "1 of 10 turns"]


@pytest.mark.parametrize(
    ("seconds", "words"), [(0, "0s"), (59.6, "59s"), (90, "1m 30s"), (754, "12m"), (5400, "1h 30m")]
)
def test_durations(seconds, words):
    assert roughly(seconds) == words


def test_the_reason_for_a_pause_is_wrapped_and_not_cut():
    progress = LoopStatus(Metered(Usage(), None, None, None))
    progress.add(LoopPaused("The next request could take up to $0.29, but the budget has $0.10 left."))
    rows = dashboard.brief(progress, DARK, 78).plain.split("\n")
    assert max(map(len, rows)) <= 78
    assert " ".join(" ".join(rows).split()).endswith("has $0.10 left. Closing this screen ends it.")
