"""The kinds of attachment that there are."""

from pathlib import Path

from sentinel_tui.checkpoints.attachments import AttachmentKind
from sentinel_tui.checkpoints.records import AttachmentName
from sentinel_tui.checkpoints.store import HistoryStore


def open_kinds(root: Path, store: HistoryStore) -> dict[AttachmentName, AttachmentKind]:
    """Every kind, in the order in which they are applied. They are imported late, since only an undo needs them."""
    from sentinel_tui.checkpoints.git_undo import GitKind
    from sentinel_tui.checkpoints.saved_kind import SavedFiles

    return {"files": SavedFiles(root, store), "git": GitKind(root, store)}
