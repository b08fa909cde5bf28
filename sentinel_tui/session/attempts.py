"""Counts refusals and repeats, to end an attempt that gets nowhere."""

from collections.abc import Callable

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.cycles import Outcome, identity, outcome_of, state_of
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.refusals import Refusals
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.session.step import Step
from sentinel_tui.session.turn import Turn
from sentinel_tui.session.worker import Worker


class Attempts:
    """Keeps the turn's count of calls that were refused or changed nothing."""

    def __init__(
        self, monitor: Monitor, bus: EventBus, worker: Worker, refusals: Refusals, current_turn: Callable[[], Turn]
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._worker = worker
        self._refusals = refusals
        self._current_turn = current_turn

    def end_if_cycling(self, call: ToolCall) -> None:
        if self._monitor.remembers_refusals and self._current_turn().refusals.ends_cycle(call):
            self._bus.notice("warning", "An attempt was ended, since it kept repeating calls that changed nothing.")

    def count_unsupervised(self, call: ToolCall, reason: str) -> None:
        self.end_if_cycling(call)
        self._current_turn().refusals.ran(call.principal, Outcome(identity(call), hash(reason), is_futile=True))

    async def remember_refusal(self, call: ToolCall, verdict: Verdict) -> Verdict:
        """Withholds a refused write from other principals, and counts the refusal toward ending the attempt."""
        if not (verdict.is_judged and self._monitor.remembers_refusals) or verdict.replacement:
            return verdict
        self._monitor.note_refused(verdict)
        await self._worker.run(self._refusals.withhold, call, verdict)
        if verdict.by == "monitor" and self._current_turn().refusals.count(call):
            return outcomes.ending_attempt(verdict)
        return verdict

    async def count_repeat(self, step: Step, output: str, checkpoints: list[Checkpoint], *, ok: bool) -> None:
        if step.is_check or not self._monitor.remembers_refusals:
            return
        root = self._monitor.locations.root
        # Build output and logs change with every run of the same command.
        changes = [each for checkpoint in checkpoints for each in checkpoint.changes if not each.generated]
        paths = {f"{root}/{each.path}" for each in changes if not each.path.endswith(".log")}
        change = "".join(line for checkpoint in checkpoints for line in checkpoint.summary)
        if paths:
            change += await self._worker.run(state_of, paths)
        outcome = outcome_of(step.call, output, ok=ok, change=change, reaches=step.verdict.grade == "reach")
        step.notes += self._current_turn().refusals.ran(step.call.principal, outcome)
