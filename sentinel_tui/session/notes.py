"""Sentinel's own words for the main agent, such as what the person has undone, and for the person who quits."""

import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.clipping import name_some

MAX_NAMED = 30


class Notes:
    """Notes that wait for the main agent's next prompt or tool result."""

    def __init__(self) -> None:
        self._waiting: list[str] = []

    def add(self, notes: Iterable[str]) -> None:
        self._waiting += notes

    def discard(self, notes: Collection[str]) -> None:
        self._waiting = [note for note in self._waiting if note not in notes]

    def take(self) -> list[str]:
        notes, self._waiting = self._waiting, []
        return notes


def taken_back_words(undo: Checkpoint, root: Path) -> str:
    named = name_some([change.path for change in undo.changes], MAX_NAMED)
    return (
        f"Sentinel took back {named}, since you had not yet agreed to that.\n"
        f"To keep it: cd {shlex.quote(str(root))} && sentinel checkpoint redo"
    )


def undo_note(checkpoint: Checkpoint) -> str:
    """What the agent is told after an undo, a restore or a redo."""
    named = name_some([f"{change.path!a} ({change.status})" for change in checkpoint.changes], MAX_NAMED)
    if checkpoint.note.brings_work_back:
        did, advice = "brought back changes that had been taken back", "That work is in the files again."
    else:
        did, advice = "took back earlier changes", "Do not redo that work unless asked."
    who = "Sentinel" if checkpoint.note.is_automatic else "The user"
    sentences = [f"{who} {did} ({checkpoint.note.label})."]
    if checkpoint.changes:
        sentences.append(f"These files changed: {named}. Read them again before you edit them.")
    if checkpoint.summary:
        sentences.append(f"Git changed: {name_some(checkpoint.summary, MAX_NAMED, '; ')}.")
    return " ".join([*sentences, advice])
