"""The supervisor as an agent sees it: the one path from a tool call to a decision, a run and a checkpoint."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from msgspec import structs

from sentinel_tui.agents.protocol import AgentError, CommandResult, Decision, Question
from sentinel_tui.cards.editing import edited_call, was_edited
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.journal.events import Called, Decided, Retired, Said, Spawned, Streamed
from sentinel_tui.policy.calls import MAIN, Exec, Grant, Read, ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.refusals import Refusals
from sentinel_tui.session.authorizer import Authorizer, Ruling
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.session.steps import Step, Steps
from sentinel_tui.spend.usage import NO_EXTRAS, Extras, Usage

ENOUGH = "This attempt has ended after repeated refusals."
NOBODY = "Nobody is here to answer. Choose the safest course that serves the task, and say what you chose."


class Life(Protocol):
    """What the host tells the session of its agent."""

    def unprompted_turn_started(self) -> None: ...

    def unprompted_turn_ended(self, problem: AgentError | None) -> None: ...


class SessionHost:
    def __init__(
        self,
        monitor: Monitor,
        bus: EventBus,
        pending_cards: PendingCards,
        budget_enforcer: BudgetEnforcer,
        authorizer: Authorizer,
        steps: Steps,
        lifecycle: Life,
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._pending_cards = pending_cards
        self._budget_enforcer = budget_enforcer
        self._authorizer = authorizer
        self._steps = steps
        self._lifecycle = lifecycle
        self._edits: dict[str, str] = {}
        """What the model must hear with the result of each edited call."""
        self.refusals = Refusals(bus.journal.redacted)
        self.environment: Mapping[str, str] = {}
        self.sandbox_known = asyncio.Event()
        self.fault = ""
        """Why Sentinel itself could not clear a call in this turn."""
        self.notes: list[str] = []
        """Sentinel's own words, waiting for the main agent's next prompt or tool result."""

    async def authorize(self, call: ToolCall) -> Decision:
        self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
        edit = ""
        try:
            ruling = await self._rule(call)
            await self._bus.record(self._decided(call, ruling))
            while ruling.edited and call.is_rewritable:
                call, edit = edited_call(call, ruling.edited), was_edited(ruling.edited)
                self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
                ruling = await self._rule(call)
                await self._bus.record(self._decided(call, ruling))
        except asyncio.CancelledError:
            await self._steps.abandon(call.id)
            self._bus.emit(self._decided(call, Ruling(False, "The turn ended before an answer.")))
            raise
        except Exception as error:
            await self._steps.abandon(call.id)
            expected = isinstance(error, SessionError | HistoryError)
            if expected:
                cause = str(error)
            else:
                cause = f"{type(error).__name__}: {error}"
            if expected:
                self.fault = cause
            ruling = Ruling(False, f"Sentinel could not clear this call, so it did not run. {cause}", stop=expected)
            self._bus.emit(self._decided(call, ruling))
        step = self._steps.running.get(call.id)
        if edit and ruling.allowed:
            self._edits[call.id] = edit
        elif edit:
            ruling = structs.replace(ruling, told=f"{edit}\n{ruling.told or ruling.reason}")
        gives_up = call.principal in self.refusals.given_up
        return Decision(
            ruling.allowed,
            ruling.told or ruling.reason,
            stop=ruling.stop or (gives_up and call.principal == MAIN),
            gives_up=gives_up,
            command=step.sandboxed.shell_text if step and step.sandboxed else None,
        )

    async def refuse(self, call: ToolCall, reason: str) -> Decision:
        self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
        self._bus.emit(self._decided(call, Ruling(False, reason)))
        return Decision(False, reason)

    async def run_command(self, call_id: str, timeout: float) -> CommandResult:
        return await self._steps.run(call_id, self.environment, timeout)

    async def finished(self, call_id: str, output: str, *, ok: bool) -> str:
        step = self._steps.running.get(call_id)
        if step is None:
            return ""
        self.refusals.saw(step.call, output)
        if ok and step.verdict.writes:
            self.refusals.made_progress(step.call.principal)
        notes = []
        if call_id in self._edits:
            notes = [self._edits.pop(call_id)]
        notes += await self._steps.end(call_id, output, ok=ok)
        return "\n".join(notes + self.take_notes() if step.call.principal == MAIN else notes)

    async def finish_all(self) -> None:
        """Closes the steps of an agent that has gone."""
        for call_id in list(self._steps.running):
            await self.finished(call_id, "The agent stopped before this finished.", ok=False)

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def redact(self, output: str) -> str:
        return self._steps.redaction.redact(output)

    async def has_sandbox(self) -> bool:
        await self.sandbox_known.wait()
        return self._monitor.has_sandbox

    def stream(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._bus.emit(Streamed(principal, text, thinking))

    def said(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._bus.emit(Said(principal, text, thinking))

    def notify(self, text: str) -> None:
        self._bus.notice("info", text)

    async def reserve(self, request_id: str, model: str, prompt_tokens: int, output_tokens: int) -> int:
        return await self._budget_enforcer.reserve(request_id, model, prompt_tokens, output_tokens)

    def used(
        self,
        request_id: str,
        principal: str,
        model: str,
        usage: Usage,
        *,
        estimated: bool = False,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        self._budget_enforcer.used(request_id, principal, model, usage, extras, estimated=estimated)

    def note_subscription(self) -> None:
        self._budget_enforcer.note_subscription()

    async def within_budget(self) -> bool:
        return await self._budget_enforcer.within_budget()

    def spawn(self, principal: str, parent: str, role: str, task: str, grant: Grant | None = None) -> str:
        store = self._monitor.derive(principal, parent, role, task, grant)
        holds = store.describe()
        self._bus.emit(Spawned(principal, parent, role, task, holds, store.capabilities, (*sorted(store.withheld),)))
        return holds

    def retire(self, principal: str) -> None:
        self._monitor.authority.retire(principal)
        self._bus.emit(Retired(principal))

    def forwardable(self, text: str) -> str:
        return self.refusals.forwardable(text)

    async def ask(self, principal: str, question: Question) -> str:
        if not self._monitor.is_attended:
            return NOBODY
        options = {str(number): option for number, option in enumerate(question.options[:9], 1)}
        choices = [Choice(key, key, option) for key, option in options.items()]
        choices.append(Choice("r", "own", "answer in your own words", takes_text=True))
        card = Card(uuid4().hex, "question", principal, "The agent asks", question.text, tuple(choices))
        answer = await self._pending_cards.ask(card)
        return options.get(answer.value, answer.text)

    def save_conversation(self, conversation: bytes) -> None:
        self._bus.keep(lambda: self._bus.journal.remember(self._bus.session, conversation))

    def unprompted_turn_started(self) -> None:
        self._lifecycle.unprompted_turn_started()

    def unprompted_turn_ended(self, problem: AgentError | None = None) -> None:
        self._lifecycle.unprompted_turn_ended(problem)

    async def _rule(self, call: ToolCall) -> Ruling:
        if call.principal in self.refusals.given_up:
            return Ruling(False, ENOUGH)
        if not await self._budget_enforcer.within_budget():
            return Ruling(False, "The session's budget is spent.", stop=True)
        ruling = await self._authorizer.rule(call)
        if ruling.allowed and ruling.verdict:
            step = Step(call, ruling.verdict, Path(call.cwd or self._monitor.locations.cwd))
            self._bus.journal.secrets.learn(self._may_read(step))
            await self._steps.begin(step)
        elif ruling.verdict and not ruling.edited and self._monitor.remembers_refusals:
            self._monitor.note_refused(ruling.verdict)
            self.refusals.withhold(call, ruling.verdict)
            if ruling.by == "monitor" and self.refusals.count(call):
                return structs.replace(ruling, reason=f"{ruling.reason} {ENOUGH}", told="")
        return ruling

    def _may_read(self, step: Step) -> Iterator[str]:
        """The files that a step names, and those that the sandbox reveals to it."""
        yield from step.verdict.profile.revealed if step.verdict.profile else ()
        for effect in step.call.effects:
            if isinstance(effect, Read):
                yield os.path.realpath(step.cwd / effect.path)
            elif isinstance(effect, Exec):
                segments = self._monitor.segments(effect.command, str(step.cwd))
                yield from (touch.path for segment in segments for touch in segment.touches)

    def _decided(self, call: ToolCall, ruling: Ruling) -> Decided:
        verdict = ruling.verdict
        return Decided(
            call.id,
            call.principal,
            call.tool,
            call.summary,
            ruling.allowed,
            ruling.by,
            verdict.grade if verdict else "",
            ruling.reason,
            ruling.remembered,
            contained=bool(verdict and verdict.profile)
            if any(isinstance(each, Exec) for each in call.effects)
            else None,
            last_read=self.refusals.last_read(call) if verdict and not ruling.allowed else None,
            parked=ruling.parked,
        )
