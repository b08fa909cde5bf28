"""How a loop waits when a subscription's window is used up."""

from time import time

from sentinel_tui.agents.protocol import PlanLimitReached
from sentinel_tui.loop.controls import Controls
from sentinel_tui.session.session import Session
from sentinel_tui.spend.plan import next_reset, reset_time

CLOCK_MARGIN_SECONDS = 1


async def wait_for_reset(session: Session, controls: Controls, fault: PlanLimitReached, *, backoff: float) -> None:
    """Waits for the reset, a pause or a stop. The session's clock does not run, so this is not working time.

    `backoff` is the seconds to wait where the reset time is unknown, or has passed.
    """
    resets_at = fault.resets_at or next_reset(session.meter().plan_windows)
    why, until = fault.cause, time() + backoff
    if resets_at and resets_at > time():
        why = f"{fault.cause} It resets at {reset_time(resets_at)}."
        until = resets_at + CLOCK_MARGIN_SECONDS
    await controls.pause(why, lambda: controls.is_paused, until)
