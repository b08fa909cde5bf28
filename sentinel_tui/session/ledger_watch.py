"""Tells a session when a ledger changes, whoever changed it."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy.ledger import Contents, Ledger

MENDED = "The repository's agent settings can be read again."
STEP_MILLISECONDS = 100
RECHECK_MILLISECONDS = 3_000
"""For what no event reports: an edit before the watch began, a folder made anew, a network disk."""


class _Stop(threading.Event):
    """Also counts as set once the main thread has ended."""

    def is_set(self) -> bool:
        # A daemon thread must not be killed inside native code, so this one leaves with the main thread.
        return super().is_set() or not threading.main_thread().is_alive()


class LedgerWatch:
    """Watches the ledgers' files from a thread, and reports on the event loop."""

    def __init__(self, ledgers: Sequence[Ledger], bus: EventBus, on_change: Callable[[], None]) -> None:
        self.ledgers = ledgers
        self.listeners: list[Callable[[], None]] = []
        """For views, which come and go."""
        self._on_change = on_change
        self._bus = bus
        self._seen = [Contents() for _ in ledgers]
        self._stop = _Stop()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._thread is None:
            self.check()
            self._thread = threading.Thread(target=self._watch, args=[asyncio.get_running_loop()], name="ledger watch")
            self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def check(self) -> None:
        """Reports any change since the last check."""
        if self._stop.is_set():
            return
        before, self._seen = self._seen, [ledger.contents() for ledger in self.ledgers]
        changed = [each for each in zip(self.ledgers, before, self._seen, strict=True) if each[1] is not each[2]]
        for ledger, old, new in changed:
            if new.problem and new.problem != old.problem:
                self._bus.notice("error", new.problem)
            elif old.problem and not new.problem:
                self._bus.notice("info", f"The ledger {ledger.path} is in force again." if ledger.path else MENDED)
        if changed:
            self._on_change()
            for listener in list(self.listeners):
                listener()

    def _read_and_check(self, loop: asyncio.AbstractEventLoop) -> None:
        """Parses changed files on this thread, so that `check` finds them read."""
        for ledger in self.ledgers:
            ledger.contents()
        loop.call_soon_threadsafe(self.check)

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError, RuntimeError):  # Out of watches, say. The slow check below still works.
                self._follow_events(loop)
            while not self._stop.wait(STEP_MILLISECONDS * 5 / 1000) and not self._stop.is_set():
                self._read_and_check(loop)

    def _follow_events(self, loop: asyncio.AbstractEventLoop) -> None:
        from watchfiles import watch

        # Editors replace a file rather than write it, so its folder is what is watched.
        files = {each for ledger in self.ledgers if ledger.path for each in (ledger.path, ledger.path.resolve())}
        folders, names = {file.parent for file in files}, set(map(str, files))
        for folder in folders:
            folder.mkdir(mode=0o700, exist_ok=True)
        for _ in watch(
            *folders,
            watch_filter=lambda _, path: path in names,
            debounce=2 * STEP_MILLISECONDS,
            step=STEP_MILLISECONDS,
            stop_event=self._stop,
            rust_timeout=RECHECK_MILLISECONDS,
            yield_on_timeout=True,
            recursive=False,
        ):
            self._read_and_check(loop)
