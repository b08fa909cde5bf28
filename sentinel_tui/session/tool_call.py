"""The one path of every tool call, from top to bottom: decide, ask, contain, run, checkpoint, check.

    authorize   decide       the monitor reads the call, and judges it in the light of the session's facts
                ask          the approver gets what the monitor asks; after a card, the call is decided again
                contain      the person's edits are checkpointed, and a command gets its sandbox
    run         run          here, or in an agent that runs its own tools
    finish      checkpoint   what the step changed is stored
                check        that is compared with what the principal holds, and the sandbox's blocks are reported

Nothing here decides: `call_facts.py` gathers facts for the monitor, and this file carries out its verdicts. Every
verdict is journalled before the call runs, and any error on the way to it is a refusal.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from sentinel_tui.agents.protocol import CommandResult
from sentinel_tui.cards.answers import REJECTIONS, approval_in_words, grant_of
from sentinel_tui.cards.approval import approval_card
from sentinel_tui.cards.editing import edited_call, run_instead, was_edited, with_edit
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.checkpoints.worktree_files import NamedWrites
from sentinel_tui.clipping import clipped, name_some
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import EDIT, Card
from sentinel_tui.journal.events import Called, Finished, Printed
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.after_check import ChangeSet
from sentinel_tui.policy.blocks import block_of
from sentinel_tui.policy.calls import Exec, ToolCall
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.local_git import discards_of
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.refusals import Refusals
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sealed import note_on_listings
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.classify import is_env_fixture
from sentinel_tui.repo.env_fixtures import store_fixtures
from sentinel_tui.sandbox.command import SandboxResult
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.attempts import Attempts
from sentinel_tui.session.background import Background
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.call_facts import CallFacts
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.decisions import decided_call
from sentinel_tui.session.held_calls import HeldCalls
from sentinel_tui.session.jobs import Jobs
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.model_redaction import ModelRedaction
from sentinel_tui.session.pending_cards import WITHDRAWN, StalenessCheck
from sentinel_tui.session.steering import Steering
from sentinel_tui.session.step import Step, beyond_undo
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.turn import Turn
from sentinel_tui.session.worker import Worker
from sentinel_tui.session.write_set import may_restore_from_git, names_all, names_writes_in, reach_of
from sentinel_tui.workspace.rules.approvals import ApprovalStore

MAX_STORED_OUTPUT = 30_200
"""Enough for the 30,000 characters of a command's output and the line that marks their cut."""
MAX_LABEL = 200
MAX_NAMED = 5
JOB_ENDED = "What the command left running was ended, since the user has not allowed it to run in the background."


class _Judged(Struct, frozen=True):
    """A verdict, with all that it was based on."""

    reading: Reading
    context: Context
    policy_state: object
    verdict: Verdict


class ToolCalls:
    """Takes each of a session's tool calls along the path above. Several may be on it at once."""

    def __init__(
        self,
        *,
        bus: EventBus,
        worker: Worker,
        approvals: ApprovalStore,
        approver: Approver,
        minter: Minter,
        budget_enforcer: BudgetEnforcer,
        timeline: Timeline,
        commands: CommandRunner,
        aftercheck: AfterCheck,
        steering: Steering,
        is_exec_stated: bool,
        current_turn: Callable[[], Turn],
    ) -> None:
        self._bus = bus
        self._worker = worker
        self._approvals = approvals
        self._monitor = approvals.monitor
        self._approver = approver
        self._minter = minter
        self._timeline = timeline
        self._commands = commands
        self._aftercheck = aftercheck
        self._current_turn = current_turn
        self._deciding = asyncio.Lock()
        """Held from gathering the inbox's passes until one is used up, so that two calls cannot share a pass."""
        self.running: dict[str, Step] = {}
        self.refusals = Refusals(bus.journal.redacted)
        self._attempts = Attempts(self._monitor, bus, worker, self.refusals, current_turn)
        self._facts = CallFacts(
            monitor=self._monitor,
            worker=worker,
            approver=approver,
            minter=minter,
            budget_enforcer=budget_enforcer,
            timeline=timeline,
            commands=commands,
            aftercheck=aftercheck,
            steering=steering,
            is_exec_stated=is_exec_stated,
            current_turn=current_turn,
        )
        self.redaction = ModelRedaction(bus.journal.secrets, is_on=self._monitor.blanks_secrets)
        self._held = HeldCalls(
            approvals=approvals,
            bus=bus,
            worker=worker,
            approver=approver,
            minter=minter,
            sandbox=commands.sandbox,
            redaction=self.redaction,
        )
        self.background = Background(commands.reaper, timeline, self._is_running)
        self.jobs = Jobs(bus, commands, self.running)

    async def authorize(self, call: ToolCall, *, is_check: bool = False) -> Verdict:
        """Gives "allow" or "refuse". An allowed call is in `running`, and must be followed by `finish`."""
        edit_note = ""
        while True:
            verdict = await self._authorize_once(call, is_check=is_check)
            if not (verdict.replacement and call.is_rewritable):
                break
            call, edit_note = edited_call(call, verdict.replacement), was_edited(verdict.replacement)
        if edit_note and verdict.is_allowed:
            self.running[call.id].notes.append(edit_note)
        elif edit_note:
            return outcomes.told_after(verdict, edit_note)
        return verdict

    def refuse(self, call: ToolCall, reason: str) -> Verdict:
        """Journals the refusal of a call that its adapter cannot supervise."""
        verdict = self._monitor.refuse_unsupervised(reason)
        self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
        self._bus.emit(decided_call(call, verdict, self.refusals))
        self._attempts.count_unsupervised(call, reason)
        return verdict

    async def _authorize_once(self, call: ToolCall, *, is_check: bool) -> Verdict:
        self._bus.emit(Called(call.id, call.principal, call.tool, call.summary))
        try:
            judged = await self._decide(call, is_check=is_check)
            verdict = await self._ask(judged)
            if verdict.is_allowed:
                await self._contain(Step(call, verdict, self._cwd(call), is_check=is_check), judged.reading)
                if self._facts.has_unheard_message(is_check=is_check):  # It came while the call was made ready.
                    await self._abandon(call.id)
                    verdict = outcomes.MESSAGE_FIRST
            elif not is_check:
                verdict = await self._attempts.remember_refusal(call, verdict)
            await self._bus.record(decided_call(call, verdict, self.refusals))
        except asyncio.CancelledError:
            await self._abandon(call.id)
            self._bus.emit(decided_call(call, outcomes.INTERRUPTED, self.refusals))
            raise
        except Exception as error:
            await self._abandon(call.id)
            if isinstance(error, SessionError | HistoryError):
                self._current_turn().supervisor_fault = str(error)
                verdict = outcomes.failed(str(error), stops=True)
            else:
                verdict = outcomes.failed(f"{type(error).__name__}: {error}", stops=False)
            self._bus.emit(decided_call(call, verdict, self.refusals))
        return verdict

    # 1. Decide

    async def _decide(
        self,
        call: ToolCall,
        *,
        is_check: bool = False,
        accepted: frozenset[Requirement] = frozenset(),
        has_outlived_call: bool = False,
    ) -> _Judged:
        """Parses the call once, gathers the facts that its reading calls for, and has it judged once."""
        if not (is_check or has_outlived_call):
            self._attempts.end_if_cycling(call)
        reading, context = await self._facts.gather(call, is_check=is_check, accepted=accepted)
        async with self._deciding:
            context = self._facts.with_latest(context, call.principal)
            context = structs.replace(context, has_outlived_call=has_outlived_call)
            judged = await self._worker.run(self._judge, reading, context)
            if judged.verdict.is_allowed and judged.verdict.parked:
                self._approver.use_pass(judged.verdict.parked)
        return judged

    def _judge(self, reading: Reading, context: Context) -> _Judged:
        """Runs on the worker thread."""
        policy_state = self._monitor.policy_state(reading.call.principal)
        return _Judged(reading, context, policy_state, self._monitor.decide(reading, context))

    # 2. Ask

    async def _ask(self, judged: _Judged) -> Verdict:
        """Shows cards until the verdict is final. A link or a script may change while one is open."""
        call, accepted = judged.reading.call, judged.context.accepted
        if judged.verdict.awaits_answer:
            question = await self._approver.park(call, judged.verdict, lambda: self._card(judged))
            return outcomes.parked_as(judged.verdict, question)
        approval = ""
        remembered: tuple[Rule, ...] = ()
        while judged.verdict.outcome == "ask":
            asked = judged.verdict
            card = with_edit(await self._card(judged), call)
            answer = await self._approver.ask(card, is_stale=self._staleness_check(judged))
            if answer.value in REJECTIONS:
                return outcomes.rejected(asked, answer.text)
            if answer.value == EDIT.value:
                command = answer.text.strip()
                if command in ("", call.summary.strip()):
                    continue
                return outcomes.replaced(asked, command, told=run_instead(command))
            if answer is not WITHDRAWN:
                grant = grant_of(card, answer.value)
                remembered = await self._minter.grant(call.principal, asked.requirements, grant, call.summary)
                approval = f"{approval_in_words(asked.requirements, grant, is_stored=bool(remembered))} {asked.reason}"
                accepted = accepted.union(asked.requirements)
            judged = await self._decide(
                call,
                is_check=judged.context.is_check,
                accepted=accepted,
                has_outlived_call=judged.context.has_outlived_call,
            )
        if approval and judged.verdict.is_allowed:
            return outcomes.approved(judged.verdict, approval, remembered)
        return judged.verdict

    async def _card(self, judged: _Judged) -> Card:
        call, context = judged.reading.call, judged.context
        at_risk = context.at_risk_for(judged.verdict.profile)
        card = await approval_card(
            call, judged.verdict, self._cwd(call), self._approvals, at_risk, has_sandbox=context.has_sandbox
        )
        if any(each.kind == "git_files" for each in judged.verdict.requirements):
            files = await self._timeline.files_at_risk(discards_of(judged.reading.segments))
            if files:
                named = f"It would discard uncommitted work in {name_some(files, MAX_NAMED)}."
                return structs.replace(card, why=(named, *card.why))
        return card

    def _staleness_check(self, judged: _Judged) -> StalenessCheck:
        """Tells whether a new rule, grant or message has changed what an open card should ask."""

        def is_stale() -> bool:
            if self._facts.has_unheard_message(is_check=judged.context.is_check):
                return True
            if self._monitor.policy_state(judged.reading.call.principal) == judged.policy_state:
                return False
            return self._monitor.decide(judged.reading, judged.context).requirements != judged.verdict.requirements

        return lambda: self._worker.run(is_stale)

    # 3. Contain

    async def _contain(self, step: Step, reading: Reading) -> None:
        """Gets an allowed call ready to run. Whatever this raises, `_abandon` follows."""
        call, verdict, root = step.call, step.verdict, self._monitor.locations.root
        await self._worker.run(self.redaction.learn, verdict.reads)
        self.redaction.begin(call.id, verdict.secrets)
        trace_folder = None
        if step.may_change_files:
            # Secrets are blanked before the cut, which could otherwise hide one from the redactor.
            label = self._bus.journal.redacted(f"{call.tool} {call.summary}"[: 10 * MAX_LABEL])[:MAX_LABEL]
            is_traced = verdict.profile is not None and self._commands.sandbox.is_tracing
            is_logged_here = not verdict.profile and names_writes_in(self._monitor.worktrees, call, verdict)
            write_set = reach_of(call, verdict, step.cwd, root, is_traced=is_traced)
            trace_folder = await self._timeline.before_step(
                call.id,
                call.principal,
                label,
                verdict.lasting,
                write_set,
                is_traced=is_traced or is_logged_here,
                is_cloned=verdict.profile is not None and not is_traced,
            )
            if trace_folder and is_logged_here:
                step.named_writes = await self._worker.run(NamedWrites, trace_folder, verdict.writes)
        if verdict.profile:
            self._commands.sandbox.note_changed(self._timeline.take_changed_paths())
            room = await self._timeline.space_left() if trace_folder else 0
            step.sandboxed = await self._commands.sandbox.enter(
                step.command, step.cwd, verdict.profile, trace_folder, room
            )
            self._held.begin(step, reading)
            if verdict.profile.is_sealed:
                step.notes += note_on_listings(reading.segments, step.sandboxed.mounts, self._monitor.locations)
        else:
            self._commands.sandbox.share_temp_files(verdict.writes)
        for other in self.running.values():
            other.writes_beside.update(verdict.writes)
            step.writes_beside.update(other.verdict.writes)
        self.running[call.id] = step

    async def _abandon(self, call_id: str) -> None:
        """Takes back `_contain`, for a call that will not run after all."""
        self._timeline.abandon(call_id)
        self.redaction.end(call_id)
        step = self.running.pop(call_id, None)
        if step and step.named_writes:
            step.named_writes.end()
        if step and step.sandboxed:
            await self._held.end(step)
            await self._commands.sandbox.leave(step.sandboxed, "", ok=True)

    # 4. Run

    async def run(self, call_id: str, timeout: float, on_output: Callable[[str], None] | None = None) -> CommandResult:
        """Runs an allowed command, for an agent that does not run its own."""

        def show(text: str) -> None:
            if call_id in self.running:
                self._bus.emit(Printed(call_id, text))
            if on_output:
                on_output(text)

        ran = await self._commands.run(
            self.running[call_id],
            timeout=timeout,
            on_output=show,
            redact=self.redaction.stream(),
        )
        return CommandResult(await self._worker.run(self.redaction.redact, ran.output), ran.exit_code)

    async def wait_for_start(self, call_id: str) -> None:
        """Keeps a call open until its command, which the agent runs in the background, is under way."""
        step = self.running.get(call_id)
        if step and step.sandboxed:
            await self._commands.sandbox.wait_for_start(step.sandboxed)

    async def finish(self, call_id: str, output: str, *, ok: bool, is_trusted: bool = False) -> list[str]:
        """Ends a call that has run, and returns notes for the model.

        With `is_trusted`, no agent has had a hand in what it ran, so it is not held to a Write scope.
        """
        step = self.running[call_id]
        try:
            if ok:
                await self._held.wait_for_job(step)
            await self._settle_job(step, may_ask=ok)
        except asyncio.CancelledError:
            await self.finish(call_id, output, ok=False, is_trusted=is_trusted)
            raise
        del self.running[call_id]
        if step.verdict.secrets:
            await self._worker.run(self.redaction.note_shown, step.verdict.secrets, output)
        self.redaction.end(call_id)
        self._bus.emit(Finished(call_id, ok, clipped(output, MAX_STORED_OUTPUT)))
        if not step.is_check:
            self.refusals.saw(step.call, output)
        if any(isinstance(effect, Exec) for effect in step.call.effects):
            self.jobs.follow(step, output)
        if not step.may_change_files:
            await self._attempts.count_repeat(step, output, [], ok=ok)
            return step.notes
        result = SandboxResult()
        try:
            if step.sandboxed:
                await self._held.end(step)
                result = await self._commands.sandbox.leave(step.sandboxed, output, ok=ok)
                step.notes += result.notes
            if step.named_writes:
                step.named_writes.end()
            if step.verdict.profile:
                self._monitor.worktrees.note(step.verdict.profile.worktrees.made, ())
            checkpoints = await self._checkpoint(step, result)
            await self._check_changes(step, checkpoints, is_trusted=is_trusted)
            await self._attempts.count_repeat(step, output, checkpoints, ok=ok)
        except HistoryError as error:
            self._bus.notice("error", f"This step has no checkpoint yet. {error}")
        finally:
            self._timeline.abandon(call_id, has_run=True)
        await self._report_blocks(step, result)
        return step.notes

    async def _settle_job(self, step: Step, *, may_ask: bool) -> None:
        """Nothing checks what an untraced command's job writes. So the call is decided again, and a no ends the job."""
        if step.is_check or not await self._commands.has_unchecked_job(step):
            return
        is_allowed = False
        try:
            with suppress(SessionError, HistoryError):
                accepted = frozenset(step.verdict.requirements)
                judged = await self._decide(step.call, accepted=accepted, has_outlived_call=True)
                is_allowed = (await self._ask(judged) if may_ask else judged.verdict).is_allowed
        finally:
            if not is_allowed:
                await asyncio.shield(self._commands.end_job(step))
                step.notes.append(JOB_ENDED)

    # 5. Checkpoint

    async def _checkpoint(self, step: Step, result: SandboxResult) -> list[Checkpoint]:
        """Stores what the step changed, and warns of what undo cannot take back or the sandbox had to remove."""
        sandbox = self._commands.sandbox
        if not names_all(step.verdict) and not (step.sandboxed and (sandbox.is_tracing or sandbox.is_empty())):
            await self.background.look()
        checkpoints = await self._timeline.after_step(step.call.id)
        await self._store_fixtures(checkpoints)
        warnings = [*beyond_undo(checkpoints), *result.warnings]
        if step.sandboxed:
            sandbox.note_changed(self._timeline.take_changed_paths())
            warnings += await sandbox.inspect_new_repositories()
        for warning in warnings:
            self._bus.notice("warning", warning)
        return checkpoints

    async def _store_fixtures(self, checkpoints: list[Checkpoint]) -> None:
        """A test's `.env` file stays readable after the agent's own edit."""
        made, root = ChangeSet.of(checkpoints), self._monitor.locations.root
        paths = [os.path.normpath(f"{root}/{each.path}") for each in made.changes if is_env_fixture(each.path)]
        if paths and made.is_traced:
            await self._worker.run(store_fixtures, paths)

    # 6. Check

    async def _check_changes(self, step: Step, checkpoints: list[Checkpoint], *, is_trusted: bool) -> None:
        # A step whose text names all that it writes was judged in full before it ran, but for what it gave to git.
        may_record = self._aftercheck.new_files.paths and ChangeSet.of(checkpoints).changes_git
        if checkpoints and (may_record or may_restore_from_git(step.verdict) or not names_all(step.verdict)):
            is_in_turn = self._current_turn().task is not None
            step.notes += await self._aftercheck.check_step(
                step, checkpoints, is_trusted=is_trusted, is_in_turn=is_in_turn
            )
        else:
            self._aftercheck.new_files.note(checkpoints)

    async def _report_blocks(self, step: Step, result: SandboxResult) -> None:
        denials = [each for each in result.blocked if not step.has_reported(each)]
        if denials:
            block = await self._worker.run(
                lambda: block_of(
                    step.verdict,
                    denials,
                    self._monitor.locations,
                    is_check=step.is_check,
                    is_known=self._approvals.knows,
                )
            )
            step.notes.append(await self._aftercheck.check_block(step.call, block))

    # What the stages share

    def _cwd(self, call: ToolCall) -> Path:
        return Path(call.cwd or self._monitor.locations.cwd)

    def _is_running(self, mark: str) -> bool:
        """Called from another thread, so it looks at a copy."""
        return any(step.mark == mark for step in list(self.running.values()))
