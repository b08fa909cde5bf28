"""Reads the diff of a step's checkpoint for the transcript."""

import json
from collections.abc import Callable
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.ui.timeline.diff import Line, parse
from sentinel_tui.workspace.workspace import Workspace

MAX_FILES, MAX_LINES = 20, 1_000
MAX_CHARACTERS = 400


class StepDiff(NamedTuple):
    """The start of what a step changed."""

    lines: list[Line]
    is_cut: bool = False


def read_diff(workspace: Workspace, checkpoint: Checkpoint, blank: Callable[[str], str] | None) -> StepDiff:
    """Blocks. `blank` takes the secrets out of JSON text, and by default knows those that a new session would."""
    changes = [each for each in checkpoint.changes if each.lines_added or each.lines_removed]
    small = [each.path for each in changes if each.lines_added + each.lines_removed <= MAX_LINES][:MAX_FILES]
    if not small:
        return StepDiff([], is_cut=True)
    try:
        with closing(History(workspace.root, workspace.history_folder)) as history:
            diff = history.diff(checkpoint.id, paths=small)
    except HistoryError:
        return StepDiff([])  # An old checkpoint may have been pruned.
    blank = blank or Redactor(workspace.environment, workspace.root)
    lines = parse(diff)
    # One file is named by the row above its diff.
    lines = [each for each in lines if each.kind != "file" or len(checkpoint.changes) > 1]
    lines = [each for each in lines if each.kind != "note" or not _is_needless(each.text)]
    shown = []
    for path, group in groupby(lines[:MAX_LINES], lambda each: each.path):
        run = list(group)
        shown += _blanked(run, blank) if path else run
    return StepDiff(shown, is_cut=len(small) < len(changes) or len(lines) > MAX_LINES)


def _is_needless(note: str) -> bool:
    return not note or note.startswith(("new file mode", "deleted file mode", "\\ No newline"))


def _blanked(hunk: list[Line], blank: Callable[[str], str]) -> list[Line]:
    """Also cuts long lines, but only afterwards, since a cut could hide a secret from `blank`."""
    starts = [each for each in hunk if each.number]
    whole = "".join(f"\n{each.text}" if each.number else each.text for each in hunk)
    texts = json.loads(blank(json.dumps(whole, ensure_ascii=False))).split("\n")[1:]
    if len(texts) != len(starts):
        return [Line("note", "These lines hold a secret, and are not shown")]
    return [each._replace(text=_cut(text)) for each, text in zip(starts, texts, strict=True)]


def _cut(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        return f"{text[:MAX_CHARACTERS]}…"
    return text
