"""Tells which command a process belongs to, where no mount marks it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.repo.process_tree import UNREADABLE, family, is_alive, marks_of
from sentinel_tui.sandbox.processes import UNKNOWN_START, Start, present_start


class Commands:
    """One session's. Any thread may call it, and each method blocks briefly.

    Only descent from a command's first process counts for what a process may do. An orphan is found by the mark in its
    environment or its session id, and counts as unknown code.
    """

    def __init__(self, marks_folder: str, launcher: str) -> None:
        """`launcher` is the program that stays between the first process and the command's shell, or ''."""
        self._marks_folder = marks_folder
        self._launcher = launcher and os.path.realpath(launcher)
        self._pid_files: dict[str, Path] = {}
        self._first: dict[psutil.Process, str] = {}
        self._last_seen: dict[str, set[psutil.Process]] = {}
        """For each command that may still have a process."""
        self._unstarted: set[str] = set()
        self._older = set(psutil.process_iter())
        """Those from before the session. No search need read their environments."""

    def begin(self, mark: str, pid_file: Path) -> None:
        self._pid_files[mark] = pid_file
        self._last_seen[mark] = set()
        self._unstarted.add(mark)

    def end(self, mark: str) -> None:
        """From now on its first process's id may be another's."""
        self._read_pid_files()
        self._pid_files.pop(mark, None)
        self._unstarted.discard(mark)

    def mark_of(self, pid: int) -> str:
        """'' for a process of no command."""
        self._read_pid_files()
        with suppress(*UNREADABLE):
            process = psutil.Process(pid)
            return next(filter(None, map(self._first.get, (process, *process.parents()))), "") or self._mark(process)
        return ""

    def starts_of(self, mark: str, pid: int) -> Sequence[Start]:
        """What the process and each of its ancestors run now, from the command's shell down."""
        try:
            process = psutil.Process(pid)
            line = [*reversed(process.parents()), process]
            line = line[[self._first.get(each) for each in line].index(mark) :]
            while self._launcher and len(line) > 1 and line[0].exe() == self._launcher:
                # It adopts orphans, and only its first child is the shell.
                children = line.pop(0).children()
                if line[0] != min(children, key=lambda each: (each.create_time(), each.pid)):
                    return [UNKNOWN_START]
        except (ValueError, *UNREADABLE):
            return [UNKNOWN_START]
        # A fork that has started nothing is the same program.
        starts = [present_start(each.pid) for each in line]
        return [start for at, start in enumerate(starts) if start not in starts[at - 1 : at]]

    def owns(self, process: psutil.Process) -> bool:
        return self._mark(process) in self._last_seen

    def may_have_process(self, mark: str) -> bool:
        """By the last search. It does not block."""
        return mark in self._last_seen

    def processes(self, mark: str) -> set[psutil.Process]:
        self._read_pid_files()
        return family(lambda process: self._mark(process) == mark, os.getsid(0))

    def has_process(self, mark: str) -> bool:
        """It searches the machine's processes only once those from the last search have ended."""
        self._read_pid_files()
        is_started = mark not in self._unstarted
        seen = self._last_seen.get(mark)
        if seen is None:
            return False
        if any(map(is_alive, seen)):
            return True
        # Twice, since one search can miss a process that forks and exits.
        seen = self._last_seen[mark] = self.processes(mark) or self.processes(mark)
        if not seen and is_started:
            self._last_seen.pop(mark, None)
        return bool(seen)

    def is_empty(self) -> bool:
        self._read_pid_files()
        return not any(map(self.has_process, list(self._last_seen)))

    def _mark(self, process: psutil.Process) -> str:
        if process in self._older:
            return ""
        return self._first.get(process) or marks_of(process, self._marks_folder).get(COMMAND_MARK, "")

    def _read_pid_files(self) -> None:
        for mark, file in list(self._pid_files.items()):
            with suppress(ValueError, *UNREADABLE):
                pid = int(file.read_text())
                file.unlink()
                with suppress(*UNREADABLE):
                    self._first[psutil.Process(pid)] = mark
                self._last_seen.setdefault(mark, set())
                self._unstarted.discard(mark)
