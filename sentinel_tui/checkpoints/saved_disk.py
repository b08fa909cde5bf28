"""Reads the present state of saved paths, following no link on the way to them."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from sentinel_tui.checkpoints import databases
from sentinel_tui.checkpoints.chunks import CHUNK_BYTES
from sentinel_tui.checkpoints.files import open_folder
from sentinel_tui.checkpoints.saved_items import ABSENT, Role, State, as_database
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.repo.write_log import file_stamp

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_DATABASE_READS = 3


def in_chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


class Disk:
    """The working tree. Paths are from the root, and one that lies beyond a link counts as absent."""

    def __init__(self, root: Path, store: HistoryStore) -> None:
        self.root = root
        self._store = store

    def folder(self, path: str) -> AbstractContextManager[int]:
        return open_folder(self.root, filter(None, path.split("/")))

    @contextmanager
    def beside(self, path: str) -> Iterator[tuple[int, str]]:
        """The path's open folder, and its name there."""
        parent, _, name = path.rpartition("/")
        with self.folder(parent) as folder:
            yield folder, name

    @contextmanager
    def file(self, path: str) -> Iterator[BinaryIO]:
        with self.beside(path) as (folder, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with open(descriptor, "rb") as file:
            yield file

    def status(self, path: str) -> os.stat_result | None:
        try:
            with self.beside(path) as (folder, name):
                return os.lstat(name, dir_fd=folder)
        except OSError as error:
            if error.errno in (*_NOT_THERE, errno.EACCES):
                return None
            raise

    def is_file(self, path: str) -> bool:
        status = self.status(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def is_database(self, path: str) -> bool:
        with suppress(OSError):
            if self.is_file(path):
                with self.file(path) as file:
                    return file.read(len(databases.HEADER)) == databases.HEADER
        return False

    def stamps(self, paths: list[str]) -> list[object]:
        return [status and file_stamp(status) for status in map(self.status, paths)]

    def look(self, path: str) -> State:
        """Reads no contents, so all but a folder is 'unsaved'."""
        status = self.status(path)
        if status is None:
            return ABSENT
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            return State("folder", mode)
        return State("unsaved", mode, f"{status.st_ino} {status.st_size} {status.st_mtime_ns}")

    def state(self, path: str, role: Role = "data") -> State:
        """Stores what a file holds."""
        status = self.status(path)
        with suppress(PermissionError, FileNotFoundError):
            if status and stat.S_ISLNK(status.st_mode):
                with self.beside(path) as (folder, name):
                    return State("link", value=os.readlink(name, dir_fd=folder))
            if status and stat.S_ISREG(status.st_mode):
                mode = stat.S_IMODE(status.st_mode)
                if role == "database":
                    return as_database(self._store, State("file", mode, self._store_database(path).hex()))
                return State("file", mode, self._store_file(path).hex())
        return self.look(path)

    def logs(self, database: str) -> list[str]:
        """The endings of those of its side files that hold something."""
        found = []
        for ending in databases.LOGS:
            status = self.status(database + ending)
            if status and stat.S_ISREG(status.st_mode) and status.st_size:
                found.append(ending)
        return found

    def _store_file(self, path: str) -> bytes:
        with self.file(path) as file:
            return self._store.chunks.put_file(file).id

    def _store_database(self, path: str) -> bytes:
        """Reads it again if a program wrote meanwhile."""
        members = [path, *(path + ending for ending in databases.LOGS)]
        for _ in range(_DATABASE_READS):
            stamps = self.stamps(members)
            with ExitStack() as stack:
                logs = {}
                for ending in self.logs(path):
                    with suppress(FileNotFoundError):
                        logs[ending] = in_chunks(stack.enter_context(self.file(path + ending)))
                if logs:
                    id = databases.store_image(self._store, in_chunks(stack.enter_context(self.file(path))), logs)
                else:
                    id = self._store_file(path)
            if self.stamps(members) == stamps:
                break
        return id
