"""Says which command a contained process belongs to, and whether it is a program that the command's text names.

Nothing that code can set is trusted. Under bubblewrap the command is known by a mount, which it cannot make or move.
The program is known by each `execve` from the command's shell down to the process, as the tracer saw them. Once
other code has started, nothing beneath it is the named program, whatever it runs or calls itself.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.named_programs import NamedPrograms
from sentinel_tui.sandbox.processes import UNKNOWN_START, Start, present_start, process_of
from sentinel_tui.sandbox.profile import Program

MAX_REMEMBERED = 500
"""Commands that have ended, whose background jobs may still connect."""
_MARK_MOUNT = "/dev/.command-"
_MARK = lazy(rf"(?m)^(?:\S+ ){{4}}{re.escape(_MARK_MOUNT)}(\w+) ")


class Origin(Struct, frozen=True):
    """Where a contained process comes from."""

    mark: str
    program: Program | None = None
    """The named program that it is, or whose own helper it is. None for other code."""
    started_by: Program | None = None
    """The named program that it is, or descends from."""
    process: str = ""
    """The name of the file that it runs. Only for showing."""
    is_left_over: bool = False
    """Its command has ended."""


def mark_option(mark: str) -> Option:
    """The mount that tells a command's processes from all others."""
    return Option(["--size", "4096", "--tmpfs", f"{_MARK_MOUNT}{mark}"])


def marks_inside(session_pid: int) -> set[str]:
    """Those of the commands that have a process in the session's namespaces."""
    proc = Path(f"/proc/{session_pid}/root/proc")
    try:
        return {mark_of(int(each.name), proc) for each in proc.iterdir() if each.name.isdecimal()}
    except OSError:
        return set()


def mark_of(pid: int, proc: Path = Path("/proc")) -> str:
    """'' for a process of no command."""
    try:
        found = _MARK.search((proc / f"{pid}/mountinfo").read_text(errors="replace"))
    except OSError:
        return ""
    return found[1] if found else ""


class Lineage:
    """Knows one session's commands. Its methods block briefly, and any thread may call them."""

    def __init__(
        self, locations: Locations, mark_of: Callable[[int], str], starts_of: Callable[[str, int], Sequence[Start]]
    ) -> None:
        """`starts_of` takes a mark and a pid, and raises OSError once the process has gone."""
        self._locations = locations
        self._mark_of = mark_of
        self._starts_of = starts_of
        self._marks: set[str] = set()
        self._running: dict[str, NamedPrograms] = {}
        self._ended: dict[str, NamedPrograms] = {}

    def begin(self, mark: str, programs: Sequence[Program], is_read_only: Callable[[str], bool]) -> None:
        """`is_read_only` says whether the command sees the host's own file at a path, and cannot change it."""
        self._marks.add(mark)
        self._running[mark] = NamedPrograms(programs, self._locations, is_read_only)

    def end(self, mark: str) -> None:
        if mark in self._running:
            self._ended[mark] = self._running[mark]
            del self._running[mark]
        for old in list(self._ended)[:-MAX_REMEMBERED]:
            del self._ended[old]

    def origin_of(self, pid: int, trim: Callable[[Sequence[Start]], Sequence[Start]] = tuple) -> Origin | None:
        """Takes the host's id of a process or a thread. None if it has gone, or is not of this session's commands.

        `trim` may leave out the last starts, to ask about the process that made them.
        """
        mark = self._mark_of(pid)
        if mark not in self._marks:
            return None
        programs = self._running.get(mark) or self._ended.get(mark)
        try:
            name = os.path.basename(present_start(pid).path)
            if programs is None:
                return Origin(mark, process=name, is_left_over=True)
            starts = self._starts_of(mark, pid)
        except OSError:
            return None
        started_by, is_that_program = programs.follow(trim(starts))
        return Origin(
            mark,
            started_by if is_that_program else None,
            started_by=started_by,
            process=name,
            is_left_over=mark not in self._running,
        )

    def shared_origin(self, pids: Iterable[int]) -> Origin | None:
        """The origin of something that several processes hold, such as a socket. The least trusted one counts."""
        origins = [origin for origin in map(self.origin_of, pids) if origin]
        if len({origin.mark for origin in origins}) != 1:
            return None
        if len({origin.program for origin in origins}) == 1:
            return origins[0]
        first = origins[0]
        return Origin(first.mark, started_by=first.started_by, process=first.process, is_left_over=first.is_left_over)


def starts_in_namespace(traced: Callable[[str, int], Sequence[Start] | None], mark: str, pid: int) -> Sequence[Start]:
    """`traced` gives None for a command that is not traced."""
    starts = traced(mark, pid)
    return _present_starts(mark, pid) if starts is None else starts


def _present_starts(mark: str, pid: int) -> list[Start]:
    """Without the tracer, only what each ancestor runs now is known."""
    starts: list[Start] = []
    while mark_of(pid) == mark:
        start = present_start(pid)
        if start not in starts[:1]:  # A fork that has started nothing is the same program.
            starts.insert(0, start)
        pid = process_of(pid).parent
    if _is_init(pid):  # An orphan's ancestry is lost.
        return [UNKNOWN_START]
    return starts


def _is_init(pid: int) -> bool:
    return bool(re.search(r"(?m)^NSpid:.*\s1$", Path(f"/proc/{pid}/status").read_text(errors="replace")))
