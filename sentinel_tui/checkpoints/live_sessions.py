"""Tells every process that uses a history which sessions are open, so that none prunes their checkpoints."""

import fcntl
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path


class LiveSessions:
    """One empty file for each session, which its process keeps locked. Hold the store's lock, except to close."""

    def __init__(self, store: Path) -> None:
        self._folder = store / "sessions"
        self._own: dict[str, int] = {}

    def add(self, session: str) -> None:
        """It counts as live until `close`, or until this process ends."""
        if session and session not in self._own:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._own[session] = os.open(self._folder / _file_name(session), os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._own[session], fcntl.LOCK_SH)

    def among(self, sessions: Iterable[str]) -> set[str]:
        """Those of them that are live. Removes the files of sessions that have ended."""
        locked = set()
        for path in self._folder.glob("*"):
            with path.open("r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    locked.add(path.name)
                else:
                    path.unlink()
        return {session for session in set(sessions) if _file_name(session) in locked}

    def close(self) -> None:
        while self._own:
            os.close(self._own.popitem()[1])


def _file_name(session: str) -> str:
    return hashlib.sha1(os.fsencode(session), usedforsecurity=False).hexdigest()
