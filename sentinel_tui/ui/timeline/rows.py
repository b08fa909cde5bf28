"""Checkpoints as the person thinks of them: turns, their steps and their files, newest first."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal

from rich.text import Text

from sentinel_tui.checkpoints.records import Change, Checkpoint
from sentinel_tui.policy.calls import PERSON
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import changed, line


@dataclass(frozen=True, slots=True)
class TimelineRow:
    """A turn, a step or a file in the timeline."""

    kind: Literal["turn", "checkpoint", "file"]
    key: object
    """The same for a row however the history grows."""
    checkpoints: Sequence[Checkpoint]
    """Oldest first."""
    undone: Container[str]
    """The id of every checkpoint in the history that is taken back."""
    since: float = 0
    """When the step before this one ended."""
    path: str | None = None

    @property
    def last(self) -> Checkpoint:
        return self.checkpoints[-1]

    @property
    def is_persons(self) -> bool:
        return self.last.note.kind in ("person", "manual", "start")

    @property
    def changes(self) -> list[Change]:
        return [change for each in self.checkpoints for change in each.changes if self.path in (None, change.path)]

    @property
    def standing(self) -> list[Checkpoint]:
        """What undoing this row takes back."""
        did_something = [each for each in self.checkpoints if not each.is_empty or each.note.lasting]
        return [each for each in did_something if each.id not in self.undone]

    @property
    def changes_git(self) -> bool:
        return self.kind != "file" and any(each.changes_git for each in self.checkpoints)

    @property
    def is_undone(self) -> bool:
        return not self.standing and self.last.id in self.undone


def history_rows(checkpoints: Sequence[Checkpoint], opened: Container[object] = ()) -> list[TimelineRow]:
    """`opened` holds the keys of the rows that list their files."""
    undone = _undone(checkpoints)
    turns: dict[tuple[str, int] | None, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        turns.setdefault(turn_of(checkpoint), []).append(checkpoint)
    since = {}
    for steps in turns.values():
        foreground = [step for step in steps if not step.note.is_background]
        since.update({step.id: before.at for before, step in pairwise(foreground)})
    step_rows = []
    for folded in reversed(_fold_background(checkpoints)):
        first, last = folded[0], folded[-1]
        if last.note.is_background:
            since[first.id] = last.at  # no request to the model led to it
        step_rows.append(TimelineRow("checkpoint", first.id, folded, undone, since.get(first.id, 0)))
    rows = []
    for turn, group in groupby(step_rows, lambda row: turn_of(row.last)):
        run = list(group)
        if turn:
            rows.append(TimelineRow("turn", (turn, run[-1].key), turns[turn], undone))
        rows += run
    return [shown for row in rows for shown in (row, *(_files(row) if row.key in opened else ()))]


def _fold_background(checkpoints: Sequence[Checkpoint]) -> list[list[Checkpoint]]:
    """Each row's checkpoints, oldest first. All that a step's children wrote later is one row, in the step's turn."""
    rows: list[list[Checkpoint]] = []
    background: dict[str, list[Checkpoint]] = {}
    for checkpoint in checkpoints:
        note = checkpoint.note
        if not note.is_background:
            rows.append([checkpoint])
        elif note.step in background:
            background[note.step].append(checkpoint)
        else:
            background[note.step] = [checkpoint]
            ends = [index + 1 for index, row in enumerate(rows) if turn_of(row[0]) == turn_of(checkpoint)]
            rows.insert(max(ends, default=len(rows)), background[note.step])
    return rows


def opening_row(rows: Sequence[TimelineRow]) -> int:
    """The index of the newest turn, undo, commit or landing. What an earlier turn's server wrote since is not newer."""
    latest_turns: dict[str, int] = {}
    for row in rows:
        if row.kind == "turn":
            note = row.last.note
            latest_turns[note.session] = max(note.turn, latest_turns.get(note.session, 0))
    for index, row in enumerate(rows):
        note = row.last.note
        is_earlier_turn = turn_of(row.last) is not None and note.turn < latest_turns[note.session]
        if not (row.is_persons or is_earlier_turn):
            return index
    return 0


def _undone(checkpoints: Sequence[Checkpoint]) -> set[str]:
    undone: set[str] = set()
    paths_undone: dict[str, set[str]] = {}
    for checkpoint in reversed(checkpoints):
        paths = paths_undone.get(checkpoint.id)
        if paths and not checkpoint.changes_git and paths.issuperset(each.path for each in checkpoint.changes):
            undone.add(checkpoint.id)
        if checkpoint.id in undone:
            continue
        for earlier in checkpoint.note.undoes:
            if checkpoint.note.only:
                paths_undone.setdefault(earlier, set()).update(checkpoint.note.only)
            else:
                undone.add(earlier)
    return undone


def _files(row: TimelineRow) -> Iterator[TimelineRow]:
    touching: dict[str, list[Checkpoint]] = {}
    for checkpoint in row.checkpoints:
        for change in checkpoint.changes:
            touching.setdefault(change.path, []).append(checkpoint)
    for path in sorted(touching):
        yield replace(row, kind="file", key=(row.key, path), checkpoints=touching[path], path=path)


def turn_of(checkpoint: Checkpoint) -> tuple[str, int] | None:
    """The person's own commit or landing is a step of no turn."""
    note = checkpoint.note
    if note.kind == "step" and note.who != PERSON:
        return (note.session, note.turn)
    return None


def what_changed(row: TimelineRow, palette: Palette, max_width: int) -> Text:
    """Its files, or else a word for git's state."""
    if row.changes:
        return changed(row.changes, palette, max_width)
    if row.changes_git:
        return Text("git")
    return Text()


def turn_title(turn: int, prompt: str) -> Text:
    return line(f"Turn {turn} ", "bold").append(line(" ".join(prompt[:200].split()), "not bold"))


def struck(label: Text, row: TimelineRow, palette: Palette) -> Text:
    if row.is_undone:
        label.stylize(f"strike {palette.muted}", len(label) - len(label.plain.lstrip()))
    return label
