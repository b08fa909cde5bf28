"""Saves a SQLite database and its side files as one consistent state."""

import os
import sqlite3
import stat
from contextlib import suppress

from sentinel_tui.repo.write_log import Before, file_stamp
from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.saving import Saver, TryAgain

SIDE_FILES = ("-wal", "-shm", "-journal")
_HEADER = b"SQLite format 3\0"
_SMALLEST_PAGE = 512


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def database_of(path: str, status: os.stat_result | None) -> str | None:
    """The database that this path is, or is a side file of."""
    if _is_database(path, status):
        return path
    if path.endswith(SIDE_FILES):
        main = path.rpartition("-")[0]
        if _is_database(main, status_of(main)):
            return main
    return None


def files_of(database: str) -> dict[str, os.stat_result | None]:
    """The database first. Something with a side file's name that is no file is left out."""
    found = {path: status_of(path) for path in (database, *(database + ending for ending in SIDE_FILES))}
    return {path: status for path, status in found.items() if status is None or stat.S_ISREG(status.st_mode)}


def save_database(database: str, saver: Saver) -> dict[str, Before]:
    """A backup holds what the side files held, so beside one they count as absent."""
    files = files_of(database)
    status = files.get(database)
    if status is None:
        raise TryAgain
    befores = dict.fromkeys(files, Before("absent"))
    if kernel.has_writers(database) is not False:
        with suppress(sqlite3.Error):
            return befores | {database: Before("file", file_stamp(status), saver.back_up(database))}
    try:
        for path, each in files.items():
            if each:
                befores[path] = Before("file", file_stamp(each), saver.copy(path, each))
        # Files that stood still while they were copied are what a crash would have left, which SQLite recovers from.
        now = {path: each and file_stamp(each) for path, each in files_of(database).items()}
        if now != {path: before.stamp for path, before in befores.items()}:
            raise TryAgain
    except (OSError, TryAgain):
        for before in befores.values():
            if before.saved:
                saver.discard(before.saved)
        raise
    return befores


def _is_database(path: str, status: os.stat_result | None) -> bool:
    if not status or not stat.S_ISREG(status.st_mode) or not status.st_size or status.st_size % _SMALLEST_PAGE:
        return False
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read(len(_HEADER)) == _HEADER
    except OSError:
        return False
