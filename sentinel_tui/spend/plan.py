"""A subscription's usage windows, as its agent reports them."""

from datetime import date, datetime

from msgspec import Struct


class PlanWindow(Struct, frozen=True):
    """One period over which a plan limits use."""

    name: str
    """Short, and in words for a person: `5-hour`, `weekly`, `weekly Opus`."""
    share_used: float | None = None
    """1 is all of it. None where the agent does not say."""
    resets_at: float | None = None
    """In seconds since 1970."""


def reset_time(resets_at: float) -> str:
    """In local time, such as `14:30`, or `Mon 4 Jan 14:30` on another day."""
    moment = datetime.fromtimestamp(resets_at)
    if moment.date() == date.today():
        return f"{moment:%H:%M}"
    return f"{moment:%a} {moment.day} {moment:%b %H:%M}"
