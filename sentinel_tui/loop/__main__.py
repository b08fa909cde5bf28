"""The process that `start_detached` starts. It reads its task on stdin, and reports on stdout that it has begun."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Event, LoopStarted
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.launch import drive, open_session
from sentinel_tui.repo.garbage import collect_around_imports
from sentinel_tui.workspace.workspace import Workspace


def _answer(text: str) -> None:
    with suppress(OSError):
        os.write(1, text.encode(errors="replace"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


async def _main() -> None:
    options, task, resume = msgspec.json.decode(
        sys.stdin.buffer.readline(), type=tuple[Options, str | None, str | None]
    )
    session = open_session(Workspace.find(Path.cwd(), dict(os.environ)), options, task, resume)

    def on_event(event: Event) -> None:
        if isinstance(event, LoopStarted):
            _answer(f"started {session.id}")

    await drive(session, task, on_event)


if __name__ == "__main__":
    collect_around_imports()
    try:
        asyncio.run(_main())
    except SessionError as error:
        _answer(f"failed {error}")
