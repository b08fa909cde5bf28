"""Makes checkpoints of the person's edits as they happen."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from sentinel_tui.checkpoints import debounce
from sentinel_tui.checkpoints.records import Change, Checkpoint, HistoryError
from sentinel_tui.repo import size_limits

MAX_REST_SECONDS = 120.0


async def follow(
    root: Path, watch: Callable[[], Awaitable[int | None]], take: Callable[[], Awaitable[Checkpoint | None]]
) -> None:
    rest = 0.0
    while True:
        try:
            await _changes(root, watch)
            checkpoint = await take()
            is_noise = bool(checkpoint and all(_is_like_a_log(root, change) for change in checkpoint.changes))
        except (HistoryError, OSError, RuntimeError):  # the next step meets the same fault, and reports it
            is_noise = True
        # A log that grows all day must not bury the timeline.
        rest = min(2 * rest + debounce.PAUSE_SECONDS, MAX_REST_SECONDS) if is_noise else 0.0
        await asyncio.sleep(rest)


def _is_like_a_log(root: Path, change: Change) -> bool:
    """Whether the file is ignored, or is large and has only gained lines."""
    if change.private:
        return True
    if change.status != "changed" or change.lines_removed:
        return False
    return (root / change.path).lstat().st_size > size_limits.MAX_WHOLE_FILE


async def _changes(root: Path, watch: Callable[[], Awaitable[int | None]]) -> None:
    try:
        descriptor = await watch()
    except HistoryError:  # a fault closed the watcher, and the next checkpoint opens one
        await asyncio.sleep(debounce.PAUSE_SECONDS)
    else:
        if descriptor is None:
            await debounce.changes_reported(root)
        else:
            await debounce.changes_queued(descriptor)
