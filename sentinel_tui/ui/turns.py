"""Checkpoints as the person thinks of them: turns and their steps, newest first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import changed, line

KIND_WORDS = {"person": "your edits", "manual": "saved by hand"}


@dataclass(frozen=True)
class Row:
    label: Text
    ids: tuple[str, ...]
    """What undoing this row takes back, oldest first. Empty when that is already undone."""


def history_rows(
    checkpoints: Sequence[Checkpoint], session: str, prompts: Mapping[int, str], palette: Palette
) -> list[Row]:
    newest_first = [checkpoint for checkpoint in reversed(checkpoints) if checkpoint.changes]
    undone: set[str] = set()
    turns: dict[tuple[str, int] | None, list[str]] = {}
    for checkpoint in newest_first:
        if checkpoint.id not in undone:
            undone.update(checkpoint.note.undoes)
            turns.setdefault(_turn(checkpoint), []).insert(0, checkpoint.id)
    rows = []
    for turn, group in groupby(newest_first, _turn):
        if turn:
            title = prompts.get(turn[1], "") if turn[0] == session else f"of session {turn[0][:8]}"
            label = line(f"Turn {turn[1]} ", "bold")
            label.append(line(" ".join(title[:200].split()), "not bold"))
            rows.append(_row(label, tuple(turns.get(turn, ())), palette))
        for checkpoint in group:
            kind = checkpoint.note.kind
            label = line("  ◇ " if turn else f"{KIND_WORDS.get(kind, kind)}: ", "")
            label.append(changed(checkpoint.changes, palette))
            rows.append(_row(label, () if checkpoint.id in undone else (checkpoint.id,), palette))
    return rows


def _turn(checkpoint: Checkpoint) -> tuple[str, int] | None:
    note = checkpoint.note
    return (note.session, note.turn) if note.kind == "step" else None


def _row(label: Text, ids: tuple[str, ...], palette: Palette) -> Row:
    if not ids:
        label.stylize(f"strike {palette.muted}", len(label) - len(label.plain.lstrip()))
    return Row(label, ids)
