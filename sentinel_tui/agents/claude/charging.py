"""When what Claude Code has used is charged, and when its own totals are needed for that."""

from collections.abc import Awaitable, Callable

from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.replies import Frame
from sentinel_tui.agents.claude.totals import Totals
from sentinel_tui.agents.claude.watchdog import Watchdog
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN


class Charging:
    """Settles the meter between requests. `totals` asks Claude Code for its usage by model."""

    def __init__(
        self,
        meter: Meter,
        calls: Calls,
        turns: TurnMachine,
        watchdog: Watchdog,
        *,
        totals: Callable[[], Awaitable[Totals]],
        is_resumed: bool,
    ) -> None:
        self._meter = meter
        self._calls = calls
        self._turns = turns
        self._watchdog = watchdog
        self._totals = totals
        self._unspent_resume = is_resumed

    async def about_to_spend(self) -> None:
        # Until here, any totals that a resumed process reports are from before, and already charged.
        if self._unspent_resume:
            self._meter.start_from(await self._totals())
            self._unspent_resume = False

    async def settle(self, principal: str) -> None:
        """Charges all that an agent has used, now that it is between requests."""
        await self._meter.settle(principal)
        if not self._calls.may_make_side_requests:
            await self._meter.settle_side_requests()
        # A sub-agent has no result of its own to bring the totals.
        needs_totals = self._meter.needs_totals or principal != MAIN
        if needs_totals and not (self._unspent_resume or self._turns.fault):
            await self._watchdog.answered(self._read_totals())

    async def settle_whole_reply(self) -> None:
        await self._meter.settle_whole_reply()
        await self.settle(MAIN)

    def read_result(self, result: Frame) -> None:
        totals = result.get("modelUsage")
        if totals and not self._unspent_resume:
            self._meter.read_totals(totals)
        self._meter.settle_later(MAIN)

    async def _read_totals(self) -> None:
        self._meter.read_totals(await self._totals())
