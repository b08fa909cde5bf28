"""The changes of one scope that still stand at one checkpoint."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints.file_history import Touch, file_at, replay, text_of, touches_by_path
from sentinel_tui.checkpoints.file_hunks import FileHunks, Source, describe, is_private
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.hunks import Author, ChangedFile, Hunk, Scope
from sentinel_tui.checkpoints.merged_changes import merged_id, merges_in
from sentinel_tui.checkpoints.records import PERSONS_EDITS
from sentinel_tui.checkpoints.review_base import BEFORE_HISTORY, Base
from sentinel_tui.checkpoints.review_scope import author_of, select
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.worktree_history import WorktreeHistory

MAX_FOLLOWED_AT_ONCE = 10
"""With more files, git counts the lines of those that nobody else has changed."""


class StandingChanges:
    """A scope's changes in a store. Every call needs the store to be open."""

    def __init__(self, root: Path, store: HistoryStore, log: Sequence[Commit], scope: Scope) -> None:
        """`log` is the history, oldest first."""
        self.selection = selection = select(log, scope)
        self._checkpoints = {commit.checkpoint.id: commit.checkpoint for commit in selection.commits}
        self._touches = touches_by_path(store, selection.commits)
        self._files: dict[str, FileHunks] = {}
        self._base = None
        self._merges = merges_in(root, store, selection.commits, log)
        self._merged_commits = {merged_id(id): merge.commit for id, merge in self._merges.items()}
        chosen = selection.chosen
        if scope.base or scope.with_person:
            chosen |= {merged_id(id) for id in self._merges if id in chosen}
        worktrees = WorktreeHistory(root, store, selection.commits)
        self.source = Source(root, store, chosen, self._author, worktrees.read, worktrees.top_of)
        if scope.base and log:
            self._base = Base(root, store, scope.base, log[-1].tree)
            self.source = self.source._replace(chosen=chosen | {BEFORE_HISTORY}, read=self._base.read)
            self.paths = frozenset(self._base.files)
        else:
            worktrees.correct(self._touches)
            self.paths = frozenset(path for path, each in self._touches.items() if any(map(self._is_chosen, each)))

    def file(self, path: str) -> FileHunks:
        """For one of `paths`, which may turn out to have no hunks left."""
        if path not in self._files:
            store, read, touches = self.source.store, self.source.read, self._touches.get(path)
            if self._base:
                state = self._base.state(path, replay(store, touches, self._merges, read) if touches else None)
            else:
                state = replay(store, self._touches[path], self._merges, read)
            self._files[path] = FileHunks(self.source, state)
        return self._files[path]

    def summaries(self) -> Iterator[ChangedFile]:
        counts = self._counts()
        for path in sorted(self.paths):
            worktree = self.source.worktree_of(path)
            if path in counts and not worktree and (summary := self._quick_summary(path, counts[path])):
                yield summary
            elif self.file(path).hunks:
                yield replace(self.file(path).summary(), worktree=worktree)

    def _author(self, checkpoint: str) -> Author:
        if commit := self._merged_commits.get(checkpoint):
            return Author(label=f"merged from {commit[:7]}", is_merged=True)
        return author_of(self._checkpoints.get(checkpoint))

    def _is_chosen(self, touch: Touch) -> bool:
        return touch.commit.checkpoint.id in self.selection.chosen

    def _counts(self) -> dict[str, tuple[int, int]]:
        """The lines added and removed in each text file since the session began."""
        if self._base or len(self.paths) <= MAX_FOLLOWED_AT_ONCE:
            return {}
        commits = self.selection.commits
        trees = commits[0].tree.hex(), commits[-1].tree.hex()
        output = self.source.store.git("diff-tree", "-r", "-z", "--numstat", "--no-renames", *trees)
        rows = (row.split(b"\t", 2) for row in output.split(b"\0")[:-1])
        return {os.fsdecode(path): (int(added), int(removed)) for added, removed, path in rows if added != b"-"}

    def _quick_summary(self, path: str, counts: tuple[int, int]) -> ChangedFile | None:
        """Without following its lines, if all its changes are chosen and it is plain text."""
        if not all(self._is_chosen(touch) and touch.old_path == path for touch in self._touches[path]):
            return None
        if any(touch.commit.checkpoint.id in self._merges for touch in self._touches[path]):
            return None
        store, commits = self.source.store, self.selection.commits
        sides = [file_at(store, commit.tree, path) for commit in (commits[0], commits[-1])]
        if any(side and (side.kind != "file" or side.is_chunked) for side in sides):
            return None
        if is_private(self.source, path, sides):
            return None
        return describe(path, sides[0], sides[1], counts)


def whole_log(store: HistoryStore) -> list[Commit]:
    """Oldest first."""
    return list(store.newest_first())[::-1]


class Review:
    """It keeps showing the files as they were at `checkpoint`. Calls block, and raise only HistoryError."""

    def __init__(self, history: History, changes: StandingChanges) -> None:
        self._history = history
        self._changes = changes
        selection = changes.selection
        self.scope = selection.scope
        """With the session's whole id, and the turn's number."""
        self.turns = selection.turns
        """The session's turns that changed files."""
        self.checkpoint = selection.commits[-1].checkpoint.id if selection.commits else ""
        self.files = tuple(changes.summaries())
        """In path order."""

    @classmethod
    def open(cls, history: History, scope: Scope) -> "Review":
        """Stores the person's pending edits first. Only a base needs a history to be started for it."""
        with history.opened() as (_, store):
            is_worth_storing = store.is_writable if store.exists() else bool(scope.base)
        if is_worth_storing:
            history.take(PERSONS_EDITS, scan=True)
        return cls.of_latest_checkpoint(history, scope)

    @classmethod
    def of_latest_checkpoint(cls, history: History, scope: Scope) -> "Review":
        """Does not look at the tree, so it leaves out the person's pending edits."""
        with history.opened() as (root, store):
            return cls(history, StandingChanges(root, store, whole_log(store), scope))

    def hunks(self, path: str) -> tuple[Hunk, ...]:
        """One file's, from top to bottom. They are worked out on first use."""
        if path not in self._changes.paths:
            return ()
        return self._file(path).hunks

    def contents(self, path: str) -> tuple[bytes | None, bytes | None]:
        """The file without the review's changes, and as it stands. None where it is absent, secret or no text."""
        if path not in self._changes.paths:
            return None, None
        return self._file(path).contents()

    def earlier_contents(self, path: str) -> list[bytes | None]:
        """For one of `files`, what it held before each change, oldest first. None where that is no text."""
        with self._history.opened():
            source, versions = self._changes.source, self._changes.file(path).state.earlier
            return [text_of(source.store, each.entry, source.read) for each in versions]

    def _file(self, path: str) -> FileHunks:
        with self._history.opened():
            return self._changes.file(path)
