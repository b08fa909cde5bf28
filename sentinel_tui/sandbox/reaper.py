"""Ends all that a session started when Sentinel exits, even by `kill -9`.

A watcher process reads a pipe that only Sentinel holds open, so the kernel tells it of any exit.
"""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from uuid import uuid4

from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.repo.heartbeat import BEAT_SECONDS, beat


class Reaper:
    def __init__(self) -> None:
        # The name is what is unique, so the children of a nested Sentinel carry both markers.
        self.marker = f"SENTINEL_SESSION_{uuid4().hex.upper()}"
        self._watcher: subprocess.Popen[bytes] | None = None

    def start(self, heartbeat: str = "") -> dict[str, str]:
        """Returns the variable to put in each child's environment. `heartbeat` is the stem of the files to beat on."""
        if self._watcher is None:
            self._watcher = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self.marker, str(os.getsid(0)), heartbeat],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        return {self.marker: "1"}

    def has_commands(self, is_foreground: Callable[[str], bool]) -> bool:
        """Whether anything that a command started is still running, apart from commands with these marks."""
        from sentinel_tui.repo.process_tree import has_member

        def is_command(variables: dict[str, str]) -> bool:
            return self.marker in variables and COMMAND_MARK in variables and not is_foreground(variables[COMMAND_MARK])

        return has_member(lambda process: is_command(process.environ()))

    def close(self) -> None:
        """Returns once the marked processes have ended. Safe to call twice."""
        watcher, self._watcher = self._watcher, None
        if watcher is not None:
            with watcher:
                _end_marked(self.marker, os.getsid(0))
                watcher.kill()


def _end_marked(marker: str, spared_session: int) -> None:
    from sentinel_tui.repo.process_tree import end_family  # psutil would hold up the first frame.

    end_family(lambda process: marker in process.environ(), spared_session)


def _watch(marker: str, spared_session: int, heartbeat: str) -> None:
    # A signal sent to Sentinel's whole tree must leave the watcher to do its work.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    beat(heartbeat)
    while not select.select([0], [], [], BEAT_SECONDS)[0]:
        beat(heartbeat)
        # Early, so that the clean-up needs no file, but not while the session is starting.
        import_module("sentinel_tui.repo.process_tree")
    beat(heartbeat)
    _end_marked(marker, spared_session)
    beat(heartbeat, is_last=True)


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]), sys.argv[3])
