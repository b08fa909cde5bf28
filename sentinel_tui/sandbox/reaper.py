"""Ends all that a session started when Sentinel exits, even by `kill -9`.

A watcher process reads a pipe that only Sentinel holds open, so the kernel tells it of any exit.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.repo.heartbeat import BEAT_SECONDS, beat
from sentinel_tui.repo.process_marks import MARKS_FOLDER


class Reaper:
    def __init__(self, state: Path) -> None:
        """`state` is a folder that no contained command can write."""
        # The name is what is unique, so the children of a nested Sentinel carry both markers.
        self.marker = f"SENTINEL_SESSION_{uuid4().hex.upper()}"
        self.marks_folder = str(state / "marks" / self.marker)
        self._watcher: subprocess.Popen[bytes] | None = None

    def start(self, heartbeat: str = "") -> dict[str, str]:
        """Returns the variables for each child's environment. `heartbeat` is the stem of the files to beat on."""
        if self._watcher is None:
            os.makedirs(self.marks_folder, mode=0o700, exist_ok=True)
            self._watcher = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self.marks_folder, str(os.getsid(0)), heartbeat],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        return {self.marker: "1", MARKS_FOLDER: self.marks_folder}

    def has_commands(self, is_foreground: Callable[[str], bool]) -> bool:
        """Whether anything that a command started is still running, apart from commands with these marks."""
        from sentinel_tui.repo.process_tree import has_member, marks_of

        def is_command(variables: dict[str, str]) -> bool:
            return self.marker in variables and COMMAND_MARK in variables and not is_foreground(variables[COMMAND_MARK])

        return has_member(lambda process: is_command(marks_of(process, self.marks_folder)))

    def close(self) -> None:
        """Returns once the marked processes have ended. Safe to call twice."""
        watcher, self._watcher = self._watcher, None
        if watcher is not None:
            with watcher:
                _end_marked(self.marks_folder, os.getsid(0))
                watcher.kill()


def _end_marked(marks_folder: str, spared_session: int) -> None:
    from sentinel_tui.repo.process_tree import end_family, marks_of  # psutil would hold up the first frame.

    marker = os.path.basename(marks_folder)
    end_family(lambda process: marker in marks_of(process, marks_folder), spared_session)
    shutil.rmtree(marks_folder, ignore_errors=True)


def _watch(marks_folder: str, spared_session: int, heartbeat: str) -> None:
    # A signal sent to Sentinel's whole tree must leave the watcher to do its work.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    beat(heartbeat)
    while not select.select([0], [], [], BEAT_SECONDS)[0]:
        beat(heartbeat)
        # Early, so that the clean-up needs no file, but not while the session is starting.
        from sentinel_tui.repo.process_tree import forget_ended_sessions

        forget_ended_sessions(marks_folder)
    beat(heartbeat)
    _end_marked(marks_folder, spared_session)
    beat(heartbeat, is_last=True)


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]), sys.argv[3])
