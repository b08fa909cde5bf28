"""One session: its turns, and what a view may ask of it."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from sentinel_tui.agents.protocol import AgentError, BudgetReached
from sentinel_tui.agents.script import Script
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.journal.cards import Answer
from sentinel_tui.journal.events import (
    Activity,
    Became,
    Checkpointed,
    Ending,
    Event,
    Metered,
    Minted,
    Prompted,
    Stored,
    TurnEnded,
)
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.agent_lifecycle import AgentLifecycle
from sentinel_tui.session.checkpoint_router import Suspect
from sentinel_tui.session.services import SessionServices
from sentinel_tui.session.undo_note import undo_note
from sentinel_tui.workspace.config import Config, load_config
from sentinel_tui.workspace.policy_loader import session_monitor
from sentinel_tui.workspace.workspace import Workspace

MAX_PROMPT = 1_000_000


class Session:
    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        *,
        resume: str | None = None,
        script: Script | None = None,
        attended: bool = True,
        build_monitor: Callable[[Workspace, Options], Monitor] | None = None,
        config: Config | None = None,
    ) -> None:
        """Unattended, whatever would be asked is refused."""
        config = config or load_config(workspace)
        build_monitor = build_monitor or partial(session_monitor, config=config)
        self.parts = parts = SessionServices(self, workspace, options, config, resume, build_monitor, attended=attended)
        self.lifecycle = AgentLifecycle(parts, script, self.show_activity)
        self.workspace, self.id, self.monitor = workspace, parts.id, parts.monitor
        self.budget_enforcer, self.timeline, self.ledger_watch = (
            parts.budget_enforcer,
            parts.timeline,
            parts.ledger_watch,
        )
        self._bus, self._pending_cards, self._host, self._minter = (
            parts.bus,
            parts.pending_cards,
            parts.host,
            parts.minter,
        )
        self._queue: deque[tuple[str, str, bool]] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[None] | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._closed = self._is_counted = False
        self.halted = False
        """An after-check stopped the latest turn."""
        self.activity: Activity = "starting"
        self.subscribe(self._note_undo)
        self.timeline.router.listeners.append(self._on_checkpoint)
        if resume is not None:
            self._recall()

    @property
    def options(self) -> Options:
        return self.parts.options

    @property
    def turn(self) -> int:
        return self.timeline.turn

    def past(self) -> list[Stored]:
        return self._bus.events()

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._bus.listeners.append(listener)

    def unsubscribe(self, listener: Callable[[Event], None]) -> None:
        self._bus.listeners.remove(listener)

    def meter(self) -> Metered:
        return self.budget_enforcer.meter()

    async def start(self) -> None:
        """Takes the first checkpoint and starts the agent. A fault is shown, and the next prompt tries again."""
        await self.lifecycle.start()

    def send(self, text: str, typed: str | None = None, *, again: bool = False) -> None:
        """Starts a turn, or queues it behind the one that runs. Only `typed`, the part not pasted, can mint.

        With `again` it goes on with a turn that was cut short, and does not count against the limit in turns.
        """
        if len(text) > MAX_PROMPT:
            self._bus.notice("error", f"That prompt has {len(text):,} characters. The limit is {MAX_PROMPT:,}.")
            return
        self._queue.append((text, text if typed is None else typed, again))
        if self._worker is None:
            self._worker = asyncio.create_task(self._work_through_queue())
        self.show_activity()

    async def idle(self) -> None:
        while pending := {task for task in (self._worker, *self._chores) if task}:
            await asyncio.wait(pending)
        await self._bus.flush()

    def answer(self, card_id: str, value: str, text: str = "") -> None:
        self._pending_cards.answer(card_id, Answer(value, text))

    def interrupt(self) -> None:
        self._queue.clear()
        self._pending_cards.close()
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()
        elif self._turn is None and (not self.lifecycle.resting.is_set() or self._pending_cards):
            # Work that nobody prompted has no turn to cancel. The next prompt resumes the conversation.
            self._chore(self.lifecycle.drop())

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.lifecycle.retire()
        self.ledger_watch.stop()
        self.interrupt()
        await self.idle()
        async with self.lifecycle.launching:
            await self.lifecycle.drop()
        await self.parts.close()

    def _recall(self) -> None:
        """Picks up the ceiling, the turn count, and any undo that the agent has not heard of."""
        self._minter.recall(self.parts.journal.events(self.id, only=Minted))
        for event in self.parts.journal.events(self.id, since_last=Prompted):
            if isinstance(event, Prompted):
                self.timeline.turn = event.turn
            self._note_undo(event)

    def _on_checkpoint(self, checkpoint: Checkpoint, suspect: Suspect) -> None:
        self.parts.sandbox.note_changed(change.path for change in checkpoint.changes)
        may_be_ours = suspect == "agent" or (suspect == "background" and self.parts.steps.background.lingers)
        if may_be_ours and not self._closed:
            self._chore(self._check_between_steps(checkpoint, suspect))

    async def _check_between_steps(self, checkpoint: Checkpoint, suspect: Suspect) -> None:
        finding = await self.parts.aftercheck.check_between_steps(checkpoint, suspect)
        self._host.notes += filter(None, [finding.note])
        if finding.stops:
            self.halt()

    def _note_undo(self, event: Event) -> None:
        if isinstance(event, Checkpointed) and event.checkpoint.note.kind in ("undo", "restore", "redo"):
            self._host.notes.append(undo_note(event.checkpoint))

    async def _work_through_queue(self) -> None:
        try:
            while self._queue:
                await self._take_turn(*self._queue.popleft())
        finally:
            self._worker = None
            self.show_activity()

    async def _take_turn(self, text: str, typed: str, again: bool) -> None:
        self._is_counted &= again
        self.lifecycle.fault, self._host.fault = None, ""
        self.timeline.turn += 1
        self.budget_enforcer.declined = self.halted = self._pending_cards.is_closed = False
        self._host.refusals.forgive(MAIN)
        self.parts.blocks.left.clear()
        self._bus.emit(Prompted(self.turn, text))
        self._bus.keep(lambda: self.parts.journal.touch(self.id, text))
        ending: Ending = "done"
        self._turn = asyncio.create_task(self._prompt(text, typed))
        try:
            await self._turn
        except asyncio.CancelledError:
            ending = "interrupted"
        except BudgetReached:
            ending = "budget"
        except Exception as error:
            await self.lifecycle.fail(error)
        finally:
            self._turn = None
            self._is_counted &= not self.budget_enforcer.end_turn()
        if self.lifecycle.agent is None and ending == "done":
            ending = "failed"
            if self.lifecycle.fault is None:
                self._bus.notice(
                    "error", "The agent stopped before the turn was over. Send a prompt to start it again."
                )
        await self._minter.abandon()
        if self.halted or MAIN in self._host.refusals.given_up:
            ending = "halted"
        await self._end_turn("budget" if self.budget_enforcer.declined else ending)

    async def _prompt(self, text: str, typed: str) -> None:
        await asyncio.shield(self._chore(self.start()))
        if self.lifecycle.agent is None:
            return
        if not await (self.budget_enforcer.within_budget() if self._is_counted else self.budget_enforcer.begin_turn()):
            raise BudgetReached
        self._is_counted = True
        self._minter.begin(typed, self.lifecycle.agent.complete)
        if not self.parts.kind.enforces.every_call:
            await self.timeline.expect_unasked()
        await self.lifecycle.agent.prompt(text, self._host.take_notes())
        # What this prompt mints must be there for the next one, even if this turn needed none of it.
        await self._minter.settled()

    async def _end_turn(self, ending: Ending) -> None:
        if ending != "done" and self._queue and ending != "interrupted":
            self._bus.notice(
                "warning", "Not sent, since the turn stopped early:\n" + "\n".join(text for text, *_ in self._queue)
            )
            self._queue.clear()
        try:
            if self.parts.is_open:
                await self.timeline.catch_up()
        except HistoryError as error:
            self._bus.notice("error", str(error))
        self._bus.emit(TurnEnded(self.turn, ending))
        await self._bus.flush()

    def halt(self) -> None:
        self.halted = True
        self.interrupt()

    def unprompted_turn_started(self) -> None:
        self.lifecycle.resting.clear()
        self.show_activity()

    def unprompted_turn_ended(self, problem: AgentError | None) -> None:
        self.lifecycle.resting.set()
        if problem:
            self._chore(self.lifecycle.fail(problem))
        self.show_activity()

    def _chore(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    def show_activity(self) -> None:
        activity: Activity = "idle" if self.lifecycle.agent else "stopped"
        if self._pending_cards:
            activity = "waiting"
        elif self._worker or not self.lifecycle.resting.is_set():
            activity = "working"
        elif self.lifecycle.launching.locked():
            activity = "starting"
        if activity != self.activity:
            self.activity = activity
            self._bus.emit(Became(activity))
