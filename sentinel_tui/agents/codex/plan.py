"""A ChatGPT plan as Codex reports it: its windows, whether it pays, and when it resets."""

import re
from datetime import date, datetime

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import Host, PlanLimitReached
from sentinel_tui.spend.plan import PlanWindow, current_windows, next_reset

_NAMES = {24 * 60: "daily", 7 * 24 * 60: "weekly", 30 * 24 * 60: "monthly"}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TRY_AGAIN = (
    rf"[Tt]ry again at (?:(?P<month>{'|'.join(_MONTHS)}) (?P<day>\d+)\w\w, (?P<year>\d{{4}}) )?"
    r"(?P<hour>\d+):(?P<minute>\d\d) (?P<half>[AP]M)"
)


class Plan:
    """Follows Codex's reports of its rate limits, and passes them to the host."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._windows: dict[str, PlanWindow] = {}
        self._is_subscription = False
        self._has_credits = False
        self.pays = False

    def note_subscription(self) -> None:
        self._is_subscription = True
        self._note_payer()

    def update(self, limits: Message) -> None:
        """A report leaves out what it does not know."""
        windows = [_window(limits, key) for key in ("primary", "secondary") if limits.get(key)]
        if windows:
            self._windows |= {window.name: window for window in windows}
            self._host.note_plan_windows(windows)
        if limits.get("credits"):
            self._has_credits = limits["credits"]["hasCredits"]
        self._note_payer()

    def limit_reached(self, message: str) -> PlanLimitReached:
        """`message` is Codex's own, which gives the time only to the minute."""
        resets_at = next_reset(self._full_windows()) or _stated_reset(message)
        return PlanLimitReached("Codex has reached your plan's usage limit.", resets_at)

    def _note_payer(self) -> None:
        # Past a full window, Codex goes on with credits that were bought.
        is_on_credits = self._has_credits and bool(self._full_windows())
        pays = self._is_subscription and not is_on_credits
        if pays != self.pays:
            self.pays = pays
            self._host.note_subscription(pays=pays)

    def _full_windows(self) -> list[PlanWindow]:
        return [window for window in current_windows(self._windows.values()) if (window.share_used or 0) >= 1]


def _window(limits: Message, key: str) -> PlanWindow:
    reported = limits[key]
    minutes = reported.get("windowDurationMins")
    if not minutes:
        name = key
    elif minutes in _NAMES:
        name = _NAMES[minutes]
    elif minutes % 60 == 0:
        name = f"{minutes // 60}-hour"
    else:
        name = f"{minutes}-minute"
    # Some models have windows of their own.
    if limits.get("limitId") not in (None, "codex"):
        name = f"{name} {limits.get('limitName') or limits['limitId']}"
    return PlanWindow(name, share_used=reported["usedPercent"] / 100, resets_at=reported.get("resetsAt"))


def _stated_reset(message: str) -> float | None:
    """The end of the minute that the message names, in local time."""
    found = re.search(_TRY_AGAIN, message)
    if not found:
        return None
    day = date.today()
    if found["month"]:
        day = date(int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"]))
    hour = int(found["hour"]) % 12
    if found["half"] == "PM":
        hour += 12
    return datetime(day.year, day.month, day.day, hour, int(found["minute"])).timestamp() + 60
