"""Finds the processes that one command started, in the sandbox or outside it. Every method blocks."""

import os
from contextlib import suppress

import psutil

from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.repo.process_tree import UNREADABLE, end_family, family, is_alive, marks_of
from sentinel_tui.sandbox.lineage import mark_of
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.sandbox.sockets import link_of, listening_sockets


class CommandProcesses:
    """A contained process is known by its command's mount, and any other by two variables that it inherits."""

    def __init__(self, mark: str, reaper: Reaper, *, is_contained: bool) -> None:
        self._mark = mark
        self._reaper = reaper
        self._is_contained = is_contained
        self._known: set[psutil.Process] = set()
        self._were_found = False
        self.log_file = ""
        """Where an agent keeps their output. Its own shell gives all commands one mark, so this tells them apart."""

    @property
    def can_be_found(self) -> bool:
        """Whether finding none means that none runs."""
        return self._is_contained or self._were_found

    def are_running(self) -> bool:
        """It searches all of the machine's processes only once those from the last search have ended."""
        return any(map(is_alive, self._known)) or bool(self._search())

    def ports(self) -> set[int]:
        """The TCP ports that they listen on."""
        ports: set[int] = set()
        for process in self._search():
            with suppress(*UNREADABLE):
                ports |= self._ports_of(process)
        return ports

    def output_file(self) -> str:
        """A path that leads to the file that their output was redirected to, or ''. Only Linux has one."""
        paths = (f"/proc/{process.pid}/fd/1" for process in sorted(self._known, key=lambda each: each.pid))
        return next(filter(os.path.isfile, paths), "")

    def end(self) -> None:
        end_family(self._is_own, os.getsid(0))

    def _search(self) -> set[psutil.Process]:
        self._known = family(self._is_own, os.getsid(0))
        self._were_found |= bool(self._known)
        return self._known

    def _is_own(self, process: psutil.Process) -> bool:
        if self._is_contained:
            return mark_of(process.pid) == self._mark
        variables = marks_of(process, self._reaper.marks_folder)
        if self._reaper.marker not in variables or COMMAND_MARK not in variables:
            return False
        if variables[COMMAND_MARK] == self._mark:
            return True
        return bool(self.log_file) and link_of(process.pid, "fd/1") == os.path.realpath(self.log_file)

    def _ports_of(self, process: psutil.Process) -> set[int]:
        if not self._is_contained:
            return {each.laddr.port for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
        # psutil would look in the host's network.
        handles = {link_of(process.pid, f"fd/{name}") for name in os.listdir(f"/proc/{process.pid}/fd")}
        return {port for inode, port in listening_sockets(process.pid).items() if f"socket:[{inode}]" in handles}
