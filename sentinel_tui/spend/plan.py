"""A subscription's usage windows, as its agent reports them."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from time import time

from msgspec import Struct

LONGEST_WINDOW_SECONDS = 366 * 24 * 3600


class PlanWindow(Struct, frozen=True):
    """One period over which a plan limits use."""

    name: str
    """Short, and in words for a person: `5-hour`, `weekly`, `weekly Opus`."""
    share_used: float | None = None
    """1 is all of it. None where the agent does not say."""
    resets_at: float | None = None
    """In seconds since 1970."""


def plausible_reset(resets_at: float | None) -> float | None:
    """None for a time that no plan could mean, such as one in milliseconds."""
    if resets_at and 0 < resets_at < time() + LONGEST_WINDOW_SECONDS:
        return resets_at
    return None


def plausible_window(window: PlanWindow) -> PlanWindow:
    """Without any figure that cannot be right."""
    share = window.share_used
    if share is not None and not 0 <= share < math.inf:
        share = None
    return PlanWindow(window.name, share, plausible_reset(window.resets_at))


def current_windows(windows: Iterable[PlanWindow]) -> list[PlanWindow]:
    """Those that have not reset since they were reported, the fullest first."""
    current = [window for window in windows if window.resets_at is None or window.resets_at > time()]
    return sorted(current, key=lambda window: window.share_used or 0, reverse=True)


def next_reset(windows: Iterable[PlanWindow]) -> float | None:
    """When every window that is used up will have reset."""
    used_up = [window for window in windows if (window.share_used or 0) >= 1]
    return max((window.resets_at for window in used_up if window.resets_at), default=None)


def reset_time(resets_at: float) -> str:
    """In local time, such as `14:30` today, `Mon 14:30` within a week, and else `4 Jan 14:30`."""
    moment = datetime.fromtimestamp(resets_at)
    days_ahead = (moment.date() - date.today()).days
    if days_ahead == 0:
        return f"{moment:%H:%M}"
    if 0 < days_ahead < 7:
        return f"{moment:%a %H:%M}"
    return f"{moment.day} {moment:%b %H:%M}"
