"""Treats a SQLite database and its side files as one thing.

What is stored is the database's image: the one file that SQLite leaves once it has applied the write-ahead log, or
rolled back the journal. Reading the database or checkpointing its log leaves the image as it is. Any write changes it.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sentinel_tui.checkpoints.store import HistoryStore

HEADER = b"SQLite format 3\0"
LOGS = ("-wal", "-journal")
"""The side files that can hold data."""
SIDE_FILES = (*LOGS, "-shm")
LASTING_EFFECTS = ("changed a database", "dropped data from a database", "dropped a database", "dropped data")
"""What the grader says of a migration, before it is known that the database is a file in the tree."""
_COUNTERS = ((24, 32), (40, 44), (92, 100))
"""The parts of the header that SQLite's backup writes anew."""
_LOCK_START, _LOCK_BYTES = 1 << 30, 512


def main_file(path: str) -> str:
    """The database that this would be a side file of, or else the path itself."""
    for ending in SIDE_FILES:
        if path.endswith(ending):
            return path.removesuffix(ending)
    return path


def family(path: str) -> list[str]:
    return [path, *(path + ending for ending in SIDE_FILES)]


def store_image(store: HistoryStore, main: Iterable[bytes], logs: Mapping[str, Iterable[bytes]]) -> bytes:
    """Stores the image of these contents, and returns its id. `logs` are keyed by their endings."""
    import sqlite3

    with _copy(store, {"": main, **logs}) as path:
        # Where SQLite cannot read it, the main file is stored as it is.
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA schema_version")  # the first read rolls a journal back
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with path.open("rb") as file:
            return store.chunks.put_file(file).id


def fingerprint(store: HistoryStore, id: bytes) -> str:
    """The same for an image and for a backup of it. Empty for a file that is no database."""
    chunks = store.chunks.stream(id)
    first = bytearray(next(chunks, b""))
    if not first.startswith(HEADER):
        return ""
    for start, end in _COUNTERS:
        first[start:end] = bytes(end - start)
    digest = hashlib.sha1(first, usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def is_sound(store: HistoryStore, id: bytes) -> bool:
    """False for an image that was copied in the middle of another program's write."""
    import sqlite3

    with _copy(store, {"": store.chunks.stream(id)}) as path, closing(sqlite3.connect(path)) as connection:
        try:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok")
        except sqlite3.DatabaseError as error:
            # Other errors say only that it uses an extension or a collation that is missing here.
            return error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT


def users(root: Path, paths: Collection[str]) -> dict[str, str]:
    """For each of these databases that is open, a program that has it open."""
    if not paths:
        return {}
    import psutil

    found = {path: "another program" for path in paths if _is_locked(root / path)}
    by_location = {f"{root}/{member}": path for path in paths for member in family(path)}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if file.path in by_location:
                    found[by_location[file.path]] = f"{process.name()} (process {process.pid})"
    return found


def _is_locked(path: Path) -> bool:
    """This also finds the programs whose open files cannot be listed, such as one in a container."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, _LOCK_BYTES, _LOCK_START)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(descriptor)
    return False


@contextmanager
def _copy(store: HistoryStore, contents: Mapping[str, Iterable[bytes]]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="merge-", dir=store.folder) as scratch:
        for ending, chunks in contents.items():
            with Path(scratch, f"database{ending}").open("wb") as file:
                file.writelines(chunks)
        yield Path(scratch, "database")
