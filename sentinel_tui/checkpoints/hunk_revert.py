"""Finds hunks by their ids, and plans their revert."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import diffs, saved_display
from sentinel_tui.checkpoints.attachment_lists import with_attached
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.hunk_entries import revert_in_file
from sentinel_tui.checkpoints.hunk_review import StandingChanges, whole_log
from sentinel_tui.checkpoints.hunks import Choice, Hunk, Scope
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError, Plan
from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import ABSENT, Item, State
from sentinel_tui.checkpoints.store import MIN_ID_LENGTH, Commit, HistoryStore
from sentinel_tui.checkpoints.tree_update import TreeUpdate
from sentinel_tui.checkpoints.trees import Entry
from sentinel_tui.clipping import name_some

MAX_NAMED = 3
MAX_SESSIONS_SEARCHED = 20


def plan_revert(history: History, scope: Scope, choices: Sequence[Choice], note: CheckpointMetadata) -> Plan:
    """The hunks are looked up afresh in `scope`, so that edits elsewhere since then are kept."""
    if not choices:
        raise HistoryError("There is nothing to revert.")
    with history.planning(note) as (root, store):
        changes = StandingChanges(root, store, whole_log(store), scope)
        return _plan(changes, [_afresh(changes, choice) for choice in choices], note)


def plan_revert_ids(history: History, scope: Scope | None, ids: Sequence[str], note: CheckpointMetadata) -> Plan:
    """An id may be cut short. With no scope, the latest sessions and then their turns are searched."""
    starts = list(dict.fromkeys(text.strip().lower() for text in ids))
    if any(len(start) < MIN_ID_LENGTH for start in starts):
        raise HistoryError(f"Give at least {MIN_ID_LENGTH} digits of a hunk's id. `sentinel diff` shows them.")
    with history.planning(note) as (root, store):
        missing = list(starts)
        for changes in _searched(root, store, scope):
            hunks = [hunk for path in sorted(changes.paths) for hunk in changes.file(path).hunks]
            found = {start: hunk for start in starts if (hunk := _starting_with(start, hunks))}
            if len(found) == len(starts):
                return _plan(changes, [Choice(hunk) for hunk in dict.fromkeys(found.values())], note)
            missing = [start for start in missing if start not in found]
    if not missing:
        raise HistoryError("Those hunks are from different sessions or turns. Undo them one at a time.")
    raise HistoryError(
        f"There is no hunk {missing[0]!r}: it may have changed, or been undone already. Nothing was changed. "
        "`sentinel diff` lists those that stand. If you gave it `--base` or `--session`, give that here too."
    )


def _searched(root: Path, store: HistoryStore, scope: Scope | None) -> Iterator[StandingChanges]:
    log = whole_log(store)
    if scope:
        yield StandingChanges(root, store, log, scope)
        return
    notes = (commit.checkpoint.note for commit in reversed(log))
    sessions = list(dict.fromkeys(note.session for note in notes if note.kind == "step"))
    for session in sessions[:MAX_SESSIONS_SEARCHED]:
        whole = StandingChanges(root, store, log, Scope(session))
        yield whole
        for turn in reversed(whole.selection.turns):
            yield StandingChanges(root, store, log, Scope(session, turn))


def _starting_with(start: str, hunks: Sequence[Hunk]) -> Hunk | None:
    matches = [hunk for hunk in hunks if hunk.id.startswith(start)]
    if len(matches) > 1:
        raise HistoryError(f"Several hunks start with {start!r}. Give more of the id.")
    return next(iter(matches), None)


def _afresh(changes: StandingChanges, choice: Choice) -> Choice:
    old = choice.hunk
    hunks = changes.file(old.path).hunks if old.path in changes.paths else ()
    hunk = _starting_with(old.id, hunks)
    # A range counts the context too, so it holds only while every line keeps its place in the hunk.
    if hunk and (choice.lines is None or [line.mark for line in hunk.lines] == [line.mark for line in old.lines]):
        return Choice(hunk, choice.lines)
    raise HistoryError(f"That hunk of {diffs.readable(old.path)} has changed since, so nothing was reverted.")


def _plan(changes: StandingChanges, choices: Sequence[Choice], note: CheckpointMetadata) -> Plan:
    source, commits = changes.source, changes.selection.commits
    store, now = source.store, commits[-1]
    by_path: dict[str, list[Choice]] = {}
    for choice in choices:
        by_path.setdefault(choice.hunk.path, []).append(choice)
    entries: dict[str, Entry | None] = dict.fromkeys(by_path)
    records = []
    for path, chosen in by_path.items():
        file = changes.file(path)
        entry, record = revert_in_file(source, file, chosen)
        if entry and (record.path != path or file.state.entry is None) and not _is_saved(changes, path):
            _check_free(store, now, record.path)
        entries[record.path] = entry
        records.append(record)
    saved = {path: entries.pop(path) for path in by_path if _is_saved(changes, path)}
    target = TreeUpdate(store.trees, entries, ()).apply(now.tree, commits[0].tree)
    store.objects.flush()
    items = [_saved_item(changes, path, entry) for path, entry in saved.items()]
    attachments = (saved_display.attach_items(store, items),) if items else ()
    edits = store.trees.compare(now.tree, target)
    note = replace(note, kind="undo", label=_label(choices), effect="takes_away", reverted=tuple(records))
    diff = diffs.render(source.root, store, edits) + saved_display.render(source.root, store, items)
    listed = with_attached(diffs.changes(store, edits), attachments)
    return Plan(note, now.checkpoint.id, listed, diff, target=target.hex(), attachments=attachments)


def _is_saved(changes: StandingChanges, path: str) -> bool:
    """Whether it is a worktree's file that no tree holds."""
    source = changes.source
    return bool(source.worktree_of(path) and source.store.trees.uncovered(changes.selection.commits[-1].tree, path))


def _saved_item(changes: StandingChanges, path: str, wanted: Entry | None) -> Item:
    source, file = changes.source, changes.file(path)

    def state_of(entry: Entry | None) -> State:
        if entry is None:
            return ABSENT
        if entry.kind == "link":
            return State("link", value=os.fsdecode(source.read(entry.sha)))
        if not entry.is_chunked:
            source.store.chunks.put_bytes(source.read(entry.sha))
        return State("file", entry.mode, entry.sha.hex())

    before = state_of(file.state.entry)
    if Disk(source.root, source.store).state(path) != before:
        raise HistoryError(f"{diffs.readable(path)} has changed since, so nothing was reverted.")
    return Item(path, before, state_of(wanted), is_source=not file.summary().private)


def _check_free(store: HistoryStore, now: Commit, path: str) -> None:
    """A file may come back only where it replaces nothing."""
    names = path.split("/")
    for depth in range(1, len(names) + 1):
        place = "/".join(names[:depth])
        entry = store.trees.entry(now.tree, place)
        if entry and (place == path or entry.kind != "folder"):
            raise HistoryError(f"{diffs.readable(place)} is in the way, so nothing was reverted. Move it first.")


def _label(choices: Sequence[Choice]) -> str:
    places = name_some(list(dict.fromkeys(map(_place, choices))), MAX_NAMED)
    if len(choices) > 1:
        return f"Undo {len(choices)} hunks: {places}"
    if choices[0].lines is None:
        return f"Undo the hunk at {places}"
    return f"Undo part of the hunk at {places}"


def _place(choice: Choice) -> str:
    rows = enumerate(choice.hunk.lines)
    numbers = (line.number for row, line in rows if line.mark != " " and (choice.lines is None or row in choice.lines))
    path, number = diffs.readable(choice.hunk.path), next(numbers, 0)
    return f"{path}:{number}" if number else path
