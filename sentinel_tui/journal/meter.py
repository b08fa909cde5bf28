"""A session's meter: its spend and limits as one event, which is also stored for other processes to show."""

from msgspec import json
from msgspec.structs import replace

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.spend.format import dollars
from sentinel_tui.spend.limits import DAILY_DOLLARS, DOLLARS, TIME, TOKENS, TURNS
from sentinel_tui.spend.plan import PlanWindow
from sentinel_tui.spend.session_spend import Balance


def meter_of(
    balance: Balance,
    *,
    expects_unpriced: bool,
    has_own_budget: bool,
    is_subscription: bool,
    plan_windows: tuple[PlanWindow, ...],
) -> Metered:
    totals, limits = balance.session, balance.limits
    cost = totals.cost
    if expects_unpriced and not totals.requests:
        cost = None
    # The default budget cannot be kept at an unknown price, so it is not shown.
    dollar_limit = None
    if cost is not None or has_own_budget:
        dollar_limit = limits.get(DOLLARS)
    day_cost = None
    if DAILY_DOLLARS in limits:
        day_cost = balance.day.cost
    whole = {limit: int(amount) for limit, amount in limits.items()}
    return Metered(
        usage=totals.usage,
        cost=cost,
        dollar_limit=dollar_limit,
        token_limit=whole.get(TOKENS),
        turns=totals.turns,
        turn_limit=whole.get(TURNS),
        seconds=totals.seconds,
        time_limit=whole.get(TIME),
        day_cost=day_cost,
        day_limit=limits.get(DAILY_DOLLARS),
        is_equivalent=totals.is_equivalent or (is_subscription and not totals.requests),
        equivalent_cost=totals.equivalent_cost,
        limit_counts_equivalent=not balance.is_budget_default,
        plan_windows=plan_windows,
    )


def charged_and_equivalent(meter: Metered) -> str:
    """For a session that has both real charges and requests that a subscription paid for."""
    charged = (meter.cost or meter.equivalent_cost) - meter.equivalent_cost
    return f"{dollars(charged)} + {dollars(meter.equivalent_cost)} API equivalent"


def save_meter(journal: Journal, session: str, meter: Metered) -> None:
    journal.spend.save_meter(session, json.encode(meter))


def stored_meter(journal: Journal, session: str, options: Options) -> Metered:
    """The meter of a session that another process runs, or ran."""
    totals, body = journal.spend.totals("session", session), journal.spend.meter(session)
    if body is None:
        return Metered(
            usage=totals.usage,
            cost=totals.cost,
            dollar_limit=options.budget,
            token_limit=options.token_limit,
            turn_limit=options.turn_limit,
            time_limit=options.time_limit,
            is_equivalent=totals.is_equivalent,
            equivalent_cost=totals.equivalent_cost,
        )
    meter = json.decode(body, type=Metered)
    if totals.requests:
        return replace(
            meter,
            usage=totals.usage,
            cost=totals.cost,
            is_equivalent=totals.is_equivalent,
            equivalent_cost=totals.equivalent_cost,
        )
    return meter
