"""Runs the app to its end, closes its sessions however that comes, and says how to carry on."""

import asyncio
import os
import shlex
import signal
from collections.abc import Iterator

from sentinel_tui.printable import printable
from sentinel_tui.repo.garbage import collect_around_imports
from sentinel_tui.ui.app import SentinelApp

START_SECONDS = 1


def run_app(app: SentinelApp) -> int:
    """Raises SessionError when the first screen cannot be opened, or its options cannot work."""
    status = asyncio.run(_run(app))
    if not os.isatty(1):
        # The terminal has gone, and Python exits with 120 if it cannot flush to it.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    if app.fault:
        raise app.fault
    for words in _parting_words(app):
        print(printable(words, lines=False))
    return status


async def _run(app: SentinelApp) -> int:
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        app.call_later(app.action_quit)

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)
    asyncio.get_running_loop().call_later(START_SECONDS, collect_around_imports)
    try:
        await app.run_async()
    finally:
        await app.tabs.close_all()
        # A closing terminal may send a second one, which must not cut the clearing up short.
        asyncio.get_running_loop().remove_signal_handler(signal.SIGHUP)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if received:
        return 128 + received[0]
    return app.return_code or 0


def _parting_words(app: SentinelApp) -> Iterator[str]:
    for session in (tab.session for tab in app.tabs.sessions if tab.session.turn and app.tabs.script is None):
        root = session.workspace.root
        if root == app.workspace.root:
            move = ""
        else:
            move = f"cd {shlex.quote(str(root))} && "
        yield f"To carry on: {move}sentinel --resume {session.id}"
    for tab in app.tabs.all:
        yield from tab.parting_words()
