"""The supervisor as an agent sees it: the one path from a tool call to a decision, a run and a checkpoint."""

import asyncio
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.agents.protocol import AgentError, CommandResult, Decision, Question
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.policy.calls import MAIN, Exec, Grant, Read, ToolCall
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.sandbox import process
from sentinel_tui.session.approvals import approval_card
from sentinel_tui.session.cards import Card, Choice
from sentinel_tui.session.desk import WITHDRAWN, Desk
from sentinel_tui.session.errors import SessionError
from sentinel_tui.session.events import Called, Decided, Finished, Printed, Retired, Said, Spawned, Streamed
from sentinel_tui.session.feed import Feed
from sentinel_tui.session.keeper import Keeper
from sentinel_tui.session.purse import Purse
from sentinel_tui.session.secrecy import without_provider_keys
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.spend.usage import Usage

LONGEST_STORED_OUTPUT = 30_000


class _Ruling(Struct, frozen=True):
    allowed: bool
    reason: str
    by: Literal["monitor", "person"] = "monitor"
    verdict: Verdict | None = None
    remembered: tuple[str, ...] = ()
    stop: bool = False
    told: str = ""
    """For the model, where that differs from the reason that the person sees."""


class _Step(Struct, frozen=True):
    call: ToolCall
    verdict: Verdict


class SessionHost:
    def __init__(
        self,
        workspace: Workspace,
        feed: Feed,
        desk: Desk,
        purse: Purse,
        timeline: Timeline,
        keeper: Keeper,
        on_woke: Callable[[], None],
        on_settled: Callable[[AgentError | None], None],
    ) -> None:
        self._workspace = workspace
        self._feed = feed
        self._desk = desk
        self._purse = purse
        self._timeline = timeline
        self._keeper = keeper
        self._monitor = keeper.monitor
        self._on_woke = on_woke
        self._on_settled = on_settled
        self._steps: dict[str, _Step] = {}
        self.environment: Mapping[str, str] = workspace.environment
        self.notes: list[str] = []
        """Sentinel's own words, waiting for the main agent's next prompt or tool result."""

    async def authorize(self, call: ToolCall) -> Decision:
        self._feed.emit(Called(call.id, call.principal, call.tool, call.summary))
        try:
            ruling = await self._rule(call)
            self._feed.record(_decided(call, ruling))
        except asyncio.CancelledError:
            self._timeline.abandon(call.id)
            self._feed.emit(_decided(call, _Ruling(False, "The turn ended before an answer.")))
            raise
        except Exception as error:
            self._timeline.abandon(call.id)
            expected = isinstance(error, SessionError | HistoryError)
            cause = str(error) if expected else f"{type(error).__name__}: {error}"
            ruling = _Ruling(False, f"Sentinel could not clear this call, so it did not run. {cause}", stop=expected)
            self._feed.emit(_decided(call, ruling))
        if ruling.allowed and ruling.verdict:
            self._steps[call.id] = _Step(call, ruling.verdict)
        return Decision(ruling.allowed, ruling.told or ruling.reason, ruling.stop)

    async def run_command(self, call_id: str, timeout: float) -> CommandResult:
        call = self._steps[call_id].call
        command = next(effect.command for effect in call.effects if isinstance(effect, Exec))
        environment = without_provider_keys(self.environment)
        ran = await process.run(
            [shutil.which("bash", path=environment.get("PATH")) or "/bin/bash", "-c", command],
            cwd=self._cwd(call),
            environment=environment,
            timeout=timeout,
            on_output=lambda text: self._feed.emit(Printed(call_id, text)),
        )
        return CommandResult(ran.output, ran.exit_code)

    async def finished(self, call_id: str, output: str, *, ok: bool) -> str:
        step = self._steps.pop(call_id, None)
        if step is None:
            return ""
        call = step.call
        self._feed.emit(Finished(call_id, ok, _shortened(output)))
        if _may_change_files(call):
            label = self._feed.journal.redacted(f"{call.tool} {call.summary}"[:2000])[:200]
            try:
                await self._timeline.after_step(call_id, call.principal, label, step.verdict.lasting)
            except HistoryError as error:
                self._feed.notice("error", f"This step has no checkpoint yet. {error}")
        return "\n".join(self.take_notes()) if call.principal == MAIN else ""

    async def finish_all(self) -> None:
        """Closes the steps of an agent that has gone."""
        for call_id in list(self._steps):
            await self.finished(call_id, "The agent stopped before this finished.", ok=False)

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def stream(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._feed.emit(Streamed(principal, text, thinking))

    def said(self, principal: str, text: str, *, thinking: bool = False) -> None:
        self._feed.emit(Said(principal, text, thinking))

    def notify(self, text: str) -> None:
        self._feed.notice("info", text)

    async def reserve(self, request_id: str, model: str, prompt_tokens: int, output_tokens: int) -> int:
        return await self._purse.reserve(request_id, model, prompt_tokens, output_tokens)

    def used(self, request_id: str, principal: str, model: str, usage: Usage, *, estimated: bool = False) -> None:
        self._purse.used(request_id, principal, model, usage, estimated=estimated)

    async def within_budget(self) -> bool:
        return await self._purse.within_budget()

    def spawn(self, principal: str, parent: str, role: str, task: str, grant: Grant | None = None) -> str:
        holds = self._monitor.derive(principal, parent, grant)
        self._feed.emit(Spawned(principal, parent, role, task, holds))
        return holds

    def retire(self, principal: str) -> None:
        self._monitor.retire(principal)
        self._feed.emit(Retired(principal))

    async def ask(self, principal: str, question: Question) -> str:
        options = {str(number): option for number, option in enumerate(question.options[:9], 1)}
        choices = [Choice(key, key, option) for key, option in options.items()]
        choices.append(Choice("r", "own", "answer in your own words", takes_text=True))
        card = Card(uuid4().hex, "question", principal, "The agent asks", question.text, tuple(choices))
        answer = await self._desk.ask(card)
        return options.get(answer.value, answer.text)

    def remember(self, conversation: bytes) -> None:
        self._feed.keep(lambda: self._feed.journal.remember(self._feed.session, conversation))

    def woke(self) -> None:
        self._on_woke()

    def settled(self, problem: AgentError | None = None) -> None:
        self._on_settled(problem)

    def _cwd(self, call: ToolCall) -> Path:
        return Path(call.cwd) if call.cwd else self._workspace.cwd

    async def _rule(self, call: ToolCall) -> _Ruling:
        if not await self._purse.within_budget():
            return _Ruling(False, "The session's budget is spent.", stop=True)
        ruling = await self._consult(call)
        if ruling.allowed and _may_change_files(call):
            await self._timeline.before_step(call.id)
        return ruling

    async def _consult(self, call: ToolCall) -> _Ruling:
        """Judges again after each answer, since a link or a script may have changed while the card was open."""
        accepted: set[Need] = set()
        ruling: _Ruling | None = None
        while True:
            verdict = self._monitor.judge(call)
            if verdict.outcome == "refuse":
                return _Ruling(False, verdict.reason, verdict=verdict)
            if accepted.issuperset(verdict.needs):
                return ruling or _Ruling(True, verdict.reason, verdict=verdict)
            answer = await self._desk.ask(
                approval_card(call, verdict, self._cwd(call), self._workspace.root, self._keeper),
                lambda asked=verdict: self._monitor.judge(call).needs != asked.needs,  # type: ignore[misc]
            )
            if answer is WITHDRAWN:
                continue
            if answer.value not in ("once", "always"):
                words = f"They said: {answer.text}" if answer.text else "Do not try it another way."
                told = f"The user rejected this, and it did not run. {words}"
                return _Ruling(
                    False, f"You said: {answer.text}" if answer.text else verdict.reason, "person", verdict, told=told
                )
            accepted.update(verdict.needs)
            ruling = self._accept(call, verdict, always=answer.value == "always")

    def _accept(self, call: ToolCall, verdict: Verdict, *, always: bool) -> _Ruling:
        remembered: tuple[str, ...] = ()
        self._monitor.open_gates(verdict)
        if always:
            try:
                remembered = tuple(
                    rule.describe() for rule in self._keeper.always(call.principal, verdict, call.summary)
                )
            except LedgerError as error:
                self._feed.notice("error", f"Allowed once, but not remembered. {error}")
        self._desk.review()
        how = "always" if remembered else "once"
        gates_only = all(need.gate for need in verdict.needs)
        said = "Gate opened for this session" if gates_only else f"Approved {how}"
        return _Ruling(True, f"{said}. {verdict.reason}", "person", verdict, remembered)


def _decided(call: ToolCall, ruling: _Ruling) -> Decided:
    grade = ruling.verdict.grade if ruling.verdict else ""
    return Decided(
        call.id,
        call.principal,
        call.tool,
        call.summary,
        ruling.allowed,
        ruling.by,
        grade,
        ruling.reason,
        ruling.remembered,
    )


def _may_change_files(call: ToolCall) -> bool:
    return not all(isinstance(effect, Read) for effect in call.effects)


def _shortened(output: str) -> str:
    half = LONGEST_STORED_OUTPUT // 2
    if len(output) <= LONGEST_STORED_OUTPUT + 200:
        return output
    return f"{output[:half]}\n[{len(output) - 2 * half:,} characters left out]\n{output[-half:]}"
