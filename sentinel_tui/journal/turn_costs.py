"""What the journal adds to a session's checkpoints: its prompts, its sub-agents' roles, and what each part cost."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import closing
from decimal import Decimal
from operator import itemgetter
from pathlib import Path

from sentinel_tui.journal.events import Prompted, Spawned
from sentinel_tui.journal.store import Journal


class TurnCosts:
    """A cost is None where a request's price is unknown, or the journal does not hold the turn."""

    def __init__(self, journal: Journal, session: str) -> None:
        self.prompts = {
            each.turn: each for each in journal.events(session, only=Prompted) if isinstance(each, Prompted)
        }
        spawned = journal.events(session, only=Spawned)
        self.roles = {each.principal: each.role for each in spawned if isinstance(each, Spawned)}
        self._costs = journal.spend.costs(session)

    def turn_cost(self, turn: int) -> Decimal | None:
        following = self.prompts.get(turn + 1)
        return self.step_cost(turn, 0, following.at if following else math.inf)

    def step_cost(self, turn: int, since: float, until: float) -> Decimal | None:
        """The turn's requests that ended after `since`, the time of the step before."""
        if turn not in self.prompts:
            return None
        since = max(since, self.prompts[turn].at)
        first, last = (bisect_right(self._costs, moment, key=itemgetter(0)) for moment in (since, until))
        known = [cost for _, cost in self._costs[first:last] if cost is not None]
        if len(known) < last - first:
            return None
        return sum(known, Decimal(0))


def read_turn_costs(journal_file: Path, sessions: Iterable[str]) -> dict[str, TurnCosts]:
    """Opens its own connection, so any thread may call it."""
    with closing(Journal(journal_file)) as journal:
        return {session: TurnCosts(journal, session) for session in sessions}
