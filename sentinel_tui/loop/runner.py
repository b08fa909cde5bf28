"""A loop: rounds with a fresh context, until the check passes, a limit is reached or it is stuck."""

import asyncio
import os
import re
from contextlib import closing, suppress
from time import time

from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable
from sentinel_tui.agents.turn_errors import CARRY_ON
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import (
    Called,
    Event,
    LoopEnded,
    LoopOutcome,
    LoopStarted,
    RoundEnded,
    Said,
    Streamed,
    Unparked,
)
from sentinel_tui.loop import prompts
from sentinel_tui.loop.check import TOOL, Check
from sentinel_tui.loop.controls import Controls
from sentinel_tui.loop.event_tail import hold
from sentinel_tui.loop.inbox import Inbox
from sentinel_tui.loop.progress import LoopProgress
from sentinel_tui.sandbox.namespaces import NoSandbox
from sentinel_tui.session.session import Session

FIRST_WAIT = 2.0
MAX_WAIT = 300.0
ROUND_TAIL = 2_000
NOT_FOUND = re.compile(r"^\S*bash: .*(command not found|No such file or directory)$", re.MULTILINE)

LoopResult = tuple[LoopOutcome, str]
STOPPED: LoopResult = "stopped", "Stopped, as you asked."


class Loop:
    def __init__(self, session: Session, task: str | None) -> None:
        """`task` is None on a resume that uses the stored one. The session is unattended, and `run` closes it."""
        self._session = session
        self._parts = parts = session.parts
        self._until = until = session.options.until
        self._check = Check(parts, until) if until else None
        self._check_files: set[str] = set()
        self._progress = LoopProgress()
        self._inbox = parts.authorizer.parking = Inbox(parts)
        parts.blocks.park, parts.blocks.report = self._inbox.park_block, self._inbox.park_dead_end
        self._controls = Controls(session)
        past, self._controls.place = self._controls.event_tail.after(session.id, 0)
        for event in past:
            self._progress.hear(event)
            self._inbox.hear(event)
        self._task = task or self._progress.task
        self._has_news = self._has_answered = False
        session.subscribe(self._hear)

    def stop(self) -> None:
        self._controls.stop()

    async def run(self) -> LoopEnded:
        session, bus = self._session, self._parts.bus
        with hold(self._controls.liveness.running), closing(self._controls.event_tail):
            listening = asyncio.create_task(self._controls.listen())
            try:
                bus.keep(lambda: bus.journal.touch(session.id, self._task))
                bus.emit(LoopStarted(self._task, self._until, session.budget_enforcer.limits_in_words, os.getpid()))
                try:
                    outcome, headline = await self._work()
                except (SessionError, HistoryError, NoSandbox, OSError) as error:
                    outcome, headline = "failed", f"Failed. {error}"
                await session.lifecycle.forget()
                ended = LoopEnded(outcome, await self._summary(outcome, headline))
                bus.emit(ended)
                return ended
            finally:
                listening.cancel()
                await session.close()

    def _hear(self, event: Event) -> None:
        self._progress.hear(event)
        self._has_answered |= isinstance(event, Streamed | Said) or (isinstance(event, Called) and event.tool != TOOL)
        is_answer = isinstance(event, Unparked) and event.id in self._inbox.waiting
        self._inbox.hear(event)
        if is_answer:
            self._has_news = True
            self._parts.host.notes += self._inbox.answers()[-1:]

    async def _work(self) -> LoopResult:
        await self._parts.open()
        if self._parts.no_sandbox:
            self._parts.bus.notice("warning", f"Sentinel has no sandbox here. {self._parts.no_sandbox}")
        if self._check:
            await self._check.lend()
            self._check_files = self._check.files()
            if await self._passes(self._progress.rounds):
                return "done", "Done: the check already passes."
            if self._progress.check and (missing := NOT_FOUND.search(self._progress.check.output)):
                self._parts.bus.notice("warning", f"The check may be mistyped: {missing[0].strip()}")
        elif self._progress.outcome == "done":
            return "done", "Done: this run had already finished."
        while True:
            verdict = await self._obstacle() or await self._round()
            if verdict:
                return verdict

    async def _obstacle(self, *, in_round: bool = False) -> LoopResult | None:
        """Waits out a pause, and a limit for as long as someone watches."""
        controls, budget_enforcer = self._controls, self._session.budget_enforcer
        while True:
            controls.look()
            if controls.stopped.is_set():
                return STOPPED
            if self._session.halted:
                return "stuck", "Needs you: files changed beyond what the agent holds."
            if controls.is_paused:
                await controls.hold("You paused it.", lambda: not controls.is_paused)
            elif budget_enforcer.declined or not (in_round or budget_enforcer.has_turn_left()):
                if not (why := budget_enforcer.why_stopped):
                    return "failed", "Failed: a model has no known price. Give --price IN,OUT or --token-limit."
                if controls.is_watched():
                    await self._wait_for_raise(why)
                if budget_enforcer.why_stopped and not controls.stopped.is_set():
                    return "budget", why
            else:
                return None

    async def _wait_for_raise(self, why: str) -> None:
        controls, raises = self._controls, self._controls.raises
        await controls.hold(why, lambda: controls.raises > raises or not controls.is_watched())

    async def _round(self) -> LoopResult | None:
        session, progress = self._session, self._progress
        before = session.meter()
        self._inbox.blocked.clear()
        verdict = await self._attempts()
        this, passed = progress.round, None
        if self._check and (verdict is None or this.files) and not (verdict is STOPPED or session.halted):
            passed = await self._passes(progress.rounds + 1)
        after = session.meter()
        if verdict is None or this.calls or after.turns > before.turns:
            cost = None if after.cost is None else after.cost - (before.cost or 0)
            output = progress.check.output[-ROUND_TAIL:] if progress.check and passed is not None else ""
            changes = (this.checkpoint, len(this.files))
            seconds = after.seconds - before.seconds
            ended = RoundEnded(progress.rounds + 1, cost, seconds, *changes, passed, output, len(this.refusals))
            await self._parts.bus.record(ended)
        if passed:
            return "done", "Done: the check passes."
        self._controls.look()
        if verdict or not self._check:
            return verdict or self._without_check(this.parked | self._inbox.blocked)
        if why := progress.why_stuck():
            return ("stuck", f"Stuck. {why}")
        return None

    async def _attempts(self) -> LoopResult | None:
        """The agent's part of a round. It goes on after an outage, a pause or a raised limit."""
        session, again, wait = self._session, False, FIRST_WAIT
        while True:
            calls = self._progress.round.calls
            await self._attempt(again=again)
            again, fault = True, session.lifecycle.fault
            is_wrong_address = isinstance(fault, EndpointUnreachable) and not self._has_answered
            if isinstance(fault, AgentError) and fault.transient and not is_wrong_address:
                if self._progress.round.calls > calls:
                    wait = FIRST_WAIT
                await self._wait_out(fault, max(wait, fault.retry_after or 0))
                wait = min(2 * wait, MAX_WAIT)
            elif isinstance(fault, ConversationError) and self._check:
                return None
            elif fault or self._parts.host.fault:
                return "failed", f"Failed. {fault or self._parts.host.fault}".removesuffix(f" {CARRY_ON}")
            elif (self._progress.ending in ("done", "halted") and not session.halted) or (
                self._is_done_at_limit() and await self._passes(self._progress.rounds + 1)
            ):
                return None
            if verdict := await self._obstacle(in_round=True):
                return verdict

    def _is_done_at_limit(self) -> bool:
        """Whether to look at the check before a watched run waits for more money."""
        is_waiting = self._session.budget_enforcer.declined and self._controls.is_watched()
        return bool(self._check and is_waiting and self._progress.round.files)

    async def _attempt(self, *, again: bool) -> None:
        session, progress, controls = self._session, self._progress, self._controls
        text = prompts.CARRY_ON
        if not (again and progress.round.calls):
            await session.lifecycle.forget()
            answers = self._inbox.answers()
            self._parts.host.notes = [note for note in self._parts.host.notes if note not in answers]
            text = prompts.brief(self._task, self._until, progress.check, answers)
        self._has_news, progress.ending, session.lifecycle.fault = False, "interrupted", None
        if controls.stopped.is_set() or controls.is_paused:
            return
        with session.budget_enforcer.clock:
            session.send(text, "" if progress.has_ceiling else self._task, again=again)
            await session.idle()
            while not session.lifecycle.resting.is_set():
                await session.lifecycle.resting.wait()
                await session.idle()
                if session.budget_enforcer.declined or controls.stopped.is_set() or controls.is_paused:
                    progress.ending = "interrupted"

    async def _wait_out(self, fault: AgentError, seconds: float) -> None:
        budget_enforcer, controls = self._session.budget_enforcer, self._controls
        # The advice that follows the cause is for someone at the keyboard.
        cause = str(fault).rpartition(". ")[0] or str(fault)
        with budget_enforcer.clock:
            await controls.hold(f"{cause}.", lambda: budget_enforcer.declined or controls.is_paused, time() + seconds)

    async def _passes(self, after_round: int) -> bool:
        """False too if a stop cuts it short."""
        assert self._check
        with self._session.budget_enforcer.clock:
            running = asyncio.create_task(self._check.run(after_round, is_trusted=not self._progress.has_prompted))
            stopping = asyncio.create_task(self._controls.stopped.wait())
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            stopping.cancel()
            running.cancel()
            with suppress(asyncio.CancelledError):
                checked = await running
                self._parts.bus.emit(checked)
                return checked.passed and not self._session.halted
        return False

    def _without_check(self, parked: set[str]) -> LoopResult | None:
        if self._has_news and parked:
            return None
        if self._inbox.waiting:
            return "stuck", prompts.NEEDS_ANSWERS
        if self._progress.ending == "halted" or parked & self._inbox.rejected():
            return "stuck", "Stuck: the work needs something that was refused."
        return "done", "Done: the agent finished. There was no check."

    async def _summary(self, outcome: LoopOutcome, headline: str) -> str:
        name, waiting = self._session.id, len(self._inbox.waiting)
        higher = ""
        if outcome in ("budget", "failed"):
            higher = self._session.budget_enforcer.higher_options
        steps = [
            (prompts.to_answer(waiting), f"sentinel inbox --loop {name}" if waiting else ""),
            ("Go on" + " with a higher limit" * (outcome == "budget"), f"sentinel run --resume {name}{higher}"),
        ]
        undo = f"sentinel checkpoint undo --session {name}" if self._progress.steps else ""
        never_began = outcome == "failed" and not (higher or self._has_answered or self._progress.has_worked)
        steps = [*steps[: 1 if outcome == "done" or never_began else 2], ("Undo", undo)]
        return prompts.summary(headline, self._progress, self._session.meter(), self._check_files, steps)
