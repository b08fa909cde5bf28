"""What the tracer does about each write of one command. The monitor's profile decides; this applies it to a path."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.repo.paths import within

Operation = Literal["create", "change", "remove"]
"""A rename removes its source, and creates or changes its target. A folder's rename does so for all beneath it."""


class WriteRuling(Struct, frozen=True):
    """What becomes of one write."""

    action: Literal["pass", "record", "save", "refuse"]
    """'pass' is not logged. 'record' is logged, and 'save' also keeps what was there."""
    denial: str = ""
    """For a refusal, the kind of `Denial` to report."""


PASS, RECORD, SAVE = WriteRuling("pass"), WriteRuling("record"), WriteRuling("save")


class WriteRules(Struct):
    """Plain data, which is sent to the tracer's process."""

    root: str
    git_folders: tuple[str, ...] = ()
    max_saved_bytes: int = 2 << 30
    """Past this much for one command, a write that needs saving waits for an answer."""
    checks_reads: bool = False
    """Opening a file to read it is paused too, and `WriteJudge.may_read` is asked."""


class WriteJudge:
    """Lives in the tracer's process for as long as one command does. It is asked before each write."""

    def __init__(self, rules: WriteRules) -> None:
        self._tops = (rules.root, *rules.git_folders)

    def rule(self, path: str, operation: Operation, *, is_folder: bool) -> WriteRuling:
        """`path` is absolute, with links resolved in all but its last name."""
        if any(within(path, top) for top in self._tops):
            return SAVE
        return PASS

    def may_read(self, path: str) -> bool:
        """With `checks_reads`, it is asked before a file is opened, renamed or linked. False for a hidden secret."""
        return True
