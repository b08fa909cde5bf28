"""Finds and ends a family of processes, wherever its members have gone."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from sentinel_tui.repo.process_marks import MARKS_FOLDER, recorded_marks

GRACE_SECONDS = 1.0
GIVE_UP_SECONDS = 5.0
UNREADABLE = (psutil.Error, OSError, SystemError)
"""psutil 7.2 raises SystemError on macOS when the kernel will not show a process's arguments."""


def marks_of(process: psutil.Process, folder: str) -> dict[str, str]:
    """Its environment, or else the marks that `folder` has for its session, with that of the folder's reaper."""
    variables: dict[str, str] = {}
    with suppress(*UNREADABLE):
        variables = process.environ()
    if MARKS_FOLDER in variables:
        return variables
    recorded = recorded_marks(folder, process.pid)
    if recorded is None:
        return variables
    return recorded | {os.path.basename(folder): "1"}


def forget_ended_sessions(folder: str) -> None:
    """The kernel gives the id of an empty session to another process in time, which must not inherit its marks."""
    with suppress(OSError):
        ended = set(os.listdir(folder))
        # Twice, since one search can miss a session whose last process forks and exits.
        if ended and (ended := ended - _session_ids()):
            for name in ended - _session_ids():
                os.unlink(f"{folder}/{name}")


def _session_ids() -> set[str]:
    ids = set()
    for pid in psutil.pids():
        with suppress(OSError):
            ids.add(str(os.getsid(pid)))
    return ids


def end_family(
    is_root: Callable[[psutil.Process], bool], spared_session: int, *, grace_seconds: float = GRACE_SECONDS
) -> None:
    """Ends the processes that `is_root` picks, their descendants, and the rest of the sessions that they lead.

    Each is asked to stop, so that git can drop its locks, and is killed after `grace_seconds`.
    `spared_session` is the person's terminal: merely sharing it never makes a process a member.
    """
    began = time.monotonic()
    asked: set[psutil.Process] = set()
    # Looking again each round catches children forked in the meantime.
    while members := family(lambda process: process in asked or is_root(process), spared_session):
        waited = time.monotonic() - began
        for process in members:
            with suppress(psutil.Error):
                if process not in asked:
                    process.terminate()
                if waited >= grace_seconds:
                    process.kill()
        if waited > GIVE_UP_SECONDS and members <= asked:
            return
        asked.update(members)
        time.sleep(0.02)


def has_member(is_root: Callable[[psutil.Process], bool]) -> bool:
    return bool(family(is_root, os.getsid(0)))


def family(is_root: Callable[[psutil.Process], bool], spared_session: int) -> set[psutil.Process]:
    # Most searches find nothing, and this one reads far less about each process.
    if not any(_is_other_root(pid, is_root) for pid in psutil.pids()):
        return set()
    living: dict[int, tuple[psutil.Process, int, int]] = {}
    found: set[int] = set()
    for pid in psutil.pids():
        with suppress(*UNREADABLE):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                living[pid] = process, process.ppid(), os.getsid(pid)
                if pid != os.getpid() and is_root(process):
                    found.add(pid)
    while True:
        sessions = {living[pid][2] for pid in found} - {spared_session, 0}
        # A session whose leader is alive and no member belongs to someone else.
        sessions = {leader for leader in sessions if leader in found or not psutil.pid_exists(leader)}
        related = {pid for pid, (_, parent, session) in living.items() if parent in found or session in sessions}
        if related <= found:
            return {living[pid][0] for pid in found}
        found |= related


def _is_other_root(pid: int, is_root: Callable[[psutil.Process], bool]) -> bool:
    with suppress(*UNREADABLE):
        return pid != os.getpid() and is_root(psutil.Process(pid))
    return False


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
