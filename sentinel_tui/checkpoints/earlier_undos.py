"""Keeps an undo from bringing back a change that an earlier undo has taken back.

Say that one step stashes the person's edit, and a second applies the stash. Undoing the first finds the file as it
should be, and only drops the stash. Undoing the second must then leave the edit, though the file was without it just
before that step.
"""

from collections.abc import Iterator, Sequence

from sentinel_tui.checkpoints.attachments import bodies
from sentinel_tui.checkpoints.effective_log import standing
from sentinel_tui.checkpoints.git_changes import read_changes
from sentinel_tui.checkpoints.merge import Merge
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.tree_update import TreeUpdate
from sentinel_tui.checkpoints.trees import within


class EarlierUndos:
    """The undos that were made after some of `commits`, and still stand."""

    def __init__(self, store: HistoryStore, commits: Sequence[Commit]) -> None:
        self._store = store
        self._log = list(_back_to(store, commits))
        """Newest first."""
        self._ages = {commit.checkpoint.id: age for age, commit in enumerate(self._log)}
        checkpoints = standing([commit.checkpoint for commit in reversed(self._log)])
        self._undos = [self._log[self._ages[each.id]] for each in checkpoints if each.note.kind == "undo"]

    def tree_before(self, commit: Commit) -> bytes:
        """What undoing it goes back to: its parent's tree, less the undone changes that it had reversed itself."""
        tree = self._parent_tree(commit)
        if not commit.checkpoint.note.step:
            return tree
        for older, undo in self._undone_since(commit):
            paths = self._reversed_by(commit, older, undo)
            if paths:
                merged = Merge(self._store).trees(older.tree, tree, self._parent_tree(older))
                entries = {path: self._store.trees.entry(merged, path) for path in paths}
                tree = TreeUpdate(self._store.trees, entries, ()).apply(tree, merged)
        return tree

    def _undone_since(self, commit: Commit) -> list[tuple[Commit, Commit]]:
        """Each commit that is older than it and was undone after it, with that undo. Newest first."""
        age = self._ages[commit.checkpoint.id]
        undos = [undo for undo in self._undos if self._ages[undo.checkpoint.id] < age]
        undo_of = {id: undo for undo in undos for id in undo.checkpoint.note.undoes}
        older = [each for each in self._log[age + 1 :] if each.parent and each.checkpoint.id in undo_of]
        return [(each, undo_of[each.checkpoint.id]) for each in older]

    def _reversed_by(self, commit: Commit, older: Commit, undo: Commit) -> set[str]:
        """The files in which `commit` put back what `older` had changed."""
        paths = self._changed_files(commit) & self._changed_files(older)
        if undo.checkpoint.note.only:
            paths = {path for path in paths if within(path, undo.checkpoint.note.only)}
        if not paths:
            return paths
        merge = Merge(self._store)
        merged = merge.trees(older.tree, commit.tree, self._parent_tree(older))
        paths -= {edit.path for edit in self._store.trees.compare(commit.tree, merged)}
        conflicting = {path for path in paths if within(path, merge.conflicts)}
        if conflicting:
            # The commit may have applied the stash and gone on editing.
            conflicting -= self._stashed_by(older).difference(older.checkpoint.note.contested)
        return paths - conflicting

    def _stashed_by(self, older: Commit) -> set[str]:
        """The files that its step stashed. Git's changes may be in a later commit of the step."""
        step = older.checkpoint.note.step
        commits = [each for each in self._log if step and each.checkpoint.note.step == step]
        changes = [change for body in bodies(self._store, commits, "git") for change in read_changes(body)]
        return {path for change in changes for path in change.stashed_files}

    def _changed_files(self, commit: Commit) -> set[str]:
        return {change.path for change in commit.checkpoint.changes if change.covered}

    def _parent_tree(self, commit: Commit) -> bytes:
        assert commit.parent
        return self._store.commit(commit.parent).tree


def _back_to(store: HistoryStore, commits: Sequence[Commit]) -> Iterator[Commit]:
    """Newest first, as far as `commits` and all that was undone since the oldest of them."""
    unseen = {commit.checkpoint.id for commit in commits}
    undone: set[str] = set()
    for commit in store.newest_first():
        yield commit
        unseen.discard(commit.checkpoint.id)
        undone.discard(commit.checkpoint.id)
        if unseen:
            undone.update(commit.checkpoint.note.undoes)
        elif not undone:
            return
