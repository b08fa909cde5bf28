"""What the shadow history holds, and what an undo would do."""

import errno
import hashlib
import re
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["start", "step", "person", "manual", "undo", "restore", "redo"]
UNDO_KINDS = ("undo", "restore", "redo")
Effect = Literal["", "takes_away", "brings_back"]
AttachmentName = Literal["files", "git"]
Prefer = Literal["keep", "undo"]
"""What resolves a conflict: the file as it is now, or its earlier version."""


_NEXT_STEPS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space there, and try again"),
    **dict.fromkeys((errno.EROFS, errno.EACCES), ". Make that writable, and try again"),
}


def object_hash(kind: bytes, size: int) -> "hashlib._Hash":
    """Gives an object's id once it has been updated with the object's bytes."""
    return hashlib.sha1(b"%s %d\0" % (kind, size), usedforsecurity=False)


def sha256_blob_id(data: bytes) -> str:
    """What a SHA-256 repository calls these contents. The history's own ids are always SHA-1."""
    return hashlib.sha256(b"blob %d\0%s" % (len(data), data)).hexdigest()


def object_id(kind: bytes, data: bytes) -> bytes:
    digest = object_hash(kind, len(data))
    digest.update(data)
    return digest.digest()


def describe_os_error(error: OSError, folder: Path) -> str:
    """What failed, where, and what to do. `folder` stands in if the error names no path."""
    step = _NEXT_STEPS.get(error.errno or 0, "")
    return f"{error.strerror or error} ({str(error.filename or folder)!r}){step}"


class HistoryError(Exception):
    """The history could not be read or written. The message names the cause; the tree is as it was."""


class RevertedLines(NamedTuple):
    """The lines of one file that a revert of hunks changed. A diff could not tell them from others like them."""

    path: str
    dropped: tuple[tuple[int, int], ...]
    """Ranges of the file as it was."""
    restored: tuple[tuple[str, int, int], ...]
    """Each is the checkpoint that had removed them, and their range in the file just before it."""


class CheckpointMetadata(Struct, frozen=True, omit_defaults=True):
    """Why a checkpoint was taken."""

    kind: Kind
    label: str = ""
    who: str = ""
    """The principal, for a step."""
    session: str = ""
    turn: int = 0
    lasting: tuple[str, ...] = ()
    """What the step did that no checkpoint takes back, such as a push."""
    undoes: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    """The paths that an undo was limited to."""
    restores: str = ""
    """The id that a restore went back to. Older histories lack it, so read `restored_id`."""
    effect: Effect = ""
    """What an undo, restore or redo did to the work. Older histories lack it, so read `brings_work_back`."""
    is_automatic: bool = False
    """Sentinel made this undo without asking anyone."""
    reverted: tuple[RevertedLines, ...] = ()
    """Set for an undo of hunks, which leaves the rest of their steps standing."""

    step: str = ""
    """A step's id: its session's, a slash, and its call's."""
    beside: tuple[str, ...] = ()
    """The other steps that could have made these changes. Each is checked against them."""
    is_wide: bool = False
    """The step had no write log and could write more than it named, so some of this may be the person's work."""
    in_doubt: tuple[str, ...] = ()
    """Paths that may have changed before the step was cut off, or after. Of these it holds only the deletions."""
    contested: tuple[str, ...] = ()
    """Paths that somebody else wrote too, so that the changes cannot be told apart. Undoing one is a conflict."""
    git_head: str = ""
    """The branch that git was on afterwards, as HEAD names it, or the commit if detached. Older histories lack it."""

    @property
    def stands_alone(self) -> bool:
        """Whether it makes a checkpoint even when no file changed."""
        return self.kind == "manual" or bool(self.lasting or self.in_doubt or self.contested)

    @property
    def is_cut_off(self) -> bool:
        return self.label.startswith(CUT_OFF)

    @property
    def is_background(self) -> bool:
        return self.kind == "step" and self.label.endswith(IN_BACKGROUND)

    @property
    def restored_id(self) -> str:
        """The checkpoint that a restore went back to, or '' for any other kind."""
        if self.kind != "restore":
            return ""
        return self.restores or self._read_old_label()[0]

    @property
    def brings_work_back(self) -> bool:
        """Whether an undo, restore or redo put back work that had been taken away."""
        return (self.effect or self._read_old_label()[1]) == "brings_back"

    def _read_old_label(self) -> tuple[str, Effect]:
        """`restores` and `effect`, for a checkpoint that was stored without them."""
        restore = re.match(r"((?:Undo |Redo )*)Restore ([0-9a-f]{12})\b", self.label)
        if restore:
            # A restore takes work away, and each undo stacked on it turns that round.
            target, brings_back = restore[2], restore[1].count("Undo") % 2 == 1
        else:
            target, brings_back = "", self.kind == "redo"
        if brings_back:
            return target, "brings_back"
        return target, "takes_away"


PERSONS_EDITS = CheckpointMetadata("person", "Your edits")
CUT_OFF = "Cut off: "
"""Begins the label of a step whose session ended before its checkpoint."""
OVERWRITTEN = "the step was cut off, and somebody else changed it too before the step's version was stored"
"""The conflict for such a step's file. The other change may have come long after the step."""
IN_BACKGROUND = " (in the background)"
"""Ends the label of what a command's children wrote after its step had ended."""


class Change(Struct, frozen=True):
    """What happened to one file."""

    path: str
    """Relative to the root, as `os.fsdecode` gives it."""
    status: Literal["added", "changed", "deleted"]
    lines_added: int = 0
    lines_removed: int = 0
    private: bool = False
    """Ignored by git or named like a secret: stored, but never shown or counted."""
    covered: bool = True
    """False when one side is not stored, such as a file past the size limit."""
    exposed: bool = False
    """It was ignored, and the step made git track it, or made it where it is gated."""
    generated: bool = False
    """A folder of build output or dependencies, which stands for all that changed in it."""


class Attachment(Struct, frozen=True, omit_defaults=True):
    """Changes to what the tree does not hold, such as ignored files or git's branches. See `attachments.py`."""

    kind: AttachmentName
    id: str
    """Its body, in the chunk store."""
    summary: tuple[str, ...] = ()
    """What changed, a short line each, where `changes` cannot say it."""
    changes: tuple[Change, ...] = ()
    """A commit or plan moves these into its own list."""
    warnings: tuple[str, ...] = ()
    """To show once the step has ended."""
    takes_back: tuple[str, ...] = ()
    """The lasting effects that it makes undoable. A commit or plan drops these from its own list."""
    needs: str = ""
    """The id of a list, in the chunk store, of the other files there that its body names."""


class _HasChanges:
    """What a checkpoint and a plan share. Each declares the two fields itself, to keep its own order."""

    __slots__ = ()
    changes: tuple[Change, ...]
    attachments: tuple[Attachment, ...]

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.attachments)

    @property
    def summary(self) -> list[str]:
        return [line for attachment in self.attachments for line in attachment.summary]


class Checkpoint(Struct, _HasChanges, frozen=True):
    """One stored state of the tree."""

    id: str
    at: float
    note: CheckpointMetadata
    changes: tuple[Change, ...]
    """Against the checkpoint before it. Empty for the first, and for a note that stands alone."""
    attachments: tuple[Attachment, ...] = ()

    @property
    def changes_git(self) -> bool:
        return any(attachment.kind == "git" and attachment.summary for attachment in self.attachments)


class Conflict(Struct, frozen=True):
    """A path that stands in the way of an undo."""

    path: str
    why: str


class Plan(Struct, _HasChanges, frozen=True):
    """An undo, worked out and not yet applied. With any conflict it cannot be applied."""

    note: CheckpointMetadata
    base: str
    """The checkpoint that the tree must still match."""
    changes: tuple[Change, ...]
    diff: str
    conflicts: tuple[Conflict, ...] = ()
    lasting: tuple[str, ...] = ()
    target: str = ""
    """The git tree that applying it leads to."""
    doubts: tuple[str, ...] = ()
    """A sentence for each way in which it may take back more than those steps' own work."""
    attachments: tuple[Attachment, ...] = ()
    """What it changes beside the tree."""
