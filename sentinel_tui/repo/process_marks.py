"""Keeps the marks of processes whose environment cannot be read.

macOS hides the environment of its own programs, shells included, and `env -i` clears one anywhere. Such a process still
has the session id of the command that started it. So a folder holds a file for each id, with that command's marks.
`agents/reset.sh` writes one for a command that an agent runs in its own shell.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.environment import AGENT_MARK, COMMAND_MARK

MARKS_FOLDER = "SENTINEL_MARKS"
"""The variable that names the folder. Each reaper has its own, named as its mark."""


def record_marks(leader: int, environment: Mapping[str, str]) -> None:
    """For a process that was just started with this environment, in a session of its own."""
    if MARKS_FOLDER in environment:
        with suppress(OSError):
            Path(environment[MARKS_FOLDER], str(leader)).write_text(marks_text(environment))


def marks_text(environment: Mapping[str, str]) -> str:
    return " ".join(f"{name}={environment[name]}" for name in (COMMAND_MARK, AGENT_MARK) if name in environment)


def recorded_marks(folder: str, pid: int) -> dict[str, str] | None:
    """None unless the process is in a recorded session."""
    if folder:
        with suppress(OSError):
            words = Path(folder, str(os.getsid(pid))).read_text(errors="replace").split()
            return {name: value for name, _, value in (word.partition("=") for word in words)}
    return None
