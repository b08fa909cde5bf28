"""Keeps, for each process of one command, every `execve` that led to it. `sandbox/lineage.py` judges them."""

import os
from contextlib import suppress
from typing import NamedTuple

from sentinel_tui.sandbox.processes import UNKNOWN_START, Process, Start, process_of
from sentinel_tui.sandbox.tracer.caller import Caller

MAX_ARGUMENTS = 64
MAX_STARTS = 64
"""A longer line of starts ends in unknown code."""
_FIRST_PRUNING = 1024
_Key = tuple[int, int]


class _Entry(NamedTuple):
    layout: tuple[int, ...]
    """The caller's memory layout. A process that still has it forked before this call, or the call failed."""
    start: Start


_UNKNOWN = _Entry((), UNKNOWN_START)


class StartLog:
    """A process that has started nothing itself is a fork, and has its parent's starts."""

    def __init__(self, shell: int) -> None:
        self._entries: dict[_Key, tuple[_Entry, ...]] = {_key(process_of(shell)): ()}
        self._prune_at = _FIRST_PRUNING

    def note(self, caller: Caller) -> None:
        """Takes an `execve` or `execveat` that is about to be made."""
        process = process_of(caller.call.thread)
        earlier = self._leading_to(process)
        if len(earlier) < MAX_STARTS:
            entry = _Entry(process.layout, _read_start(caller))
        else:
            earlier, entry = earlier[:MAX_STARTS], _UNKNOWN
        self._entries[_key(process)] = (*earlier, entry)
        if len(self._entries) > self._prune_at:
            self._entries = {key: entries for key, entries in self._entries.items() if _is_alive(key)}
            self._prune_at = 2 * len(self._entries) + _FIRST_PRUNING

    def starts_of(self, thread: int) -> list[Start]:
        try:
            return [entry.start for entry in self._leading_to(process_of(thread))]
        except OSError:
            return [UNKNOWN_START]

    def _leading_to(self, process: Process) -> tuple[_Entry, ...]:
        ancestor = process
        try:
            while _key(ancestor) not in self._entries:
                ancestor = process_of(ancestor.parent)
        except OSError:
            return (_UNKNOWN,)
        entries = self._entries[_key(ancestor)]
        if not all(process.layout):  # The kernel does not show it.
            return (*entries, _UNKNOWN)
        for index, entry in enumerate(entries):
            if entry.layout == process.layout:
                return entries[:index]
        return entries


def _key(process: Process) -> _Key:
    return process.pid, process.started_at


def _is_alive(key: _Key) -> bool:
    try:
        return _key(process_of(key[0])) == key
    except OSError:
        return False


def _read_start(caller: Caller) -> Start:
    call = caller.call
    if call.name == "execve":
        with suppress(OSError):
            cwd = os.readlink(f"/proc/{call.thread}/cwd")
            path = os.path.join(cwd, caller.text(call.arguments[0]))
            return Start(path, _read_arguments(caller, call.arguments[1]), cwd)
    return UNKNOWN_START


def _read_arguments(caller: Caller, address: int) -> tuple[str, ...]:
    words = []
    for index in range(1, MAX_ARGUMENTS):
        pointer = caller.pointer(address + 8 * index)
        if not pointer:
            break
        try:
            words.append(caller.text(pointer))
        except OSError:  # It is longer than any path.
            words.append("")
    return tuple(words)
