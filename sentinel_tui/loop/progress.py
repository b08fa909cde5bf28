"""What a loop has done so far, folded from its events, and whether it is stuck."""

import re
from collections import Counter

from msgspec import Struct

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.clipping import start_of
from sentinel_tui.journal import events
from sentinel_tui.loop.unused_answers import UnusedAnswers
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.calls import CHECK_TOOL
from sentinel_tui.policy.cycles import gist
from sentinel_tui.session.decisions import OWN_TOOLS
from sentinel_tui.spend.limits import Amounts

ROUNDS_UNCHANGED = 3
ROUNDS_FAILING_ALIKE = 5
ROUNDS_REFUSED_ALIKE = 4
MAX_REFUSALS_KEPT = 200
MAX_CALLS_KEPT = 200
_TURN_WAS_OVER = {each.reason for each in (outcomes.GIVEN_UP, outcomes.BUDGET_SPENT, outcomes.INTERRUPTED)}


class Command(Struct):
    """A command that the agent ran."""

    text: str
    started: float
    has_several_parts: bool
    has_failed: bool = False


class Round(Struct):
    """What has happened in the round under way."""

    calls: int = 0
    """Those that a model made."""
    checkpoint: str = ""
    files: set[str] = set()
    refusals: list[str] = []
    parked: set[str] = set()
    """The questions that its refused calls raised."""


class LoopProgress:
    """Totals of a loop's events, and the counts of fruitless rounds that say when it is stuck."""

    def __init__(self) -> None:
        self.task = self.ending = ""
        self.rounds = 0
        self.round = Round()
        self.check: events.Checked | None = None
        self.is_check_outdated = False
        """A round has changed files since the check last ran to its end."""
        self._check_call = ""
        """The id of the call that last ran the check. What it changes is not the agent's progress."""
        self.has_prompted = self.has_ceiling = self.has_worked = False
        self.steps: dict[str, None] = {}
        """The checkpoints that an undo of the run takes back."""
        self._files_by_checkpoint: dict[str, set[str]] = {}
        self._unrestorable: set[str] = set()
        self._first_status: dict[str, str] = {}
        """Of each path that the run's steps changed."""
        self.git_steps: list[Checkpoint] = []
        self._commands: dict[str, Command] = {}
        """The latest, by call id."""
        self.command_periods: list[tuple[float, float]] = []
        self.has_parked = False
        self._parked_calls: dict[str, str] = {}
        self._new_answers: set[str] = set()
        self.has_finished = False
        """The run last ended with nothing left for the agent to do, and it has not been prompted since."""
        self._offered_limits: Amounts = {}
        self.raised_limits: Amounts = {}
        """What the person raised the limits to after the run had ended at them."""
        self.lasting: dict[str, None] = {}
        """The commands that may have had an effect which no undo takes back."""
        self.refusals: Counter[str] = Counter()
        self.unused_answers = UnusedAnswers()
        self._failure = ""
        self._reset_stuck_counts()

    @property
    def files(self) -> set[str]:
        """The files that the run changed, apart from changes that were taken back."""
        return self._unrestorable.union(*self._files_by_checkpoint.values())

    @property
    def made(self) -> set[str]:
        """The paths that were not there before the run's steps added them."""
        return {path for path, status in self._first_status.items() if status == "added"}

    @property
    def has_answer_to_act_on(self) -> bool:
        """Whether an answer has come since the last prompt, and the call has not run since."""
        return bool(self._new_answers)

    def hear(self, event: events.Event) -> None:
        match event:
            case events.LoopStarted():
                self.task = event.task
                self._offered_limits = self.raised_limits = {}
            case events.Steered(order="raise"):
                self.raised_limits = self._offered_limits
            case events.Prompted():
                self.has_prompted, self.has_finished = True, False
                self._new_answers.clear()
            case events.TurnEnded():
                self.ending = event.ending
                self.has_ceiling |= event.ending == "done"
            case events.Minted():
                self.has_ceiling |= any(each.source == "preflight" for each in event.capabilities)
            case events.Decided() if event.tool == CHECK_TOOL:
                self._check_call = event.call
            case events.Decided():
                self._decided(event)
            case events.Finished() if event.call in self._commands:
                command = self._commands[event.call]
                command.has_failed = not event.ok
                self.command_periods.append((command.started, event.at))
            case events.Checkpointed():
                self._checkpointed(event.checkpoint)
            case events.Checked():
                self.check, self.is_check_outdated = event, False
            case events.RoundEnded():
                self._round_ended(event)
            case events.Parked():
                self.has_parked = True
                self.unused_answers.note_question(event)
            case events.Unparked():
                self._new_answers.add(event.id)
                self.unused_answers.note_answer(event)
                self._reset_stuck_counts()
            case events.Commented():
                self._reset_stuck_counts()
            case events.LoopEnded():
                self.has_finished = event.outcome == "done" or event.needs_answers
                self._offered_limits = event.limits_to_go_on
                if event.outcome == "stuck":
                    self._reset_stuck_counts()

    def why_stuck(self) -> str:
        for refusal, rounds in self._refused.items():
            if rounds >= ROUNDS_REFUSED_ALIKE:
                return f"The same call was refused in {rounds} rounds running ({refusal})."
        if self._unchanged >= ROUNDS_UNCHANGED:
            return f"No file changed in {self._unchanged} rounds running."
        if self._failing >= ROUNDS_FAILING_ALIKE:
            return f"The check failed in the same way in {self._failing} rounds running."
        return ""

    def _reset_stuck_counts(self) -> None:
        """Called when a person steps in, since the next rounds may then go differently."""
        self._unchanged = self._failing = 0
        self._refused: dict[str, int] = {}

    def _decided(self, event: events.Decided) -> None:
        if event.tool not in OWN_TOOLS:
            self.has_worked = True
            self.round.calls += 1
        call = " ".join(f"{event.tool} {start_of(event.summary, 160)}".split())
        self.unused_answers.note_call(event, call)
        if event.allowed:
            self._allowed(event, call)
            return
        if event.reason in _TURN_WAS_OVER:
            return
        if event.grade:
            self.round.refusals.append(call)
        if event.parked:
            self.round.parked.add(event.parked)
            self._parked_calls[event.parked] = call
        if call not in self.refusals and len(self.refusals) >= MAX_REFUSALS_KEPT:
            call = "others"
        self.refusals[call] += 1

    def _allowed(self, event: events.Decided, call: str) -> None:
        self.refusals.pop(call, None)
        self._new_answers = {each for each in self._new_answers if self._parked_calls.get(each) != call}
        if event.contained is not None:
            has_several_parts = bool(re.search(r"&&|[;|\n]", event.summary.strip()))
            self._commands[event.call] = Command(call.removeprefix(f"{event.tool} "), event.at, has_several_parts)
            if len(self._commands) > MAX_CALLS_KEPT:
                del self._commands[next(iter(self._commands))]

    def _note_lasting(self, checkpoint: Checkpoint) -> None:
        command = self._commands.get(checkpoint.note.step.partition("/")[2])
        if command is None:
            self.lasting[checkpoint.note.label] = None
        elif not command.has_failed:
            self.lasting[command.text] = None
        elif command.has_several_parts:
            # An earlier part of it may have worked.
            self.lasting[f"{command.text} (it failed)"] = None

    def _checkpointed(self, checkpoint: Checkpoint) -> None:
        note = checkpoint.note
        paths = {change.path for change in checkpoint.changes if not change.private}
        if note.kind == "step" or note.brings_work_back:
            self._files_by_checkpoint[checkpoint.id] = paths | self._existing_ignored_files(checkpoint)
        for undone in note.undoes:
            self._files_by_checkpoint.get(undone, set()).difference_update(each.path for each in checkpoint.changes)
        if note.kind == "undo" and not note.only:
            for undone in note.undoes:
                self.steps.pop(undone, None)
        if note.kind != "step":
            return
        self.unused_answers.note_step(checkpoint)
        for change in checkpoint.changes:
            self._first_status.setdefault(change.path, change.status)
        if note.lasting:
            self._note_lasting(checkpoint)
        if checkpoint.changes_git:
            self.git_steps.append(checkpoint)
        # An ignored file that no undo restores is named too, though a growing log is no progress.
        lost = (each.path for each in checkpoint.changes if each.status == "changed" and not each.covered)
        self._unrestorable.update(lost)
        if not checkpoint.is_empty:
            self.steps[checkpoint.id] = None
        if paths and note.step != f"{note.session}/{self._check_call}":
            self.round.files |= paths
            self.round.checkpoint = checkpoint.id

    def _existing_ignored_files(self, checkpoint: Checkpoint) -> set[str]:
        """The ignored files that it changed or deleted, such as a database, without those that the run made."""
        ignored = [each for each in checkpoint.changes if each.private and not each.generated]
        return {each.path for each in ignored if self._first_status.get(each.path, each.status) != "added"}

    def _round_ended(self, event: events.RoundEnded) -> None:
        failure = gist(event.check_output)
        if failure != self._failure:
            self._failing = 0
        self._failing += 1
        self._failure = failure
        if event.checkpoint:
            self._unchanged = 0
            self.is_check_outdated = event.passed is None
        else:
            self._unchanged += 1
        self._refused = {each: self._refused.get(each, 0) + 1 for each in self.round.refusals}
        self.rounds, self.round = event.round, Round()
