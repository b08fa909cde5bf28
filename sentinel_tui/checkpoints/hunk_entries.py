"""What a file becomes when some of its hunks are reverted."""

import io
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from sentinel_tui.checkpoints import line_history
from sentinel_tui.checkpoints.diffs import readable
from sentinel_tui.checkpoints.file_history import replay, touches_by_path
from sentinel_tui.checkpoints.file_hunks import FileHunks, Source
from sentinel_tui.checkpoints.files import store_file
from sentinel_tui.checkpoints.hunks import Author, Choice
from sentinel_tui.checkpoints.line_groups import NOT_TRACKED
from sentinel_tui.checkpoints.line_history import Lines
from sentinel_tui.checkpoints.records import UNDO_KINDS, HistoryError, RevertedLines
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Entry, is_kind


def revert_in_file(source: Source, file: FileHunks, choices: Sequence[Choice]) -> tuple[Entry | None, RevertedLines]:
    """Its new entry, and the record of the lines, which names its new path."""
    path, entry, lines = file.state.path, file.state.entry, file.state.lines or []
    kinds = {choice.hunk.kind for choice in choices}
    switched = {index for choice in choices if choice.hunk.lines for index in _tracked(file, choice)}
    if switched:
        texts = [line.text for index, line in enumerate(lines) if bool(line.removed_by) == (index in switched)]
        if texts or not file.is_new:
            entry = _stored(source.store, line_history.join(texts), file.last_entry)
        else:
            entry = None
    if "file" in kinds:
        entry = _earlier_file(source, file)
    if "mode" in kinds and entry and (before := file.before["mode"].entry):
        entry = entry._replace(mode=before.mode)
    if "rename" in kinds:
        path = file.before["rename"].path
    return entry, _record(path, lines, switched)


def partly_reverted(root: Path, store: HistoryStore, steps: Sequence[Commit]) -> dict[str, Entry | None]:
    """What undoing `steps`, newest first, makes of each file in which hunks have been reverted since.

    A merge would take such a revert for a later edit, and conflict. Lines that somebody has rewritten still do.
    """
    if any(step.checkpoint.note.kind != "step" for step in steps) or not (steps and steps[-1].parent):
        return {}
    later = list(takewhile(lambda commit: commit.sha != steps[-1].parent, store.newest_first()))
    paths = {record.path for commit in later for record in commit.checkpoint.note.reverted}
    paths &= {change.path for step in steps for change in step.checkpoint.changes}
    paths -= {path for step in steps for path in step.checkpoint.note.contested}
    if not paths:
        return {}
    ids = {step.checkpoint.id for step in steps}
    harmless = {"", *ids, *(each.checkpoint.id for each in later if each.checkpoint.note.kind in UNDO_KINDS)}
    source = Source(root, store, ids, lambda checkpoint: Author(), store.objects.read)
    touches = touches_by_path(store, [store.commit(steps[-1].parent), *reversed(later)])
    entries = {}
    for path in paths & touches.keys():
        if any(touch.old_path != path for touch in touches[path]):
            continue
        file = FileHunks(source, replay(store, touches[path], {}, source.read))
        lines = file.state.lines or []
        is_rewritten = any(line.added_by in ids and line.removed_by not in harmless for line in lines)
        is_built_on = file.is_new and any(line.added_by not in ids and not line.removed_by for line in lines)
        if file.state.entry and file.contents()[1] is not None and not (is_rewritten or is_built_on):
            entries[path], _ = revert_in_file(source, file, [Choice(hunk) for hunk in file.hunks])
    store.objects.flush()
    return entries


def _tracked(file: FileHunks, choice: Choice) -> list[int]:
    rows = enumerate(file.tracked[choice.hunk.id])
    indexes = [index for row, index in rows if index != NOT_TRACKED and (choice.lines is None or row in choice.lines)]
    if not indexes:
        raise HistoryError("None of those lines was added or removed, so there is nothing to revert.")
    return indexes


def _stored(store: HistoryStore, data: bytes, like: Entry | None) -> Entry:
    assert like
    return store_file(store.objects, io.BytesIO(data), len(data), like)._replace(mode=like.mode, private=like.private)


def _earlier_file(source: Source, file: FileHunks) -> Entry | None:
    before, now = file.before["file"], file.state.entry
    old = before.entry
    if is_kind(old, "uncovered") or is_kind(now, "uncovered"):
        command = f"sentinel checkpoint undo {before.checkpoint} --file {readable(file.state.path)}"
        raise HistoryError(f"That file is too large or no ordinary one, so it has no hunk to revert. Try `{command}`.")
    if old is None:
        return None
    if not old.is_chunked:
        source.store.objects.add(b"blob", source.read(old.sha))  # it may come from git
    if now and now.kind == old.kind:
        return old._replace(mode=now.mode, private=now.private)
    return old


def _record(path: str, lines: Lines, switched: set[int]) -> RevertedLines:
    dropped = (("", number) for number, index in enumerate(line_history.present(lines)) if index in switched)
    restored = ((lines[each].removed_by, lines[each].removed_at) for each in sorted(switched) if lines[each].removed_by)
    return RevertedLines(path, tuple((start, stop) for _, start, stop in _ranges(dropped)), _ranges(restored))


def _ranges(places: Iterable[tuple[str, int]]) -> tuple[tuple[str, int, int], ...]:
    ranges: list[tuple[str, int, int]] = []
    for checkpoint, number in places:
        if ranges and ranges[-1][0] == checkpoint and ranges[-1][2] == number:
            ranges[-1] = (checkpoint, ranges[-1][1], number + 1)
        else:
            ranges.append((checkpoint, number, number + 1))
    return tuple(ranges)
