"""Which limits are in force: the options, then the user's config, then the defaults, all under the repository's."""

import re
from decimal import Decimal

from msgspec.structs import replace

from sentinel_tui.journal.options import Options
from sentinel_tui.spend import reservations
from sentinel_tui.spend.reservations import DOLLARS, TOKENS, Amounts, Limit, Unit
from sentinel_tui.spend.store import SpendStore, today
from sentinel_tui.workspace.config import BudgetTable, Config

OPTION_NAMES = {
    DOLLARS: "budget",
    TOKENS: "token_limit",
    reservations.TURNS: "turn_limit",
    reservations.TIME: "time_limit",
    reservations.DAILY_DOLLARS: "daily_budget",
}
EVERY_LIMIT = (*OPTION_NAMES, reservations.DAILY_TOKENS, reservations.DAILY_TURNS, reservations.DAILY_TIME)
LOOP_ROUNDS = Decimal(20)
LOOP_SECONDS = Decimal(2 * 3600)
NIGHT_SECONDS = Decimal(12 * 3600)


def given_in(options: Options) -> dict[Limit, Decimal]:
    return {
        limit: Decimal(value) for limit, name in OPTION_NAMES.items() if (value := getattr(options, name)) is not None
    }


def with_limits(options: Options, amounts: Amounts) -> Options:
    """Daily ones are left out: they belong to the day, and must not stay with a session."""
    changes = {
        OPTION_NAMES[limit]: amount if limit == DOLLARS else int(amount)
        for limit, amount in amounts.items()
        if not limit.is_daily
    }
    return replace(options, **changes)


def asked_for(options: Options, config: Config, *units: Unit) -> Amounts:
    """The limits in these units that anyone set, which no default is."""
    asked = _set_in(config.repository_budget) | _set_in(config.budget) | given_in(options)
    return {limit: amount for limit, amount in asked.items() if limit.unit in units}


def in_words(amounts: Amounts) -> str:
    return ", ".join(limit.words(amount) + " a day" * limit.is_daily for limit, amount in amounts.items())


def in_rounds(words: str) -> str:
    """A loop's turns are its rounds."""
    return re.sub(r"\bturn(?=s?\b)", "round", words)


def as_options(amounts: Amounts) -> str:
    flags = {reservations.TURNS: "rounds", reservations.TIME: "time"}
    words = {"dollars": "{:.2f}", "time": "{:.0f}s"}
    return "".join(
        f" --{flags.get(limit, OPTION_NAMES[limit]).replace('_', '-')} {words.get(limit.unit, '{:.0f}').format(amount)}"
        for limit, amount in amounts.items()
        if limit in OPTION_NAMES
    )


def _set_in(table: BudgetTable) -> dict[Limit, Decimal]:
    return {limit: amount for limit in EVERY_LIMIT if (amount := table.amount(limit.key)) is not None}


def _defaults(own: Amounts, options: Options, *, is_attended: bool) -> dict[Limit, Decimal]:
    """A loop's time is always limited, or an outage could last for ever."""
    defaults = {} if own.keys() & {DOLLARS, TOKENS} else {DOLLARS: reservations.DEFAULT_DOLLARS}
    if is_attended or not options.loop:
        return defaults
    if any(not limit.is_daily for limit in own):
        return defaults | {reservations.TIME: NIGHT_SECONDS}
    return defaults | {reservations.TIME: LOOP_SECONDS} | ({reservations.TURNS: LOOP_ROUNDS} if options.until else {})


class Limits:
    def __init__(
        self, spend_store: SpendStore, session: str, options: Options, config: Config, *, is_attended: bool
    ) -> None:
        self._spend_store = spend_store
        self._session = session
        self.own = _set_in(config.budget) | given_in(options)
        self._caps = _set_in(config.repository_budget)
        self.defaults = _defaults(self.own, options, is_attended=is_attended)
        self.in_dollars = asked_for(options, config, "dollars")

    def in_force(self) -> dict[Limit, Decimal]:
        amounts = {}
        for limit in EVERY_LIMIT:
            if (base := self._base(limit)) is not None:
                raised = self._spend_store.raised(self._scope(limit), limit.key, base) or base
                if limit.is_daily:
                    amounts[limit] = raised
                else:
                    amounts[limit] = min(raised, self.own.get(limit, raised))
        return amounts

    def uncountable(self) -> Limit | None:
        """A dollar limit that was asked for, and has no token limit to stand in when a price is unknown."""
        for limit in (DOLLARS, reservations.DAILY_DOLLARS):
            if limit in self.in_dollars and Limit("tokens", limit.is_daily) not in self.own:
                return limit
        return None

    def lift(self, limit: Limit, amount: Decimal) -> None:
        """A daily limit rises for today alone, in every session that has the same one. A default stays unstored."""
        if limit in self.own and not limit.is_daily:
            self.own[limit] = amount
        if (base := self._base(limit)) is not None and base < amount:
            self._spend_store.note_raised(self._scope(limit), limit.key, base, amount)

    def _base(self, limit: Limit) -> Decimal | None:
        amounts = ((self.defaults | self.own).get(limit), self._caps.get(limit))
        return min((each for each in amounts if each is not None), default=None)

    def _scope(self, limit: Limit) -> str:
        if limit.is_daily:
            return today()
        return self._session
