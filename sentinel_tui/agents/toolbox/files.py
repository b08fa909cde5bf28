"""Reads and writes the very file that the monitor was asked about. Faults are OSError or ValueError."""

import os
import stat
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from sentinel_tui.agents.cuts import without_cut_end
from sentinel_tui.repo.files import write_atomically

MAX_CHANGE = 10_000_000
PAGE_LINES = 2000
MAX_LINE = 4000


class Target(Struct, frozen=True):
    """A path, with where its links led when the call was judged."""

    named: Path
    """What the monitor is shown."""
    real: Path
    """Where that led at the time."""

    @classmethod
    def find(cls, path: str, cwd: Path, home: str | None) -> "Target":
        if home and path.partition("/")[0] == "~":
            named = Path(home + path[1:])
        else:
            named = cwd / path
        real = Path(os.path.realpath(named))
        # After a link, `..` leads somewhere else than its spelling suggests.
        return cls(real if ".." in named.parts else named, real)

    def page(self, offset: int, limit: int, max_chars: int) -> str:
        """Some lines of a file or entries of a folder, within `max_chars` characters."""
        self._check_unmoved()
        if self.real.is_dir():
            with os.scandir(self.real) as entries:
                names = sorted(
                    entry.name + ("/\n" if entry.is_dir(follow_symlinks=False) else "\n") for entry in entries
                )
            return _page(names, offset, limit, max_chars)
        with self._open() as file:
            if b"\0" in file.read(8192):
                raise ValueError("It is a binary file, or text that is not UTF-8.")
            file.seek(0)
            return _page(_lines(file), offset, limit, max_chars)

    def content(self) -> bytes | None:
        """None if there is no such file."""
        try:
            with self._open() as file:
                data = file.read(MAX_CHANGE + 1)
        except FileNotFoundError:
            return None
        if len(data) > MAX_CHANGE:
            raise ValueError(f"It is larger than {MAX_CHANGE // 1_000_000} MB, the most that this tool changes.")
        return data

    def replace(self, before: bytes | None, after: bytes) -> None:
        """Puts `after` in place all at once, provided that the file still holds `before`."""
        self._check_unmoved()
        if self.content() != before:
            raise ValueError("It changed while this call waited, so nothing was written. Read it again.")
        if before is not None and not os.access(self.real, os.W_OK):
            raise ValueError("It is read-only.")
        self.real.parent.mkdir(parents=True, exist_ok=True)
        mode = None
        if before is not None:
            mode = self.real.stat().st_mode & 0o777
        write_atomically(self.real, after, mode=mode)

    def _check_unmoved(self) -> None:
        if Path(os.path.realpath(self.named)) != self.real:
            raise ValueError("The path came to lead somewhere else while this call waited, so nothing was done.")

    def _open(self) -> BinaryIO:
        # Opening a pipe or a device can block, or do something.
        if not stat.S_ISREG(self.real.lstat().st_mode):
            raise ValueError("It is not a regular file.")
        return open(self.real, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def _lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        text = line.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        left_out = 0
        while not line.endswith(b"\n") and (line := file.readline(1 << 20)):
            left_out += len(line)
        if left_out:
            kept = without_cut_end(text)
            text = f"{kept} [line cut: {left_out + len(text[len(kept) :].encode()):,} more bytes]\n"
        yield text


def _page(lines: Iterable[str], offset: int, limit: int, max_chars: int) -> str:
    first = max(offset, 1)
    shown: list[str] = []
    for line in islice(lines, first - 1, None):
        max_chars -= len(line)
        if shown and (max_chars < 0 or len(shown) >= (limit or PAGE_LINES)):
            return "".join(shown) + f"[There is more. Read on with offset={first + len(shown)}.]"
        shown.append(line)
    if any(shown):
        return "".join(shown)
    if first == 1:
        return "[Empty.]"
    return f"[It ends before line {first}.]"
