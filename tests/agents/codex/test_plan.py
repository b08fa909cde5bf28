from datetime import datetime, timedelta
from time import time
from types import SimpleNamespace

from sentinel_tui.agents.codex.plan import Plan


def test_credits_past_a_full_window_are_real_charges():
    payers, windows = [], []
    plan = Plan(SimpleNamespace(note_subscription=lambda pays: payers.append(pays), note_plan_windows=windows.extend))
    plan.note_subscription()
    for percent in (40, 100, 100, 0):
        weekly = {"usedPercent": percent, "windowDurationMins": 10080, "resetsAt": time() + 600}
        plan.update({"secondary": weekly, "credits": {"hasCredits": True}})
    assert payers == [True, False, True]
    assert (windows[0].name, windows[0].share_used) == ("weekly", 0.4)


def test_a_reset_on_another_day_is_read_from_the_message():
    day = datetime.now() + timedelta(days=3)
    when = f"{day:%b} {day.day}th, {day.year} 12:05 AM"
    error = Plan(None).limit_reached(f"You've hit your usage limit. Try again at {when}.")
    assert error.resets_at == datetime(day.year, day.month, day.day, 0, 6).timestamp()
