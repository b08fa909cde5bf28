"""Asks about a write that the tracer holds, because saving what it replaces would pass the size limit."""

from collections.abc import Callable

from sentinel_tui.cards.answers import ALLOW_LOSS, SESSION
from sentinel_tui.cards.held_write import held_write_card
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.minting import Minter


class HeldWrites:
    """One answer settles all of a command's writes past the limit."""

    def __init__(self, monitor: Monitor, bus: EventBus, approver: Approver, minter: Minter) -> None:
        self._monitor = monitor
        self._bus = bus
        self._approver = approver
        self._minter = minter

    async def may_go_unsaved(self, call: ToolCall, path: str, size: int, tell_agent: Callable[[str], None]) -> bool:
        """`size` is how many bytes the command would have had saved."""
        requirements = self._monitor.to_write_unsaved(call, path)
        if not requirements:
            return True
        card = held_write_card(call, requirements, size)
        answer = await self._approver.ask(card)
        if answer.value == ALLOW_LOSS.value:
            await self._minter.grant(call.principal, requirements, SESSION, call.summary)
            return True

        async def build_card() -> Card:
            return card

        refused = f"A write to {self._monitor.locations.shown(path)} was refused: undo has no room to save the file."
        if answer is UNANSWERED:
            await self._approver.park_after_step(call, requirements, build_card)
            self._bus.notice("warning", refused)
        tell_agent(f"{refused} Do not try to get around it. {answer.text}".rstrip())
        return False
