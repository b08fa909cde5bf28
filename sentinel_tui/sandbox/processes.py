"""What the kernel says about a process. Ids are the host's. Each function raises OSError once the process has gone."""

import os
import sys
from pathlib import Path
from typing import NamedTuple


class Start(NamedTuple):
    """One `execve`."""

    path: str
    """Absolute, with its links unresolved."""
    arguments: tuple[str, ...]
    """Without the program's name."""
    cwd: str


UNKNOWN_START = Start("", (), "")
"""Stands for code that nothing is known about."""


class Process(NamedTuple):
    pid: int
    parent: int
    started_at: int
    """With the id, this names one process for good."""
    layout: tuple[int, ...]
    """Where its code, stack and arguments lie. A fork keeps them, and `execve` draws them afresh."""


def process_of(thread: int) -> Process:
    status = _start_of(f"/proc/{thread}/status")
    pid = int(status.partition(b"\nTgid:")[2].split(maxsplit=1)[0])
    fields = _start_of(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    layout = tuple(map(int, fields[23:26] + fields[45:49]))
    return Process(pid, parent=int(fields[1]), started_at=int(fields[19]), layout=layout)


def _start_of(path: str) -> bytes:
    """The file's first page. Every `execve` waits for several of these, and Python's file objects are slow to make."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def present_start(pid: int) -> Start:
    """What a process runs now. The kernel vouches for the path, but the process can rewrite its arguments."""
    if sys.platform != "linux":
        return _start_by_psutil(pid)
    words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0")
    return Start(os.readlink(f"/proc/{pid}/exe"), tuple(words[1:]), os.readlink(f"/proc/{pid}/cwd"))


def _start_by_psutil(pid: int) -> Start:
    import psutil  # The tracer's process has no need of it.

    try:
        process = psutil.Process(pid)
        return Start(process.exe(), tuple(process.cmdline()[1:]), process.cwd())
    except (psutil.Error, SystemError) as error:
        raise OSError(f"process {pid} cannot be read") from error
