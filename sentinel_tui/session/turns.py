"""A session's turns: the queue of prompts, and each turn from its prompt to its ending."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.agents.controls import Compacts, Steers, WorksUnprompted
from sentinel_tui.agents.native import NativeAgent, Release
from sentinel_tui.agents.protocol import Agent, AgentError, BudgetReached
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Ending, Interjected, Prompted, TurnEnded
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.agent_lifecycle import AgentLifecycle
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.loading.loader import SetupLoader
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.notes import Notes
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.session.planning import Planning
from sentinel_tui.session.steering import Steering
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.turn import Prompt, Turn

WHY_UNSENT: dict[Ending, str] = {
    "done": "the turn ended first",
    "interrupted": "the turn was stopped",
    "failed": "the agent failed",
    "budget": "a limit is reached",
    "halted": "a hook or a check stopped the turn",
}


@dataclass(kw_only=True)
class Turns:
    """Runs one turn at a time, in the order in which their prompts were sent."""

    kind: AgentKind
    bus: EventBus
    cards: PendingCards
    lifecycle: AgentLifecycle
    steering: Steering
    planning: Planning
    loader: SetupLoader
    minter: Minter
    budget_enforcer: BudgetEnforcer
    timeline: Timeline
    commands: CommandRunner
    aftercheck: AfterCheck
    notes: Notes
    start_agent: Callable[[], Awaitable[None]]
    set_up_worktree: Callable[[], Awaitable[None]]
    is_open: Callable[[], bool]
    is_closed: Callable[[], bool]
    on_change: Callable[[], None]
    current: Turn = field(default_factory=lambda: Turn(number=0))
    queue: deque[Prompt] = field(default_factory=deque)
    task: asyncio.Task[None] | None = None
    """Set until the queue is empty and its last turn has ended."""

    def send(self, prompt: Prompt) -> None:
        self.queue.append(prompt)
        if self.task is None:
            self.task = asyncio.create_task(self._work_through_queue())
        self.on_change()

    def steer(self, message: Prompt) -> None:
        """Adds the message to the turn that runs. If none runs, or it is a command, it is queued."""
        if not self.current.takes_messages:
            self.steering.await_prompt()
        if self.loader.expanded(message.text) != message.text:
            self.send(message)
            return
        if self.current.takes_messages:
            self.steering.add(message)
        else:
            self.send(replace(message, awaits_turn=True))
        self.cards.review()
        self.cards.withdraw_questions()

    async def admit_message(self, message: Prompt) -> Release:
        """For a message that the agent itself adds to the turn that runs."""
        notes = await self.loader.before_prompt(message.text)
        if notes is None:
            return Release(refusal="A hook held this message back.")
        self.bus.emit(Interjected(message.text))
        if self.lifecycle.agent:
            self.minter.start_preflight(message.typed, self.lifecycle.agent.complete)
        return Release((*self.notes.take(), *notes))

    def withdraw(self, prompt: Prompt) -> None:
        """The adapter no longer holds this prompt."""
        if prompt in self.queue:
            self.queue.remove(prompt)
        elif self.current.prompt is prompt and self.current.task:
            self._stop_current()

    def interrupt(self) -> None:
        self._drop_queue("interrupted")
        self._stop_current()

    def _drop_queue(self, ending: Ending) -> None:
        while self.queue:
            self.queue.popleft().refuse(WHY_UNSENT[ending])

    def _stop_current(self) -> None:
        turn = self.current
        self.loader.interrupt()
        turn.is_stopping, turn.takes_messages = True, False
        self.cards.withdraw_after_step_cards()
        if turn.task and not turn.task.cancelling():
            turn.task.cancel()

    async def _work_through_queue(self) -> None:
        try:
            while self.queue:
                await self._take_turn(self.queue.popleft())
        finally:
            self.task = None
            self.steering.stop_awaiting_prompt()
            self.on_change()

    async def _take_turn(self, prompt: Prompt) -> None:
        previous = self.current
        turn = self.current = Turn(
            previous.number + 1,
            prompt,
            is_counted=prompt.continues and previous.is_counted,
            takes_messages=prompt.compaction is None,
        )
        if turn.takes_messages:
            for message in [each for each in self.queue if each.awaits_turn]:
                self.queue.remove(message)
                self.steering.add(message)
        self.budget_enforcer.declined = False
        self.bus.emit(Prompted(turn.number, prompt.text))
        self.commands.expect_commands()
        self.bus.keep(lambda: self.bus.journal.touch(self.bus.session, prompt.text))
        ending: Ending = "done"
        turn.task = asyncio.create_task(self._prompt_agent(turn, prompt))
        try:
            await turn.task
        except asyncio.CancelledError:
            ending = "interrupted"
        except BudgetReached:
            ending = "budget"
        except Exception as error:
            await self.lifecycle.fail(error)
        finally:
            turn.task, turn.takes_messages = None, False
            is_given_back = self.budget_enforcer.end_turn()
            turn.is_counted = turn.is_counted and not is_given_back
        if self.lifecycle.agent is None and ending == "done":
            ending = "failed"
            if turn.agent_fault is None:
                self.bus.notice("error", "The agent stopped before the turn was over. Send a prompt to start it again.")
        prompt.refuse(WHY_UNSENT[self._early_ending(turn) or ending])
        await self.minter.cancel_preflight()
        await self._end_turn(turn, self._early_ending(turn) or ending)

    def _early_ending(self, turn: Turn) -> Ending | None:
        if self.budget_enforcer.declined:
            return "budget"
        if turn.is_halted or MAIN in turn.refusals.given_up:
            return "halted"
        return None

    async def _prompt_agent(self, turn: Turn, prompt: Prompt) -> None:
        await self.start_agent()
        agent = self.lifecycle.agent
        if agent is None:
            return
        if turn.is_counted:
            may_go_on = await self.budget_enforcer.within_budget()
        else:
            may_go_on = await self.budget_enforcer.begin_turn()
        if not may_go_on:
            raise BudgetReached
        turn.is_counted = True
        if prompt.compaction is not None:
            await self._compact(cast(Compacts, agent), prompt.compaction)
            return
        await self.set_up_worktree()
        self.minter.start_preflight(prompt.typed, agent.complete)
        await self.budget_enforcer.let_preflight_go_first(self.minter.wait_for_preflight)
        await self.planning.before_prompt()
        if not self.kind.enforces.every_call:
            await self.timeline.expect_unasked()
        elif turn.number > 1:
            # This finds an undo that another process has made, so that its note goes with the prompt.
            with suppress(HistoryError):
                await self.timeline.take()
        await self._converse(turn, agent, prompt)
        # What this prompt mints must be there for the next one, even if this turn needed none of it.
        await self.minter.wait_for_preflight()

    async def _converse(self, turn: Turn, agent: Agent, first: Prompt) -> None:
        """Prompts the agent, and again for as long as it stops with a message unheard, or a hook sends it back."""
        can_steer = "steer" in self.kind.controls and not self.loader.checks_prompts
        steers = cast(Steers, agent) if can_steer else None
        prompts, times_sent_back = [first], 0
        while True:
            is_held = first.held is not None and first in prompts
            if not is_held:
                prompts += self.steering.take_unheard()
            prompt = await self._loaded(Prompt.joined(prompts))
            if prompt is None:
                return
            if is_held:
                prompting = self._release(cast(NativeAgent, agent), first, prompt.text)
            elif prompt.images:
                prompting = agent.prompt(prompt.text, self.notes.take(), prompt.images)
            else:
                prompting = agent.prompt(prompt.text, self.notes.take())
            if not isinstance(agent, WorksUnprompted):
                self.steering.stop_awaiting_prompt()
            await self.steering.run(prompting, steers)
            prompts = []
            is_over = self._early_ending(turn) or self.lifecycle.agent is not agent
            if not (is_over or turn.unheard) and (objection := await self.loader.after_reply(times_sent_back)):
                prompts, times_sent_back = [Prompt(objection, typed="")], times_sent_back + 1
            if is_over or not (prompts or turn.unheard):
                turn.takes_messages = False
                return

    async def _release(self, agent: NativeAgent, prompt: Prompt, written_out: str) -> None:
        """The adapter wakes only once `follow_turn` is waiting."""
        if prompt.held is None or prompt.held.done():
            return
        notes = self.notes.take()
        if written_out != prompt.text:
            notes.append(f"The user's command stands for this:\n{written_out}")
        prompt.held.set_result(Release(tuple(notes)))
        await agent.follow_turn()

    async def _loaded(self, prompt: Prompt) -> Prompt | None:
        """With a command of the repository's written out. None where a hook holds it back."""
        notes = await self.loader.before_prompt(prompt.text)
        if notes is None:
            self.current.why_halted = "a hook of this repository held the prompt back"
            return None
        self.notes.add(notes)
        return replace(prompt, text=self.loader.expanded(prompt.text))

    async def _compact(self, agent: Compacts, instructions: str) -> None:
        try:
            await agent.compact(instructions)
        except AgentError as error:
            self.bus.notice("error", str(error))

    async def _end_turn(self, turn: Turn, ending: Ending) -> None:
        unsent = [*turn.unheard, *self.queue]
        turn.unheard.clear()
        if unsent and ending not in ("done", "interrupted"):
            texts = "\n".join(prompt.text for prompt in unsent)
            self.bus.notice("warning", f"Not sent, since the turn stopped early:\n{texts}")
            self._drop_queue(ending)
        if turn.is_stopping:
            await self.loader.stop_hooks()
        try:
            if self.is_open():
                await self.timeline.catch_up()
                await self._check_new_files(turn)
        except HistoryError as error:
            self.bus.notice("error", str(error))
        self.bus.emit(TurnEnded(turn.number, ending))

    async def _check_new_files(self, turn: Turn) -> None:
        """Their card is shown even after an interruption, unless the session is closing."""
        was_stopping, turn.is_stopping = turn.is_stopping, self.is_closed()
        try:
            await self.aftercheck.check_new_files()
        finally:
            turn.is_stopping = turn.is_stopping or was_stopping
