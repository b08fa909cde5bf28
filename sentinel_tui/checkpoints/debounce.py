"""Waits, at no cost, until files have changed and the changes have paused."""

import asyncio
import fcntl
import os
import termios
from contextlib import aclosing
from pathlib import Path

PAUSE_SECONDS = 1.0
MAX_PAUSES = 10
"""Changes that never pause are stored all the same."""


async def changes_queued(descriptor: int) -> None:
    """Looks at an inotify queue and takes nothing from it. Closes the descriptor."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
        loop.remove_reader(descriptor)
        for _ in range(MAX_PAUSES):
            queued = _length(descriptor)
            await asyncio.sleep(PAUSE_SECONDS)
            if _length(descriptor) == queued:
                break
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)


async def changes_reported(root: Path) -> None:
    """Where there is no inotify. It only says when to scan, so an event that it misses loses nothing."""
    from watchfiles import awatch

    async with aclosing(awatch(root, ignore_permission_denied=True)) as batches:
        await anext(batches)
    await asyncio.sleep(PAUSE_SECONDS)


def _length(descriptor: int) -> bytes:
    return fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4))
