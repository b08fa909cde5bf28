"""Follows each file through a stretch of the history, across renames, and works out who made its lines."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sentinel_tui.checkpoints import line_history
from sentinel_tui.checkpoints.diffs import is_binary
from sentinel_tui.checkpoints.line_diff import split_lines
from sentinel_tui.checkpoints.line_history import Lines, TrackedLine
from sentinel_tui.checkpoints.merged_changes import Merge, merged_id
from sentinel_tui.checkpoints.records import UNDO_KINDS, Checkpoint
from sentinel_tui.checkpoints.similar_files import pair_similar
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Entry, is_kind, same

MAX_TEXT_BYTES = 8 << 20
"""A larger file is reviewed and reverted whole."""

Read = Callable[[bytes], bytes]
"""Gives a file's contents by their id."""


class Touch(NamedTuple):
    """One checkpoint's change to one file."""

    commit: Commit
    tree_before: bytes
    old_path: str
    path: str
    sides: tuple[Entry | None, Entry | None] | None = None
    """The file before and after, where the trees do not have that."""

    def old(self, store: HistoryStore) -> Entry | None:
        return self.sides[0] if self.sides else file_at(store, self.tree_before, self.old_path)

    def new(self, store: HistoryStore) -> Entry | None:
        return self.sides[1] if self.sides else file_at(store, self.commit.tree, self.path)


class Version(NamedTuple):
    """What a file was before a checkpoint changed it."""

    checkpoint: str
    path: str
    entry: Entry | None


class FileState(NamedTuple):
    """A file, with how it came to be so."""

    path: str
    entry: Entry | None
    lines: Lines | None
    """None if it is no text."""
    earlier: tuple[Version, ...] = ()
    """Oldest first, without the changes that were taken back whole."""


def touches_by_path(store: HistoryStore, commits: Sequence[Commit]) -> dict[str, list[Touch]]:
    """`commits` are consecutive and oldest first. The first is the start, and a file goes by its latest name."""
    found: dict[str, list[Touch]] = {}
    for before, commit in pairwise(commits):
        # Onto a name that has a past of its own, a move counts as a deletion and an addition.
        renames = {new: old for new, old in _renames(store, before, commit).items() if new not in found}
        sources = set(renames.values())
        for change in commit.checkpoint.changes:
            if change.generated or change.path in sources:
                continue
            old_path = renames.get(change.path, change.path)
            found[change.path] = found.pop(old_path, [])
            found[change.path].append(Touch(commit, before.tree, old_path, change.path))
    return found


def file_at(store: HistoryStore, tree: bytes, path: str) -> Entry | None:
    entry = store.trees.entry(tree, path)
    return None if is_kind(entry, "folder") else entry


def text_of(store: HistoryStore, entry: Entry | None, read: Read) -> bytes | None:
    """None if it has no lines to show. An absent file is empty."""
    if entry is None:
        return b""
    if entry.kind != "file" or (entry.is_chunked and store.objects.size(entry.sha) > MAX_TEXT_BYTES):
        return None
    data = read(entry.sha)
    return None if is_binary(data) or len(data) > MAX_TEXT_BYTES else data


def untracked(data: bytes | None) -> Lines | None:
    """Its lines, with no authors."""
    return None if data is None else list(map(TrackedLine, split_lines(data)))


def replay(store: HistoryStore, touches: Sequence[Touch], merges: Mapping[str, Merge], read: Read) -> FileState:
    first = touches[0]
    entry = first.old(store)
    state = FileState(first.old_path, entry, untracked(text_of(store, entry, read)))
    seen = {_key(state.path, entry): state}
    before_merges: dict[tuple[object, ...], FileState] = {}
    for touch in touches:
        path, checkpoint = touch.path, touch.commit.checkpoint
        entry = touch.new(store)
        # An undo, or a switch of branch and back, returns to a version whose authors are known.
        # So does a step that gives up a merge.
        known = (before_merges if checkpoint.note.kind == "step" else seen).get(_key(path, entry))
        if known and not checkpoint.note.reverted:
            state = known
            continue
        author, lines, data = checkpoint.id, state.lines, text_of(store, entry, read)
        if merge := merges.get(checkpoint.id):
            before_merges[_key(state.path, state.entry)] = state
            merged = None
            if merge.explains(state.path, state.entry, path, entry):
                author, merged = merged_id(checkpoint.id), data
            elif entry and (text := text_of(store, state.entry, read)):
                merged = merge.applied(path, text)
            if merged is not None:
                lines = line_history.edited(lines or [], merged, merged_id(checkpoint.id), is_step=True)
        earlier = (*state.earlier, Version(author, state.path, state.entry))
        lines = _next_lines(lines, data, path, checkpoint)
        state = seen[_key(path, entry)] = FileState(path, entry, lines, known.earlier if known else earlier)
    return state


def _key(path: str, entry: Entry | None) -> tuple[object, ...]:
    return path, entry and entry[:3]


def _next_lines(lines: Lines | None, data: bytes | None, path: str, checkpoint: Checkpoint) -> Lines | None:
    if data is None:
        return None
    note, before = checkpoint.note, lines or []
    record = next((each for each in note.reverted if each.path == path), None)
    exact = None
    if record:
        exact = line_history.reverted(before, record, data, checkpoint.id)
    elif note.kind in UNDO_KINDS:
        exact = line_history.undone(before, {*note.undoes, *map(merged_id, note.undoes)}, data, checkpoint.id)
    if exact is not None:
        return exact
    return line_history.edited(before, data, checkpoint.id, is_step=note.kind == "step")


def _renames(store: HistoryStore, before: Commit, commit: Commit) -> dict[str, str]:
    """The old path of each file that moved, with or without edits."""
    changes = [each for each in commit.checkpoint.changes if each.status != "changed" and not each.private]
    if len({each.status for each in changes}) < 2:
        return {}
    deleted: dict[bytes, list[tuple[str, Entry]]] = {}
    for change in changes:
        if change.status == "deleted" and change.covered and (entry := file_at(store, before.tree, change.path)):
            deleted.setdefault(entry.sha, []).append((change.path, entry))
    renames, added = {}, {}
    for change in changes:
        entry = file_at(store, commit.tree, change.path) if change.status == "added" else None
        if entry and deleted.get(entry.sha) and same(deleted[entry.sha][0][1], entry):
            renames[change.path] = deleted[entry.sha].pop(0)[0]
        elif entry and not change.generated:
            added[change.path] = entry
    left = dict(pair for pairs in deleted.values() for pair in pairs)
    return renames | pair_similar(left, added, store.objects.read)
