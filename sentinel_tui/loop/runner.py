"""A loop: rounds with a fresh context, until the check passes, a limit is reached or it is stuck."""

import asyncio
import os
import re
from contextlib import closing, suppress
from time import time

from msgspec.structs import replace

from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable, PlanLimitReached
from sentinel_tui.agents.turn_errors import CARRY_ON
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import (
    Called,
    Event,
    LoopEnded,
    LoopOutcome,
    LoopStarted,
    Metered,
    RoundEnded,
    Said,
    Streamed,
    SummaryRow,
    Unparked,
)
from sentinel_tui.loop import prompts
from sentinel_tui.loop.check import Check
from sentinel_tui.loop.controls import Controls
from sentinel_tui.loop.event_tail import hold
from sentinel_tui.loop.feedback import Feedback
from sentinel_tui.loop.gate_summary import blast_radius_rows
from sentinel_tui.loop.plan_wait import wait_for_reset
from sentinel_tui.loop.progress import LoopProgress
from sentinel_tui.loop.registries import settle_registries
from sentinel_tui.loop.repository_facts import GitFacts, changed_files, git_facts
from sentinel_tui.repo.git import GitError
from sentinel_tui.sandbox.namespaces import NoSandbox
from sentinel_tui.session.decisions import OWN_TOOLS
from sentinel_tui.session.session import Session
from sentinel_tui.session.turn import Turn

FIRST_WAIT = 2.0
MAX_WAIT = 300.0
ROUND_TAIL = 2_000
NOT_FOUND = re.compile(r"^\S*bash: .*(command not found|No such file or directory)$", re.MULTILINE)

LoopResult = tuple[LoopOutcome, str]
STOPPED: LoopResult = "stopped", "Stopped, as you asked."


class Loop:
    """Drives an unattended session through its rounds."""

    def __init__(self, session: Session, task: str | None, *, allows_registries: bool = False) -> None:
        """`task` is None on a resume that uses the stored one. `run` closes the session."""
        self._session = session
        self._allows_registries = allows_registries
        self._bus = session.bus
        self._inbox = session.inbox
        self._until = session.options.until
        self._check: Check | None = None
        self._needs_answers = False
        if self._until:
            self._check = Check(
                self._until,
                timeout=session.options.check_timeout,
                tool_calls=session.tool_calls,
                journal=session.journal,
            )
        self._progress = LoopProgress()
        self._feedback = Feedback()
        self._controls = Controls(session)
        for event in self._controls.past:
            self._progress.hear(event)
            self._feedback.hear(event)
            self._inbox.hear(event)
        self._task = task or self._progress.task
        self._has_answered = False
        """The model has replied at least once."""
        session.subscribe(self._hear)

    def stop(self) -> None:
        self._controls.stop()

    async def run(self) -> LoopEnded:
        session, bus = self._session, self._bus
        with hold(self._controls.liveness.running), closing(self._controls.event_tail):
            listening = asyncio.create_task(self._controls.listen())
            try:
                bus.keep(lambda: bus.journal.touch(session.id, self._task))
                session.budget_enforcer.raise_to_at_least(self._progress.raised_limits)
                limits = session.budget_enforcer.limits_in_words
                try:
                    # Stored before it is shown, since a screen in another process then looks for it.
                    await bus.record(LoopStarted(self._task, self._until, limits, os.getpid()))
                    outcome, headline = await self._work()
                except (SessionError, HistoryError, NoSandbox, OSError) as error:
                    outcome, headline = "failed", f"Failed. {error}"
                await session.lifecycle.forget()
                ended = await self._ending(outcome, headline)
                bus.emit(ended)
                return ended
            finally:
                listening.cancel()
                await session.close()

    def _hear(self, event: Event) -> None:
        self._progress.hear(event)
        self._feedback.hear(event)
        if isinstance(event, Streamed | Said) or (isinstance(event, Called) and event.tool not in OWN_TOOLS):
            self._has_answered = True
        is_answer = isinstance(event, Unparked) and event.id in self._inbox.waiting
        self._inbox.hear(event)
        if is_answer:
            self._session.notes.add(self._inbox.answers_in_words()[-1:])

    async def _work(self) -> LoopResult:
        await self._session.open()
        await settle_registries(self._session, allows_all=self._allows_registries)
        if self._session.commands.why_no_sandbox:
            self._bus.notice("warning", f"Sentinel has no sandbox here. {self._session.commands.why_no_sandbox}")
        is_passing: bool | None = True
        if self._check:
            await self._session.set_up_worktree()
            await self._check.prepare(self._session.monitor, self._session.minter)
            is_passing = await self._passes(self._progress.rounds)
            check = self._progress.check
            if check and is_passing is False and (missing := NOT_FOUND.search(check.output)):
                self._bus.notice("warning", f"The check may be mistyped: {missing[0].strip()}")
        # A passing check alone does not show that the task is done: the agent must have finished an attempt too.
        if is_passing and self._progress.has_finished and not self._has_news():
            if self._check or self._inbox.waiting:
                return self._conclusion(why_cut_off="")
            return "done", "Done: this run had already finished."
        while True:
            result = await self._obstacle() or await self._round()
            if result:
                return result

    def _has_news(self) -> bool:
        """Whether the person has given an answer or comments that the agent has yet to act on."""
        return self._progress.has_answer_to_act_on or self._feedback.has_new_comments

    async def _obstacle(self, *, in_round: bool = False) -> LoopResult | None:
        """Waits out a pause, and a limit for as long as someone watches."""
        controls, budget_enforcer = self._controls, self._session.budget_enforcer
        while True:
            controls.poll()
            if result := self._stopped_or_halted():
                return result
            if controls.is_paused:
                await controls.pause("You paused it.", lambda: not controls.is_paused)
            elif budget_enforcer.declined or not (in_round or budget_enforcer.has_turn_left()):
                why = budget_enforcer.why_stopped
                if not why:
                    return "failed", "Failed: a model has no known price. Give --price IN,OUT or --token-limit."
                if controls.is_watched():
                    await self._wait_for_raise(why)
                if budget_enforcer.why_stopped and not controls.stopped.is_set():
                    return "budget", why
            else:
                return None

    def _stopped_or_halted(self) -> LoopResult | None:
        if self._controls.stopped.is_set():
            return STOPPED
        if why := self._session.current_turn.why_halted:
            return "stuck", f"{prompts.NEEDS_YOU}: {why}."
        return None

    async def _wait_for_raise(self, why: str) -> None:
        controls, raises = self._controls, self._controls.raises
        await controls.pause(why, lambda: controls.raises > raises or not controls.is_watched())

    async def _round(self) -> LoopResult | None:
        """Runs the agent and then the check. Gives None if the loop should go on."""
        session, progress = self._session, self._progress
        before = session.meter()
        self._inbox.blocked.clear()
        result = await self._attempts()
        why_cut_off = self._why_cut_off()  # Before the check, during which a limit can be reached or raised.
        if result is None and (handled := self._feedback.handled()):
            await self._bus.record(handled)
        this, passed = progress.round, None
        raised = this.parked | self._inbox.blocked
        if self._check and (result is None or this.files) and not (result is STOPPED or session.current_turn.is_halted):
            passed = await self._passes(progress.rounds + 1)
        after = session.meter()
        if result is None or this.calls or after.turns > before.turns:
            await self._bus.record(await self._round_ended(before, after, passed=passed))
        self._controls.poll()
        if result and not (passed and result[0] == "budget"):
            return result
        if passed or not self._check:
            if self._has_news() and not result:
                return None
            if not (self._check or why_cut_off or self._inbox.waiting) and raised & self._inbox.rejected():
                return "stuck", "Stuck: the work needs something that was refused."
            return self._conclusion(why_cut_off)
        if obstacle := self._stopped_or_halted():
            return obstacle
        why = progress.why_stuck()
        if why and not self._feedback.has_new_comments:
            return "stuck", f"Stuck. {why} {prompts.also_waiting(len(self._inbox.waiting))}".rstrip()
        return None

    async def _round_ended(self, before: Metered, after: Metered, *, passed: bool | None) -> RoundEnded:
        """`passed` is None if the check did not run to its end."""
        progress = self._progress
        cost, output = None, ""
        if after.cost is not None:
            cost = after.cost - (before.cost or 0)
        if progress.check and passed is not None:
            output = progress.check.output[-ROUND_TAIL:]
        return RoundEnded(
            round=progress.rounds + 1,
            cost=cost,
            seconds=after.seconds - before.seconds,
            checkpoint=progress.round.checkpoint,
            files=len(await self._changed_files(progress.round.files)),
            passed=passed,
            check_output=output,
            refusals=len(progress.round.refusals),
        )

    async def _attempts(self) -> LoopResult | None:
        """The agent's part of a round. It goes on after an outage, a pause or a raised limit."""
        session, again, wait = self._session, False, FIRST_WAIT
        while True:
            calls = self._progress.round.calls
            turn = await self._attempt(again=again)
            again, fault = True, turn.agent_fault
            is_wrong_address = isinstance(fault, EndpointUnreachable) and not self._has_answered
            if isinstance(fault, AgentError) and fault.transient and not is_wrong_address:
                if self._progress.round.calls > calls:
                    wait = FIRST_WAIT
                await self._wait_out(fault, max(wait, fault.retry_after or 0))
                wait = min(2 * wait, MAX_WAIT)
            elif isinstance(fault, ConversationError) and self._check:
                return None
            elif fault or turn.supervisor_fault:
                return "failed", f"Failed. {_why_failed(turn)}"
            elif self._progress.ending in ("done", "halted") and not session.current_turn.is_halted:
                return None
            result = await self._obstacle(in_round=True)
            if result:
                return result

    async def _attempt(self, *, again: bool) -> Turn:
        """Gives the agent one turn. If the loop has to stop or pause first, the turn that it returns is empty."""
        session, progress, controls = self._session, self._progress, self._controls
        text = prompts.CARRY_ON
        is_fresh_context = not (again and progress.round.calls)
        if is_fresh_context:
            await session.lifecycle.forget()
            told = [*self._inbox.answers_in_words(), *self._feedback.undo_notes, *self._feedback.earlier_comments()]
            session.notes.discard(told)  # The brief gives them.
            text = prompts.brief(self._task, self._until, progress.check, told)
        progress.ending = "interrupted"
        if self._stopped_or_halted() or controls.is_paused:
            return Turn(session.turn)
        comments = self._feedback.take_comments(is_fresh_context=is_fresh_context)
        text = "\n\n".join([text, *(each.text for each in comments)])
        typed = ["" if progress.has_ceiling else self._task, *(each.typed for each in comments)]
        with session.budget_enforcer.clock:
            session.send(text, "\n".join(filter(None, typed)), again=again)
            await session.idle()
            while not session.lifecycle.resting.is_set():
                await session.lifecycle.resting.wait()
                await session.idle()
                if session.budget_enforcer.declined or controls.stopped.is_set() or controls.is_paused:
                    progress.ending = "interrupted"
        return session.current_turn

    async def _wait_out(self, fault: AgentError, seconds: float) -> None:
        budget_enforcer, controls = self._session.budget_enforcer, self._controls
        if isinstance(fault, PlanLimitReached):
            await wait_for_reset(self._session, controls, fault, backoff=seconds)
            return
        with budget_enforcer.clock:
            await controls.pause(fault.cause, lambda: budget_enforcer.declined or controls.is_paused, time() + seconds)

    async def _passes(self, after_round: int) -> bool | None:
        """None if a stop cuts it short."""
        assert self._check
        with self._session.budget_enforcer.clock:
            running = asyncio.create_task(
                self._check.run(
                    after_round,
                    seconds_left=self._session.budget_enforcer.seconds_left,
                    is_trusted=self._is_check_trusted(),
                )
            )
            stopping = asyncio.create_task(self._controls.stopped.wait())
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            stopping.cancel()
            running.cancel()
            with suppress(asyncio.CancelledError):
                checked = await running
                self._bus.emit(checked)
                return checked.passed and not self._session.current_turn.is_halted
        return None

    def _is_check_trusted(self) -> bool:
        """The first check is not held to a Write scope if none is set yet, or if its writes may be the person's."""
        can_be_judged = self._session.minter.is_stated and self._session.commands.sandbox.is_tracing
        return not (self._progress.has_prompted or can_be_judged)

    def _why_cut_off(self) -> str:
        """Why the last round's work ended before the agent had finished, or ''."""
        turn, budget_enforcer = self._session.current_turn, self._session.budget_enforcer
        if budget_enforcer.declined:
            return budget_enforcer.why_stopped.removesuffix(".")
        if turn.agent_fault:
            return _why_failed(turn).removesuffix(".")
        return next(iter(turn.refusals.given_up.values()), "")

    def _conclusion(self, why_cut_off: str) -> LoopResult:
        """How a run ends whose check passes, or that has none."""
        questions = [parked.card.subject for parked in self._inbox.waiting.values()]
        unused = self._progress.unused_answers.names
        if questions or unused or why_cut_off:
            self._needs_answers = not (why_cut_off or unused)
            return "stuck", prompts.what_is_left(questions, unused, why_cut_off, has_check=bool(self._check))
        return "done", "Done: the check passes." if self._check else "Done: the agent finished. There was no check."

    async def _changed_files(self, paths: set[str]) -> list[str]:
        root, worktrees = self._session.workspace.root, self._session.monitor.worktrees.present()
        return await asyncio.to_thread(changed_files, root, paths, self._progress.made, worktrees)

    async def _facts(self) -> list[SummaryRow]:
        session, progress = self._session, self._progress
        files = sorted(progress.files)
        try:
            files = await self._changed_files(progress.files)
            changes = await session.timeline.git_changes(progress.git_steps)
            git = await asyncio.to_thread(git_facts, session.workspace.root, changes, progress.command_periods)
        except (HistoryError, GitError, OSError) as error:
            git = GitFacts(why_unknown=str(error))
        check_files = self._check.files if self._check else set()
        return prompts.facts(progress, session.meter(), files=files, check_files=check_files, git=git)

    async def _ending(self, outcome: LoopOutcome, headline: str) -> LoopEnded:
        budget_enforcer = self._session.budget_enforcer
        is_at_limit = outcome == "budget" or (outcome == "stuck" and budget_enforcer.declined)
        name, waiting = self._session.id, len(self._inbox.waiting)
        higher = ""
        if is_at_limit or outcome == "failed":
            higher = budget_enforcer.higher_options
        steps = []
        if waiting:
            steps.append(SummaryRow(prompts.to_answer(waiting), f"sentinel inbox --loop {name}", "inbox"))
        if self._feedback.has_new_comments:
            steps.append(SummaryRow("Your comments", "The agent has not finished with them. It gets them on resuming."))
        never_began = outcome == "failed" and not (higher or self._has_answered or self._progress.has_worked)
        if is_at_limit:
            steps.append(SummaryRow("Go on with a higher limit", f"sentinel run --resume {name}{higher}", "command"))
        elif outcome != "done" and not never_began:
            steps.append(SummaryRow("Go on", f"sentinel run --resume {name}{higher}", "command"))
        if self._progress.steps:
            steps.append(SummaryRow("Undo", f"sentinel checkpoint undo --session {name}", "command"))
        facts = await self._facts() + await blast_radius_rows(self._session, self._progress.files)
        ended = prompts.ending(outcome, headline, facts + steps, needs_answers=self._needs_answers)
        if is_at_limit:
            return replace(ended, higher_limits={each.key: amount for each, amount in budget_enforcer.higher.items()})
        return ended


def _why_failed(turn: Turn) -> str:
    fault = turn.agent_fault
    # Nobody can send a prompt to a loop, so that advice is left out.
    if isinstance(fault, AgentError) and fault.advice == CARRY_ON:
        return fault.cause
    return str(fault or turn.supervisor_fault)
