"""What a loop has done so far, folded from its events, and whether it is stuck."""

import re
from collections import Counter

from msgspec import Struct

from sentinel_tui.cards.answers import REJECTIONS
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal import events
from sentinel_tui.loop.check import TOOL

ROUNDS_UNCHANGED = 3
ROUNDS_FAILING_ALIKE = 5
ROUNDS_REFUSED_ALIKE = 4
MAX_REFUSALS_KEPT = 200

_NOISE = re.compile(
    r"\d{4}-\d\d-\d\d[T ]?|\d+:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?:\d+[hm] ?)*\d+(?:[.,]\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?|min|it/s|[kmg]i?b)\b|\d+\.\d+"
    r"|0x[0-9a-f]+|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{10,}\b"
    r"|\b(?:pid|seed|port|thread|process|localhost|node)\W{0,3}\d+|(?<=\.\d):\d{4,5}\b"
    r"|\bpytest-\d+|\btmp[\w.-]{6,}|\x1b\[[\d;]*[a-z]|[=_-]{3,}|\s+",
    re.IGNORECASE,
)


def gist(output: str) -> str:
    """A failure without what differs between two runs of it: times, addresses, temporary names and order."""
    return "\n".join(sorted(_NOISE.sub("", line) for line in output.splitlines()))


class Round(Struct):
    """What has happened in the round under way."""

    calls: int = 0
    checkpoint: str = ""
    files: set[str] = set()
    refusals: list[str] = []
    parked: set[str] = set()
    """The questions that its refused calls raised."""


class LoopProgress:
    """Totals of a loop's events, and the counts of fruitless rounds that say when it is stuck."""

    def __init__(self) -> None:
        self.task = self.outcome = self.ending = ""
        self.rounds = 0
        self.round = Round()
        self.check: events.Checked | None = None
        self._check_call = ""
        """The id of the call that last ran the check. What it changes is not the agent's progress."""
        self.has_prompted = self.has_ceiling = self.has_worked = False
        self.steps: dict[str, None] = {}
        """The checkpoints that an undo of the run takes back."""
        self._files_by_checkpoint: dict[str, set[str]] = {}
        self._unrestorable: set[str] = set()
        self._made: set[str] = set()
        """The paths that the run's steps added."""
        self.has_parked = False
        self.has_new_yes = False
        """A parked question was answered with a yes since the agent was last prompted."""
        self.lasting: dict[str, None] = {}
        self.refusals: Counter[str] = Counter()
        self._failure = ""
        self._reset_stuck_counts()

    @property
    def files(self) -> set[str]:
        """The files that the run changed, apart from changes that were taken back."""
        return self._unrestorable.union(*self._files_by_checkpoint.values())

    def hear(self, event: events.Event) -> None:
        match event:
            case events.LoopStarted():
                self.task = event.task
            case events.Prompted():
                self.has_prompted, self.outcome = True, ""
                self.has_new_yes = False
            case events.TurnEnded():
                self.ending = event.ending
                self.has_ceiling |= event.ending == "done"
            case events.Minted():
                self.has_ceiling |= any(each.source == "preflight" for each in event.capabilities)
            case events.Decided() if event.tool == TOOL:
                self._check_call = event.call
            case events.Decided():
                self.has_worked = True
                self._decided(event)
            case events.Checkpointed():
                self._checkpointed(event.checkpoint)
            case events.Checked():
                self.check = event
            case events.RoundEnded():
                self._round_ended(event)
            case events.Parked():
                self.has_parked = True
            case events.Unparked():
                self.has_new_yes |= event.value not in REJECTIONS or bool(event.text)
                self._reset_stuck_counts()
            case events.LoopEnded():
                self.outcome = event.outcome
                if event.outcome == "stuck":
                    self._reset_stuck_counts()

    def why_stuck(self) -> str:
        for refusal, rounds in self._refused.items():
            if rounds >= ROUNDS_REFUSED_ALIKE:
                return f"The same call was refused in {rounds} rounds running: {refusal}"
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
        self.round.calls += 1
        if event.allowed or not event.grade:
            return
        call = " ".join(f"{event.tool} {event.summary[:160]}".split())
        self.round.refusals.append(call)
        if event.parked:
            self.round.parked.add(event.parked)
        if call not in self.refusals and len(self.refusals) >= MAX_REFUSALS_KEPT:
            call = "others"
        self.refusals[call] += 1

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
        self._made.update(each.path for each in checkpoint.changes if each.status == "added")
        self.lasting.update(dict.fromkeys(note.lasting))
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
        return {each.path for each in ignored if each.status != "added"} - self._made

    def _round_ended(self, event: events.RoundEnded) -> None:
        failure = gist(event.check_output)
        if failure != self._failure:
            self._failing = 0
        self._failing += 1
        self._failure = failure
        if event.checkpoint:
            self._unchanged = 0
        else:
            self._unchanged += 1
        self._refused = {each: self._refused.get(each, 0) + 1 for each in self.round.refusals}
        self.rounds, self.round = event.round, Round()
