"""Drops the oldest checkpoints. The chain is cut as in a shallow clone, so that no id changes.

The size limit is on what the history takes beyond the present files: its objects, its chunks (which hold git's kept
objects too), the folders of traced commands and the copies of git from before untraced ones. The latest few checkpoints
and those of live sessions are never dropped. Where they alone fill the history, there is no space left, and a write
that needs saving waits. A part of the limit is kept in reserve for what cannot wait.
"""

import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints import disk_usage, git_state
from sentinel_tui.checkpoints.attachment_lists import stored_ids
from sentinel_tui.checkpoints.live_sessions import LiveSessions
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.repo.write_log import TRACES

DAY = 86_400
OLDEST_SECONDS = 30 * DAY
MAX_BYTES = 2 << 30
ALWAYS_KEPT = 20
RETRY_SECONDS = 60.0
"""After pruning could not free enough."""
RESERVE_SHARE = 0.125
"""Of the limit, for what a step has written, and for the person's edits that a step or an undo could overwrite."""
COMMAND_SHARE = 0.25
"""Of the limit. Before a command, older checkpoints make way until this much is free."""


class Pruner:
    """Keeps one history within its limits. The caller holds the store's lock."""

    def __init__(self, store: HistoryStore, sessions: LiveSessions) -> None:
        self._store = store
        self._sessions = sessions
        self._stamp = store.folder / "pruned"
        self._retry_at = 0.0

    @property
    def is_due(self) -> bool:
        """Age is looked at once a day. This needs no lock."""
        return self._store.exists() and abs(time.time() - _written(self._stamp)) > DAY

    def space_left(self) -> int:
        git_state.free_space(self._store)
        for_steps = disk_usage.measure(self._store.folder / TRACES) + git_state.space_taken(self._store)
        self.make_room(for_steps + int(MAX_BYTES * COMMAND_SHARE))
        total = self._store.usage.total()
        if total is None:
            return 0
        return max(_outside_reserve() - total - for_steps, 0)

    def make_room(self, room: int = 0) -> bool:
        """Prunes if less than `room` is free, and returns whether it is free now."""
        if self._fits(room):
            return True
        if time.monotonic() < self._retry_at:
            return False
        with suppress(HistoryError, OSError):  # the checkpoint stands, and the daily pruning reports a lasting fault
            self.prune(room)
        if not self._fits(room):
            self._retry_at = time.monotonic() + RETRY_SECONDS
        return self._fits(room)

    def prune(self, room: int = 0) -> None:
        """Killed at any point, this leaves a whole history, and the next call finishes."""
        chain = list(self._store.newest_first())
        if not chain:
            return
        git_state.free_space(self._store)
        least = self._oldest_needed(chain)
        floor = max(least, _first_older(chain, time.time() - OLDEST_SECONDS))
        if floor < len(chain) - 1 or _written(self._store.folder / "shallow") > _written(self._stamp):
            self._cut(chain[: floor + 1])
        self._measure(chain[0])
        while floor > least and not self._fits(room):
            floor = (least + floor) // 2
            self._cut(chain[: floor + 1])
            self._measure(chain[0])
        self._stamp.touch(0o600)

    def _fits(self, room: int) -> bool:
        total = self._store.usage.total()
        return total is not None and total + room <= _outside_reserve()

    def _oldest_needed(self, chain: Sequence[Commit]) -> int:
        """The index of the oldest commit that must stay. Undoing a commit needs the one before it."""
        listed = [index for index, commit in enumerate(chain) if commit.listed]
        live = self._sessions.among(commit.checkpoint.note.session for commit in chain)
        needed = [index + 1 for index, commit in enumerate(chain) if commit.checkpoint.note.session in live]
        needed.append(listed[min(ALWAYS_KEPT, len(listed) - 1)])
        return min(max(needed), len(chain) - 1)

    def _cut(self, kept: Sequence[Commit]) -> None:
        store = self._store
        store.cut_below(kept[-1])
        for scratch in store.folder.glob("merge-*"):  # a kill left it
            shutil.rmtree(scratch)
        # The oldest commit cannot be undone, so its attachments are of no more use.
        needed = store.trees.chunked_files(commit.tree for commit in kept)
        needed.update(stored_ids(store.chunks, (commit.checkpoint for commit in kept[:-1])))
        store.chunks.collect(needed)
        store.free_objects()

    def _measure(self, head: Commit) -> None:
        store = self._store
        present = int(store.git("rev-list", "--objects", "--disk-usage", head.tree.hex()))
        present += store.chunks.space_taken(store.trees.chunked_files([head.tree]))
        total = disk_usage.measure(store.folder / "objects", store.folder / "chunks")
        store.usage.reset(max(total - present, 0))


def has_room(store: HistoryStore, size: int, *, with_reserve: bool) -> bool:
    return (store.usage.total() or 0) + size <= (MAX_BYTES if with_reserve else _outside_reserve())


def _outside_reserve() -> int:
    return int(MAX_BYTES * (1 - RESERVE_SHARE))


def _first_older(chain: Sequence[Commit], moment: float) -> int:
    return next((index for index, commit in enumerate(chain) if commit.checkpoint.at < moment), len(chain) - 1)


def _written(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0.0
