"""Who pays for Claude Code's requests, and how much of a subscription's windows is used."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sentinel_tui.agents.protocol import Host, PlanLimitReached
from sentinel_tui.spend.plan import PlanWindow

_WINDOW_NAMES = {
    "five_hour": "5-hour",
    "seven_day": "weekly",
    "seven_day_opus": "weekly Opus",
    "seven_day_sonnet": "weekly Sonnet",
    "overage": "extra usage",
}


class Plan:
    """Passes on what Claude Code says of its account."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._is_subscription = False
        self.limit_reached: PlanLimitReached | None = None
        """Set while the plan refuses requests."""

    def note_account(self, account: Mapping[str, Any]) -> None:
        self._is_subscription = _is_subscription(account)
        if self._is_subscription:
            self._host.note_subscription()

    def note_limits(self, info: Mapping[str, Any]) -> None:
        """Takes the content of a `rate_limit_event`."""
        is_extra_usage = bool(info.get("isUsingOverage"))
        is_refused = info.get("status") == "rejected"
        windows = dict(info.get("unifiedWindows") or {})
        kind = info.get("rateLimitType")
        if kind and is_refused:
            windows[kind] = {"utilization": 1.0, "resetsAt": info.get("resetsAt")}
        elif kind:
            windows.setdefault(kind, info)
        self._host.note_plan_windows(
            [PlanWindow(_name(key), each.get("utilization"), each.get("resetsAt")) for key, each in windows.items()]
        )
        if self._is_subscription:
            self._host.note_subscription(pays=not is_extra_usage)
        self.limit_reached = None
        if kind and is_refused and not is_extra_usage:
            cause = f"Claude Code has reached its plan's {_name(kind)} limit."
            self.limit_reached = PlanLimitReached(cause, info.get("resetsAt"))

    def note_windows(self, reported: Sequence[Mapping[str, Any]]) -> None:
        """Takes the windows that the plugin reads. Only a subscription has them, and past one, usage is charged."""
        windows = [
            PlanWindow(_name(each["kind"]), each["percentUsed"] / 100, _seconds(each.get("resetsAt")))
            for each in reported
            if each["kind"] in _WINDOW_NAMES
        ]
        if windows:
            self._host.note_plan_windows(windows)
            self._host.note_subscription(pays=all(each["percentUsed"] < 100 for each in reported))


def _seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None


def _name(kind: str) -> str:
    return _WINDOW_NAMES.get(kind, kind.replace("_", " "))


def _is_subscription(account: Mapping[str, Any]) -> bool:
    """A key or a cloud provider is billed by the token, even beside a login."""
    if account.get("apiKeySource", "none") != "none" or account.get("apiProvider", "firstParty") != "firstParty":
        return False
    return bool(account.get("subscriptionType")) or account.get("tokenSource") == "CLAUDE_CODE_OAUTH_TOKEN"
