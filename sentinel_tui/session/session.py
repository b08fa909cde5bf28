"""One session: what a view may ask of it. `parts.py` builds it."""

import asyncio
from collections.abc import Callable, Sequence

from sentinel_tui.agents.controls import Image
from sentinel_tui.journal.cards import Answer
from sentinel_tui.journal.events import (
    Event,
    Metered,
    Stored,
)
from sentinel_tui.session.parts import SessionParts
from sentinel_tui.session.turn import Prompt

MAX_PROMPT = 1_000_000


class Session(SessionParts):
    """One agent at work in one tree, under supervision. Views send it prompts and answers, and hear its events."""

    @property
    def queued(self) -> list[Prompt]:
        """The prompts that wait for a turn of their own."""
        return list(self._turns.queue)

    def past(self) -> list[Stored]:
        return self.bus.events()

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self.bus.listeners.append(listener)

    def unsubscribe(self, listener: Callable[[Event], None]) -> None:
        self.bus.listeners.remove(listener)

    def meter(self) -> Metered:
        return self.budget_enforcer.meter()

    async def open(self) -> None:
        """Sets up the sandbox and takes the first checkpoint, once. `start` does this too."""
        async with self._opening:
            if not self._is_open:
                await asyncio.gather(self.commands.open(), self.timeline.open(), self.minter.open())
                self._is_open = True

    async def set_up_worktree(self) -> None:
        """Runs a new worktree's set-up command, or asks about it. Each turn does this too."""
        if self._setup:
            self.notes.add(await self._setup.before_turn())

    async def start(self) -> None:
        """Opens the session and starts the agent. A fault is shown, and the next prompt tries again."""
        if not self._is_closed:
            self.ledger_watch.start()
            # An agent's own screen is not restarted, so it keeps the set-up that it was started with.
            is_settled = self._native is not None and self.lifecycle.agent is not None
            if not is_settled and await self.trust.settle():
                await self.lifecycle.renew()
        await self.lifecycle.start()

    def send(
        self,
        text: str,
        typed: str | None = None,
        *,
        again: bool = False,
        steers: bool = False,
        images: Sequence[Image] = (),
    ) -> None:
        """Starts a turn, or queues it behind the one that runs. Only `typed`, the part not pasted, can mint.

        With `again` it goes on with a turn that was cut short, and does not count against the limit in turns.
        With `steers` it goes into the turn that runs, and no further call runs before the agent has it.
        """
        if len(text) > MAX_PROMPT:
            self.bus.notice("error", f"That prompt has {len(text):,} characters. The limit is {MAX_PROMPT:,}.")
            return
        prompt = Prompt(text, typed=text if typed is None else typed, continues=again, images=tuple(images))
        if steers:
            self._turns.steer(prompt)
        else:
            self._turns.send(prompt)

    def compact(self, instructions: str = "") -> None:
        """Queues a turn in which the agent sums up its conversation. Raises SessionError if it cannot."""
        self.controls.require("compact")
        self._turns.send(Prompt(f"/compact {instructions}".strip(), typed="", compaction=instructions))

    def run_own_command(self, command: str) -> None:
        """Runs a shell command as the person, beside any turn. `interrupt` ends it."""
        task = self._spawn(self._own_commands.run(command))
        self._own_command_tasks.add(task)
        task.add_done_callback(self._own_command_tasks.discard)
        task.add_done_callback(lambda _: self._show_activity())
        self._show_activity()

    async def idle(self) -> None:
        """Waits until no turn is running or queued, and all that happened is in the journal."""
        while pending := {task for task in (self._turns.task, *self._other_tasks) if task}:
            await asyncio.wait(pending)
        await self.bus.flush()

    def answer(self, card_id: str, value: str, text: str = "") -> None:
        self._cards.answer(card_id, Answer(value, text))

    def fail(self, error: Exception) -> None:
        """For a fault that a view met in calling the agent. It is shown, and the agent is ended."""
        self._spawn(self.lifecycle.fail(error))

    def interrupt(self) -> None:
        """Stops the turn that runs, and drops those that are queued. What runs in the background goes on."""
        for task in self._own_command_tasks:
            task.cancel()
        self._turns.interrupt()
        was_plan_waiting = self.planning.withdraw_card()
        is_at_work = not self.lifecycle.resting.is_set() or (self._cards and not was_plan_waiting)
        if self.current_turn.task is None and is_at_work:
            self._spawn(self.lifecycle.stop_unprompted())

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self.lifecycle.retire()
        self.ledger_watch.stop()
        self.interrupt()
        await self.idle()
        # First, or a job that the agent reports as ended could be found still dying, and be reported anew.
        self.tool_calls.jobs.close()
        async with self.lifecycle.launching:
            await self.lifecycle.drop()
        self.tool_calls.background.close()
        await self.commands.close()
        await self.timeline.close()
        self._worker.close()
        await self.bus.flush()
        self.journal.close()
        self._lock.close()
        if self._worktree_lock:
            self._worktree_lock.close()
