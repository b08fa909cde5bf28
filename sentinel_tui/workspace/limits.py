"""Reads a session's limits from its options and the config files, and writes raised ones back to the options."""

from decimal import Decimal

from msgspec.structs import replace

from sentinel_tui.journal.options import Options
from sentinel_tui.spend.limits import (
    DAILY_DOLLARS,
    DOLLARS,
    EVERY_LIMIT,
    TIME,
    TOKENS,
    TURNS,
    Amounts,
    Limit,
    Limits,
    Unit,
    default_limits,
)
from sentinel_tui.workspace.config import BudgetTable, Config

_OPTION_NAMES = {
    DOLLARS: "budget",
    TOKENS: "token_limit",
    TURNS: "turn_limit",
    TIME: "time_limit",
    DAILY_DOLLARS: "daily_budget",
}


def session_limits(session: str, options: Options, config: Config, *, is_loop: bool) -> Limits:
    own = _in_table(config.budget) | _in_options(options)
    return Limits(
        session,
        own=own,
        repository=_in_table(config.repository_budget),
        defaults=default_limits(own, is_loop=is_loop, has_check=bool(options.until)),
    )


def asked_for(options: Options, config: Config, *units: Unit) -> Amounts:
    """The limits in these units that the user or the repository set. Defaults are left out."""
    asked = _in_table(config.repository_budget) | _in_table(config.budget) | _in_options(options)
    return {limit: amount for limit, amount in asked.items() if limit.unit in units}


def with_limits(options: Options, amounts: Amounts) -> Options:
    """Daily limits are left out: they belong to the day, and must not stay with a session."""
    changes: dict[str, Decimal | int] = {}
    for limit, amount in amounts.items():
        if limit == DOLLARS:
            changes[_OPTION_NAMES[limit]] = amount
        elif not limit.is_daily:
            changes[_OPTION_NAMES[limit]] = int(amount)
    return replace(options, **changes)


def _in_options(options: Options) -> dict[Limit, Decimal]:
    values = {limit: getattr(options, name) for limit, name in _OPTION_NAMES.items()}
    return {limit: Decimal(value) for limit, value in values.items() if value is not None}


def _in_table(table: BudgetTable) -> dict[Limit, Decimal]:
    amounts = {limit: table.amount(limit.key) for limit in EVERY_LIMIT}
    return {limit: amount for limit, amount in amounts.items() if amount is not None}
