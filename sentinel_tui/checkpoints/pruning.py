"""Drops the oldest checkpoints. The chain is cut as in a shallow clone, so that no id changes."""

import time
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints.store import HistoryStore

DAY = 86_400
OLDEST_SECONDS = 30 * DAY
MAX_BYTES = 2 << 30
"""Beyond what the present files take."""
ALWAYS_KEPT = 20
ALWAYS_KEPT_SECONDS = DAY


def is_due(store: HistoryStore) -> bool:
    return store.exists() and abs(time.time() - _written(store.folder / "pruned")) > DAY


def prune(store: HistoryStore) -> None:
    """The caller holds the lock. Killed at any point, this leaves a whole history, and the next call finishes."""
    now, stamp = time.time(), store.folder / "pruned"
    chain = list(store.newest_first())
    listed = [index for index, commit in enumerate(chain) if commit.listed]

    def first_older(seconds: float) -> int:
        return next((index for index, each in enumerate(chain) if each.checkpoint.at < now - seconds), len(chain) - 1)

    if len(listed) > ALWAYS_KEPT:
        least = max(listed[ALWAYS_KEPT], first_older(ALWAYS_KEPT_SECONDS))
        floor = max(least, first_older(OLDEST_SECONDS))
        if floor < len(chain) - 1 or _written(store.folder / "shallow") > _written(stamp):
            store.cut_below(chain[floor])
        while floor > least and _is_too_large(store):
            floor = (least + floor) // 2
            store.cut_below(chain[floor])
    stamp.touch(0o600)


def _written(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0.0


def _is_too_large(store: HistoryStore) -> bool:
    size = sum(path.stat().st_size for path in store.folder.glob("objects/*/*"))
    if size <= MAX_BYTES:
        return False
    return size - int(store.git("rev-list", "--objects", "--disk-usage", "HEAD^{tree}")) > MAX_BYTES
