"""Works out undos, restores and redos from stored trees alone."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import diffs
from sentinel_tui.checkpoints.attachment_kinds import open_kinds
from sentinel_tui.checkpoints.attachment_lists import with_attached
from sentinel_tui.checkpoints.attachments import UndoRequest
from sentinel_tui.checkpoints.earlier_undos import EarlierUndos
from sentinel_tui.checkpoints.hunk_entries import partly_reverted
from sentinel_tui.checkpoints.merge import Merge
from sentinel_tui.checkpoints.records import (
    OVERWRITTEN,
    UNDO_KINDS,
    Checkpoint,
    CheckpointMetadata,
    Conflict,
    Effect,
    HistoryError,
    Kind,
    Plan,
    Prefer,
)
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.tree_update import TreeUpdate
from sentinel_tui.checkpoints.trees import Edit, Entry, same, within
from sentinel_tui.clipping import name_some

MAX_NAMED = 5
CONTESTED = "somebody else changed it too while the step ran"


class Planner:
    """Makes plans that start from `now`, the tree as it stands. `paths`, from the root, limit what they touch."""

    def __init__(
        self,
        root: Path,
        store: HistoryStore,
        now: Commit,
        note: CheckpointMetadata,
        paths: Sequence[str] | None,
        prefer: Prefer | None,
    ) -> None:
        self._root = root
        self._store = store
        self._now = now
        self._note = replace(note, only=tuple(paths or ()))
        self._paths = paths
        self._prefer = prefer

    def undo(self, commits: Sequence[Commit], kind: Kind | None = None) -> Plan:
        """Takes back `commits`, which are newest first, and keeps all other changes."""
        if any(commit.parent is None for commit in commits):
            raise HistoryError("The first checkpoint is where the history starts, so it cannot be undone.")
        earlier_undos = EarlierUndos(self._store, commits)
        moves = [(commit.tree, earlier_undos.tree_before(commit)) for commit in commits]
        undone = [commit.checkpoint for commit in reversed(commits)]
        usual_kind, label = _name_undo(undone)
        effect: Effect = "takes_away"
        if all(each.note.kind in UNDO_KINDS and not each.note.brings_work_back for each in undone):
            effect = "brings_back"
        undoes = tuple(each.id for each in undone)
        note = replace(self._note, kind=kind or usual_kind, label=label, undoes=undoes, effect=effect)
        return self._plan(note, moves, commits)

    def restore(self, commit: Commit) -> Plan:
        later = list(takewhile(commit.__ne__, self._store.newest_first()))
        target = commit.checkpoint.id
        note = replace(self._note, kind="restore", label=f"Restore {target}", restores=target, effect="takes_away")
        return self._plan(note, [(self._now.tree, commit.tree)], later)

    def redo(self) -> Plan:
        taken_back: set[str] = set()
        for commit in self._store.newest_first():
            note = commit.checkpoint.note
            if note.kind in ("undo", "restore") and commit.parent and commit.checkpoint.id not in taken_back:
                return self.undo([commit], "redo")
            if not note.only:
                taken_back.update(note.undoes)
        raise HistoryError("There is no undo or restore left to redo.")

    def _plan(self, note: CheckpointMetadata, moves: Sequence[tuple[bytes, bytes]], commits: Sequence[Commit]) -> Plan:
        undone = [commit.checkpoint for commit in reversed(commits)]
        request = UndoRequest(commits, self._now, self._paths, self._prefer, is_restore=note.kind == "restore")
        kinds = open_kinds(self._root, self._store)
        saved = kinds["files"].plan(request)
        contested = {}
        if not request.is_restore and self._prefer != "undo":
            contested = self._contested(undone, moves, saved.paths)
        settled = {} if request.is_restore else self._partly_reverted(commits, saved.paths)
        apart = saved.paths.union(settled)
        target, conflicts, left, kept = self._merge(moves, apart, contested, is_restore=request.is_restore)
        if settled:
            target = TreeUpdate(self._store.trees, settled, ()).apply(target, moves[-1][1])
            self._store.objects.flush()
        parts = [saved, kinds["git"].plan(request._replace(kept=kept))]
        attachments = tuple(part.attachment for part in parts if part.attachment)
        edits = self._store.trees.compare(self._now.tree, target)
        undone_effects = {effect for part in parts for effect in part.undone_effects}
        lasting = [text for each in undone for text in each.note.lasting if (each.id, text) not in undone_effects]
        lasting += [text for part in parts for text in part.lasting]
        note = replace(note, git_head=next((part.git_head for part in parts if part.git_head), ""))
        if note.only:
            note = replace(note, label=f"{note.label}, only {', '.join(map(diffs.readable, note.only))}")
        doubts: tuple[str, ...] = ()
        if note.kind == "undo":
            doubts = (*_doubts(undone, edits, self._paths), *(text for part in parts for text in part.doubts))
        return Plan(
            note=note,
            base=self._now.checkpoint.id,
            changes=with_attached(diffs.changes(self._store, edits), attachments),
            diff=diffs.render(self._root, self._store, edits) + "".join(part.diff for part in parts),
            conflicts=(*conflicts, *(each for part in parts for each in part.conflicts)),
            lasting=tuple(dict.fromkeys([*lasting, *left])),
            target=target.hex(),
            doubts=doubts,
            attachments=attachments,
        )

    def _partly_reverted(self, commits: Sequence[Commit], attached: frozenset[str]) -> dict[str, Entry | None]:
        entries = partly_reverted(self._root, self._store, commits)
        chosen = [path for path in entries if self._paths is None or within(path, self._paths)]
        return {path: entries[path] for path in chosen if path not in attached}

    def _merge(
        self,
        moves: Sequence[tuple[bytes, bytes]],
        attached: frozenset[str],
        contested: dict[str, str],
        *,
        is_restore: bool,
    ) -> tuple[bytes, list[Conflict], list[str], frozenset[str]]:
        """The tree that the moves lead to, their conflicts, a sentence for each path that stays, and those kept."""
        kept = set(contested)
        done: set[str] = set()
        while True:
            merge = Merge(self._store, self._paths, kept, overwrite=self._prefer == "undo", attached=attached)
            target = self._now.tree
            for base, wanted in moves:
                target = merge.trees(base, target, wanted, is_restore=is_restore)
            done |= {path for path in merge.conflicts if self._is_back(path, moves)}
            more = done
            if self._prefer == "keep":
                more = set(merge.conflicts)
            if more <= kept:
                break
            kept = kept | more  # from the top, so that no newer step's part in them is undone
        if self._prefer is None:
            done.update(contested)
            merge.conflicts.update((path, Conflict(path, why)) for path, why in contested.items())
        left = [why for path, why in merge.left.items() if path not in done]
        return target, list(merge.conflicts.values()), left, frozenset(kept - done)

    def _contested(
        self, undone: Sequence[Checkpoint], moves: Sequence[tuple[bytes, bytes]], attached: frozenset[str]
    ) -> dict[str, str]:
        """The paths whose changes by these steps cannot be told apart from somebody else's, each with the reason."""
        reasons: dict[str, str] = {}
        for checkpoint in undone:
            why = CONTESTED
            if checkpoint.note.is_cut_off:
                why = OVERWRITTEN
            reasons.update(dict.fromkeys(checkpoint.note.contested, why))
        paths = sorted(reasons.keys() - attached)
        chosen = [path for path in paths if self._paths is None or within(path, self._paths)]
        return {path: reasons[path] for path in chosen if not self._is_back(path, moves)}

    def _is_back(self, path: str, moves: Sequence[tuple[bytes, bytes]]) -> bool:
        """Whether it already is as it was before the oldest of them changed it."""
        entry = self._store.trees.entry
        earlier = [entry(wanted, path) for base, wanted in moves if not same(entry(base, path), entry(wanted, path))]
        return bool(earlier) and same(entry(self._now.tree, path), earlier[-1])


def prepare_commit(store: HistoryStore, plan: Plan, now: Commit) -> Commit:
    """The commit that applying `plan` on top of `now` leads to. It is not yet part of the history."""
    target = _target(store, plan, now)
    edits = store.trees.compare(now.tree, target)
    for edit in edits:
        if edit.covered and not edit.of_folder:
            for entry in edit.sides:
                store.objects.check(entry.sha)  # what goes must be safely stored, as well as what comes
    return store.prepare(target, now, plan.note, diffs.changes(store, edits), plan.attachments)


def _target(store: HistoryStore, plan: Plan, now: Commit) -> bytes:
    """The plan's tree, unless stale. What it leaves alone may have moved on, if ignored or by a session's steps."""
    [base] = store.find([plan.base])
    planned, compare = bytes.fromhex(plan.target), store.trees.compare
    has_bodies = all(store.chunks.holds(bytes.fromhex(each.id)) for each in plan.attachments)
    if store.floor and not (has_bodies and store.objects.holds(planned)):
        raise HistoryError("The history was pruned since this undo was worked out. Try it again.")
    if base.tree == now.tree:
        return planned
    target = Merge(store).trees(base.tree, now.tree, planned)
    only_ignored = all(edit.private for edit in diffs.shown(compare(base.tree, now.tree)))
    later = [each for each in takewhile(base.__ne__, store.newest_first()) if each.listed]
    only_steps = plan.note.kind != "restore" and all(each.checkpoint.note.step for each in later)
    if not (only_ignored or only_steps) or compare(now.tree, target) != compare(base.tree, planned):
        raise HistoryError("Files have changed since this undo was worked out, so nothing was undone. Try it again.")
    return target


def _doubts(undone: Sequence[Checkpoint], edits: Sequence[Edit], only: Sequence[str] | None) -> Iterator[str]:
    touched = {edit.path for edit in edits}
    overwritten = {edit.path for edit in edits if edit.old and not edit.of_folder}
    ours = {each.note.session for each in undone}
    shared, written, deleted, left = set[str](), set[str](), set[str](), set[str]()
    removed: set[str] = set()
    for each in undone:
        changed = {change.path for change in each.changes}
        if any(step.partition("/")[0] not in ours for step in each.note.beside):
            shared |= changed
        if each.note.is_wide:
            written |= {change.path for change in each.changes if change.status != "deleted"}
            removed |= {change.path for change in each.changes if change.status == "deleted"}
        deleted |= changed.intersection(each.note.in_doubt)
        left |= {path for path in each.note.in_doubt if path not in changed and (only is None or within(path, only))}
    names = _named(shared & touched)
    if names:
        yield f"Another session's step could also have changed {names}."
    names = _named(written & overwritten)
    if names:
        yield f"In doubt: if you edited {names} while the step ran, this undoes your edit too. A redo brings it back."
    names = _named((removed - deleted) & touched)
    if names:
        yield f"In doubt: this brings back {names}, which you may have deleted yourself while the step ran."
    names = _named(deleted & touched)
    if names:
        yield f"In doubt: this brings back {names}, which you may have deleted yourself after the step was cut off."
    names = _named(left)
    if names:
        yield f"In doubt: this keeps the latest change to {names}, which may be yours, the cut-off step's, or both."


def _named(paths: Iterable[str]) -> str:
    return name_some([diffs.readable(path) for path in sorted(paths)], MAX_NAMED)


def _name_undo(undone: Sequence[Checkpoint]) -> tuple[Kind, str]:
    notes = [checkpoint.note for checkpoint in undone]
    if len(notes) == 1:
        subject = notes[0].label or undone[0].id
    elif notes[0].turn and len({(note.session, note.turn) for note in notes}) == 1:
        subject = f"turn {notes[0].turn}"
    else:
        subject = f"{len(notes)} checkpoints"
    if all(note.kind == "undo" for note in notes):
        return "redo", f"Redo {subject.removeprefix('Undo ')}"
    return "undo", f"Undo {subject.removeprefix('Redo ')}"
