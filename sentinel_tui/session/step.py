"""An allowed call, from the moment that it is allowed until it has finished."""

from pathlib import Path

from msgspec import Struct

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.checkpoints.worktree_files import NamedWrites
from sentinel_tui.policy.calls import Exec, Read, ToolCall
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.sandbox.command import SandboxedCommand
from sentinel_tui.sandbox.denial import Denial

MAX_LATE_OUTPUT = 64_000


class Step(Struct):
    """A call that is running, and what is gathered about it on the way."""

    call: ToolCall
    verdict: Verdict
    cwd: Path
    is_check: bool = False
    """It is a loop's check or the repository's own code, and no call of the agent's."""
    sandboxed: SandboxedCommand | None = None
    named_writes: NamedWrites | None = None
    """The write log of a step in a worktree that runs outside the sandbox."""
    writes_beside: set[str] = set()
    """What the steps that overlapped it were allowed to write."""
    was_refused_room: bool = False
    """A write of its was refused for being past the size limit, and that has been reported."""
    was_refused_connection: bool = False
    was_refused_install: bool = False
    settled_secrets: set[str] = set()
    """The hidden files whose open was held, and has been reported."""
    open_cards: int = 0
    """While one waits, the command's time limit does not run."""
    notes: list[str] = []
    """What the model must hear with the result."""
    late_output: bytes = b""
    """The end of what its background processes have printed since the command ended."""

    def keep_late_output(self, data: bytes) -> None:
        self.late_output = (self.late_output + data)[-MAX_LATE_OUTPUT:]

    def has_reported(self, denial: Denial) -> bool:
        """Whether it was asked about, and reported, while the command ran."""
        if denial.kind in ("network", "port"):
            return self.was_refused_connection
        if denial.kind == "secret":
            return denial.target in self.settled_secrets
        if denial.kind == "dependency":
            return self.was_refused_install
        return denial.kind == "unsaved" and self.was_refused_room

    @property
    def command(self) -> str:
        return next(effect.command for effect in self.call.effects if isinstance(effect, Exec))

    @property
    def may_change_files(self) -> bool:
        return not all(isinstance(effect, Read) for effect in self.call.effects)

    @property
    def mark(self) -> str:
        """The id that its command's processes carry in their environment."""
        if self.sandboxed:
            return self.sandboxed.mark
        return self.call.id


def beyond_undo(checkpoints: list[Checkpoint]) -> list[str]:
    """Warnings of what a step did that no undo takes back."""
    changes = [change for checkpoint in checkpoints for change in checkpoint.changes if not change.covered]
    lost = [change.path for change in changes if change.status == "deleted"]
    ignored = [change.path for change in changes if change.status == "changed" and change.private]
    warnings = [text for checkpoint in checkpoints for each in checkpoint.attachments for text in each.warnings]
    if lost:
        warnings.append(f"This step removed what no checkpoint holds: {', '.join(lost[:5])}.")
    if ignored:
        paths = ", ".join(ignored[:5])
        warnings.append(f"No undo takes back this step's change to {paths}: ignored, and not stored in full.")
    return warnings
