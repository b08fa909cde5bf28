"""Keeps the tables in which a repository holds its refs, if it uses a reftable.

Any later git command, also the person's, may merge and remove them. What a command left could then not be read.
"""

import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from sentinel_tui.repo.paths import within_any
from sentinel_tui.repo.write_log import Before, Record, Writing, Written, file_stamp
from sentinel_tui.sandbox.tracer.databases import status_of
from sentinel_tui.sandbox.tracer.saving import Saver


class Reftables:
    """For one command. A table never changes, so a hard link keeps it."""

    def __init__(self, saver: Saver, git_folders: Collection[str]) -> None:
        self._saver = saver
        self._git_folders = frozenset(git_folders)
        self._kept: set[str] = set()

    def keep_beside(self, path: str) -> Iterator[Record]:
        """If the path is a list of tables, logs each table as saved and unchanged."""
        if not (path.endswith("/reftable/tables.list") and within_any(path, self._git_folders)):
            return
        for table in set(map(str, Path(path).parent.glob("*.ref"))) - self._kept:
            status = status_of(table)
            if status and stat.S_ISREG(status.st_mode) and (saved := self._saver.link_result(table, status)):
                self._kept.add(table)
                yield Writing(os.fsencode(table), Before("file", file_stamp(status), saved))
                yield Written(os.fsencode(table), file_stamp(status))
