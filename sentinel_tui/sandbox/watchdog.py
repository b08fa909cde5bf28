"""Ends a sealed command that takes too much memory, too many processes or too much of the disk.

It needs no cgroup and no privilege. A limit on address space would break the JVM, Go, Node and sanitizers, and root
is exempt from the one on processes, so it measures what is really used.
"""

import os
import re
import signal
import stat
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.sandbox.seal_settings import Limits, bytes_in, size_in_words

LOOK_SECONDS = 0.05
LOOKS_PER_FILE_CHECK = 10
RESERVED_BYTES = 512 << 20
RESERVED_FILES = 10_000
"""A command that is filling a disk is ended when no more than this is free."""
NOTICEABLE_BYTES = 16 << 20
NOTICEABLE_FILES = 1_000
MAX_KILL_ROUNDS = 200
_MARK = re.compile(rf"(?:^|\0){COMMAND_MARK}=(\w+)")
_Free = dict[str, tuple[int, int]]
"""The free bytes and inodes of each watched folder's file system."""
PASSED_FILE_LIMIT = re.compile("File size limit exceeded|File too large")


class _Usage(Struct):
    """Of one command. Its processes share a mount namespace, which none can leave."""

    processes: list[str] = []
    """Their folders in /proc."""
    threads: int = 0
    memory: int = 0
    memory_files: dict[int, int] = {}
    """The size of each file from `memfd_create`, by its inode."""
    written: int = 0


class Watchdog:
    def __init__(self, limits: Limits, view: str, folders: Iterable[str]) -> None:
        """`view` is the root folder of sealed commands, and `folders` are where they can write."""
        self._limits = limits
        self.max_disk = bytes_in(limits.disk)
        self._max_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
        if limits.memory:
            self._max_memory = bytes_in(limits.memory)
        self._view = os.stat(view)
        self._folders = list({os.stat(each).st_dev: each for each in folders if os.path.exists(each)}.values())
        self._proc = ""
        self._looks = 0
        self._free_at_start: dict[str, _Free] = {}
        self._latest_free: _Free = {}
        self._messages: list[tuple[str, str]] = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)

    def start(self, session_pid: int) -> None:
        """Call it before each command."""
        self._proc = f"/proc/{session_pid}/root/proc"
        self._latest_free = self._free()
        if not self._thread.is_alive():
            self._thread.start()

    def take_messages(self, running: Collection[str]) -> list[str]:
        """Why commands were ended, apart from those with the `running` marks."""
        taken = [each for each in self._messages if each[0] not in running]
        for each in taken:
            self._messages.remove(each)
        return [message for _, message in taken]

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(LOOK_SECONDS):
            with suppress(OSError):  # The namespaces may be starting again.
                self._look()

    def _look(self) -> None:
        self._looks += 1
        commands = self._commands()
        self._free_at_start = {name: self._free_at_start.get(name, self._latest_free) for name in commands}
        if not commands:
            return
        if sum(each.threads for each in commands.values()) > self._limits.processes:
            why = _message(f"passed the limit of {self._limits.processes} processes and threads", "processes")
            self._end(max(commands, key=lambda name: commands[name].threads), why)
            return
        if sum(each.memory + sum(each.memory_files.values()) for each in commands.values()) > self._max_memory:
            # A page that forked processes share was counted for each. The exact count is slow.
            exact = {name: _exact_memory(usage) for name, usage in commands.items()}
            if sum(exact.values()) > self._max_memory:
                why = _message(f"passed the memory limit of {size_in_words(self._max_memory)}", "memory")
                self._end(max(exact, key=exact.__getitem__), why)
                return
        free = self._free()
        for name, usage in commands.items():
            if why := self._why_too_much_disk(usage, self._free_at_start[name], free):
                self._end(name, why)

    def _why_too_much_disk(self, usage: _Usage, before: _Free, now: _Free) -> str:
        """Other programs use the disk too, and a command may write the same file often, so both measures must agree."""
        taken = sum(max(0, before[folder][0] - now[folder][0]) for folder in now)
        if taken > self.max_disk and max(usage.written, _open_file_bytes(usage)) > self.max_disk:
            return disk_message(self.max_disk)
        for folder, (free_bytes, free_files) in now.items():
            is_full = free_bytes < min(RESERVED_BYTES, before[folder][0] // 2, before[folder][0] - NOTICEABLE_BYTES)
            if is_full or free_files < min(RESERVED_FILES, before[folder][1] - NOTICEABLE_FILES):
                return f"The sandbox ended a command because the disk that holds {folder} was nearly full."
        return ""

    def _free(self) -> _Free:
        found = {folder: os.statvfs(folder) for folder in self._folders}
        return {folder: (each.f_bavail * each.f_frsize, each.f_favail) for folder, each in found.items()}

    def _processes(self) -> Iterable[tuple[str, str]]:
        """Each sealed process's folder, and its mount namespace."""
        for pid in os.listdir(self._proc):
            if pid.isdecimal() and pid != "1" and (name := self._namespace_of(f"{self._proc}/{pid}")):
                yield f"{self._proc}/{pid}", name

    def _namespace_of(self, process: str) -> str:
        try:
            if os.path.samestat(os.stat(f"{process}/root"), self._view):
                return os.readlink(f"{process}/ns/mnt")
        except PermissionError:
            return "unknown"  # It has closed itself to inspection, which must not free it from the limits.
        except OSError:
            # It has exited, but holds its id until its parent has waited for it. Its other threads may live on.
            parent = _total(_read(f"{process}/status"), "PPid")
            if parent > 1:
                return self._namespace_of(f"{self._proc}/{parent}")
        return ""

    def _commands(self) -> dict[str, _Usage]:
        commands: dict[str, _Usage] = {}
        for process, name in self._processes():
            if name not in commands:
                commands[name] = _Usage(memory=_memory_in_files(process))
            usage, status = commands[name], _read(f"{process}/status")
            usage.processes.append(process)
            usage.threads += _total(status, "Threads")
            usage.memory += _total(status, "RssAnon|RssShmem|VmSwap") << 10
            if self._looks % LOOKS_PER_FILE_CHECK == 0:
                usage.memory_files.update(_open_files(process, "/memfd:"))
            counts = _read(f"{process}/io")
            usage.written += max(_total(counts, "wchar"), _total(counts, "write_bytes"))
            if usage.threads > self._limits.processes:
                break  # They may be multiplying.
        return commands

    def _end(self, namespace: str, why: str) -> None:
        is_told = False
        for _ in range(MAX_KILL_ROUNDS):
            has_any = False
            for process, name in self._processes():
                if name != namespace:
                    continue
                if not is_told:
                    mark = _MARK.search(_read(f"{process}/environ"))
                    self._messages.append((mark[1] if mark else "", why))
                is_told = has_any = True
                _kill(process)
            if not has_any:
                return


def disk_message(limit: int) -> str:
    return _message(f"wrote more than its disk limit of {size_in_words(limit)}", "disk")


def _message(what: str, key: str) -> str:
    return f"The sandbox ended a command that {what}. The person can raise `{key}` under [limits] in config.toml."


def _kill(process: str) -> None:
    """Its number holds only inside the session, so the signal is sent by its folder."""
    with suppress(OSError):
        handle = os.open(process, os.O_RDONLY)
        try:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        finally:
            os.close(handle)


def _read(path: str) -> str:
    with suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""


def _total(text: str, fields: str) -> int:
    return sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+)", text, re.MULTILINE)))


def _memory_in_files(process: str) -> int:
    """Each command has a /dev of its own, with /dev/shm in it, and that is kept in memory."""
    with suppress(OSError):
        status = os.statvfs(f"{process}/root/dev")
        return (status.f_blocks - status.f_bfree) * status.f_frsize
    return 0


def _exact_memory(usage: _Usage) -> int:
    texts = [_read(f"{process}/smaps_rollup") for process in usage.processes]
    if not any(texts):
        return usage.memory
    private = sum(_total(text, "Pss_Anon|SwapPss") for text in texts) << 10
    shared = sum(_total(text, "Pss_Shmem") for text in texts) << 10
    # A file in memory may be mapped too.
    return private + max(shared, _memory_in_files(usage.processes[0]) + sum(usage.memory_files.values()))


def _open_file_bytes(usage: _Usage) -> int:
    """Space can be reserved without a write, as by `fallocate`."""
    sizes = {}
    for process in usage.processes:
        sizes.update(_open_files(process, "/"))
    return sum(sizes.values())


def _open_files(process: str, prefix: str) -> dict[int, int]:
    """The size of each file that it has open for writing and whose path starts so, by its inode."""
    sizes = {}
    with suppress(OSError), os.scandir(f"{process}/fd") as links:
        for link in links:
            if os.readlink(link.path).startswith(prefix) and link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                sizes[link.stat().st_ino] = link.stat().st_blocks * 512
    return sizes
