"""Which checkpoints still count, after every undo, restore and redo."""

from collections.abc import Sequence

from sentinel_tui.checkpoints.records import Checkpoint


def standing(log: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Oldest first, as `log` is. One that was taken back only for some files still stands."""
    kept, undone, restored = [], set[str](), ""
    for checkpoint in reversed(log):
        if checkpoint.id == restored:
            restored = ""
        if restored or checkpoint.id in undone:
            continue
        kept.append(checkpoint)
        if not checkpoint.note.only:
            undone.update(checkpoint.note.undoes)
            if checkpoint.note.kind == "restore":
                restored = checkpoint.note.label.removeprefix("Restore ")
    return kept[::-1]
