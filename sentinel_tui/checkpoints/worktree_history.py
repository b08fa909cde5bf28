"""What a review needs of the agent's worktrees, whose files a checkpoint may hold only as saved files."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints.file_history import MAX_TEXT_BYTES, Touch
from sentinel_tui.checkpoints.git_conversion import lfs_pointer
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.records import PERSONS_EDITS, Checkpoint, object_id
from sentinel_tui.checkpoints.repository import is_blob_of
from sentinel_tui.checkpoints.review_base import committed_entries
from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import ABSENT, Item, State, net_items
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Entry, is_kind, same
from sentinel_tui.repo.worktrees import AgentWorktrees, first_entry

_UNRECORDED = Checkpoint("unrecorded", 0, PERSONS_EDITS, ())
"""Stands for the person's edits to a saved file, which get no checkpoint."""


class WorktreeHistory:
    """For the worktrees that exist now. `commits` are oldest first, and paths are from the root."""

    def __init__(self, root: Path, store: HistoryStore, commits: Sequence[Commit]) -> None:
        self._root = root
        self._store = store
        self._commits = commits
        self._items: dict[str, dict[str, Item]] = {}
        self._blobs: dict[bytes, bytes] = {}
        self.tops = tuple(os.path.relpath(top, root) for top in AgentWorktrees(store.folder).present())

    def top_of(self, path: str) -> str:
        """The worktree that holds it, or ''."""
        return max((top for top in self.tops if path.startswith(f"{top}/")), key=len, default="")

    def read(self, sha: bytes) -> bytes:
        """Also what only git or the disk holds."""
        return self._blobs[sha] if sha in self._blobs else self._store.objects.read(sha)

    def correct(self, touches: dict[str, list[Touch]]) -> None:
        """Gives saved files their versions, and leaves out what git checked out when a worktree was made."""
        for top in self.tops:
            own = {path: touches.pop(path) for path in list(touches) if self.top_of(path) == top}
            own.pop(f"{top}/.git", None)
            own = {path: self._with_entries(each) for path, each in own.items()}
            self._start_from_checkout(top, own)
            touches.update((path, list(self._with_unrecorded(each))) for path, each in own.items() if each)

    def _saved_by(self, commit: Commit) -> dict[str, Item]:
        id = commit.checkpoint.id
        if id not in self._items:
            self._items[id] = {item.path: item for item in net_items(self._store, [commit])}
        return self._items[id]

    def _with_entries(self, touches: Sequence[Touch]) -> list[Touch]:
        items = [self._saved_by(touch.commit).get(touch.path) for touch in touches]
        is_private = not any(item and item.is_source for item in items)
        found = []
        for touch, item in zip(touches, items, strict=True):
            if item:
                touch = touch._replace(
                    sides=(self._entry(item.before, is_private), self._entry(item.after, is_private))
                )
            found.append(touch)
        return found

    def _entry(self, state: State, is_private: bool) -> Entry | None:
        if state.kind == "file":
            return Entry("file", state.id, state.mode, is_private, is_chunked=True)
        if state.kind == "link":
            return Entry("link", self._remember(os.fsencode(state.value)), private=is_private)
        if state.kind == "unsaved":
            return Entry("uncovered", state.value.encode(), private=is_private)
        return None

    def _remember(self, data: bytes) -> bytes:
        sha = object_id(b"blob", data)
        self._blobs[sha] = data
        return sha

    def _start_from_checkout(self, top: str, touches: dict[str, list[Touch]]) -> None:
        making = next((commit for commit in reversed(self._commits) if self._makes(commit, top)), None)
        location = os.path.normpath(self._root / top)
        first_move = first_entry(location).split()
        if making is None or not first_move:  # with no reflog, the checkout counts as the step's work
            return
        repository = GitRepository.at(Path(location, ".git"))
        committed = {
            f"{top}/{name}": entry
            for name, entry in committed_entries(repository, first_move[1])
            if entry.kind != "folder"
        }
        if not (repository.own / "info/sparse-checkout").exists():
            for path in committed.keys() - touches.keys() - self._saved_by(making).keys():
                if not os.path.lexists(self._root / path):
                    touches[path] = [Touch(making, b"", path, path, (None, None))]
        since = {each.sha for each in self._commits[self._commits.index(making) :]}
        for path, each in touches.items():
            each[:] = [touch for touch in each if touch.commit.sha in since]
            if each and each[0].commit is making and path in committed:
                new = each[0].new(self._store)
                old = self._checked_out(repository, committed[path], new)
                each[:1] = [] if same(old, new) else [each[0]._replace(sides=(old, new))]

    def _makes(self, commit: Commit, top: str) -> bool:
        checkpoint = commit.checkpoint
        if checkpoint.note.kind != "step" or not any(each.status == "added" for each in checkpoint.changes):
            return False
        pointer = self._saved_by(commit).get(f"{top}/.git")
        return pointer is not None and pointer.before == ABSENT

    def _checked_out(self, repository: GitRepository, committed: Entry, now: Entry | None) -> Entry:
        """Git records only whether a file is executable, and may convert its contents."""
        if now and now.kind == committed.kind:
            if (now.mode ^ committed.mode) & 0o100 == 0:
                committed = committed._replace(mode=now.mode)
            if now.sha == committed.sha or is_blob_of(committed.sha.hex(), self.read(now.sha)):
                return now._replace(mode=committed.mode)
        blob = os.fsencode(repository.run("cat-file", "blob", committed.sha.hex()))
        if now and (now.kind == "uncovered" or lfs_pointer(blob)):
            return now
        return committed._replace(sha=self._remember(blob))

    def _with_unrecorded(self, touches: Sequence[Touch]) -> Iterator[Touch]:
        path, last = touches[0].path, touches[0].old(self._store)
        if not self._store.trees.uncovered(self._commits[-1].tree, path):
            yield from touches
            return
        edit = Touch(Commit(b"", b"", None, _UNRECORDED), b"", path, path)
        for touch in touches:
            if not same(last, found := touch.old(self._store)):
                yield edit._replace(sides=(last, found))
            yield touch
            last = touch.new(self._store)
        if not same(last, now := self._on_disk(path, last)):
            yield edit._replace(sides=(last, now))

    def _on_disk(self, path: str, last: Entry | None) -> Entry | None:
        """`last` stands in for what has no lines to show."""
        disk = Disk(self._root, self._store)
        status = disk.status(path)
        if status is None:
            return None
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_TEXT_BYTES and not is_kind(last, "uncovered"):
            with suppress(OSError), disk.file(path) as file:
                data = file.read()
                mode, is_private = stat.S_IMODE(status.st_mode), bool(last and last.private)
                if last and last.sha == object_id(b"blob", data):
                    return last._replace(mode=mode)
                return Entry("file", self._remember(data), mode, is_private)
        return last
