"""Which checkpoints still count, after every undo, restore and redo."""

from collections.abc import Sequence

from sentinel_tui.checkpoints.records import Checkpoint


def standing(log: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Those not taken back, oldest first as `log` is. One taken back only for some files still stands."""
    kept, undone, restored = [], set[str](), ""
    for checkpoint in reversed(log):
        if checkpoint.id == restored:
            restored = ""
        if restored or checkpoint.id in undone:
            continue
        kept.append(checkpoint)
        if not checkpoint.note.only:
            undone.update(checkpoint.note.undoes)
            restored = checkpoint.note.restored_id
    return kept[::-1]
