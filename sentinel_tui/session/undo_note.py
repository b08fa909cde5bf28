"""What the agent is told when the person undoes, restores or redoes."""

from sentinel_tui.checkpoints.records import Checkpoint

MAX_NAMED = 30


def undo_note(checkpoint: Checkpoint) -> str:
    note, changes = checkpoint.note, checkpoint.changes
    named = ", ".join(f"{change.path!a} ({change.status})" for change in changes[:MAX_NAMED])
    if len(changes) > MAX_NAMED:
        named += f" and {len(changes) - MAX_NAMED} more"
    if note.brings_work_back:
        did, advice = "brought back changes that had been taken back", "That work is in the files again."
    else:
        did, advice = "took back earlier changes", "Do not redo that work unless asked."
    return (
        f"The user {did} ({note.label}). These files changed: {named}. Read them again before you edit them. {advice}"
    )
