"""Asks about a write that the tracer holds, because saving what it replaces would pass the size limit."""

import asyncio
from typing import TYPE_CHECKING

from sentinel_tui.cards.answers import ALLOW_LOSS, SESSION
from sentinel_tui.cards.held_write import held_write_card
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.sandbox.tracer.messages import LimitAnswer
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.step import Step

if TYPE_CHECKING:
    from sentinel_tui.sandbox.tracer.client import WaitingWrite


class HeldWrites:
    """One answer settles all of a command's writes past the limit."""

    def __init__(
        self, *, monitor: Monitor, bus: EventBus, approver: Approver, minter: Minter, sandbox: Sandbox
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._approver = approver
        self._minter = minter
        self._sandbox = sandbox
        self._loop: asyncio.AbstractEventLoop | None = None
        self._steps: dict[str, Step] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        sandbox.on_waiting_write = self._on_waiting

    def begin(self, step: Step) -> None:
        self._loop = asyncio.get_running_loop()
        self._steps[step.mark] = step

    def end(self, step: Step) -> None:
        """Withdraws the step's card. From now on such writes of its background processes are refused."""
        self._steps.pop(step.mark, None)
        asking = self._asking.get(step.mark)
        if asking:
            asking.cancel()

    def _on_waiting(self, write: "WaitingWrite") -> None:
        """Runs on the tracer's thread."""
        if self._loop:
            self._loop.call_soon_threadsafe(self._start_asking, write)

    def _start_asking(self, write: "WaitingWrite") -> None:
        task = self._asking[write.mark] = asyncio.create_task(self._settle(write))
        task.add_done_callback(lambda _: self._asking.pop(write.mark, None))

    async def _settle(self, write: "WaitingWrite") -> None:
        answer: LimitAnswer = "refuse"
        step = self._steps.get(write.mark)
        try:
            if step is None:
                self._bus.notice("warning", self._refusal(write))
            elif await self._may_go_unsaved(step, write):
                answer = "skip"
        finally:
            await asyncio.shield(self._sandbox.answer_write(write.mark, answer))

    def _refusal(self, write: "WaitingWrite") -> str:
        return f"A write to {self._monitor.locations.shown(write.path)} was refused: there is no room to save the file."

    async def _may_go_unsaved(self, step: Step, write: "WaitingWrite") -> bool:
        call = step.call
        requirements = self._monitor.to_write_unsaved(call, write.path)
        if not requirements:
            return True
        card = held_write_card(call, requirements, write.size)
        answer = await self._approver.ask(card)
        if answer.value == ALLOW_LOSS.value:
            await self._minter.grant(call.principal, requirements, SESSION, call.summary)
            return True

        async def build_card() -> Card:
            return card

        refused = self._refusal(write)
        if answer is UNANSWERED:
            await self._approver.park_after_step(call, requirements, build_card)
            self._bus.notice("warning", refused)
        step.was_refused_room = True
        step.notes.append(f"{refused} Do not try to get around it. {answer.text}".rstrip())
        return False
