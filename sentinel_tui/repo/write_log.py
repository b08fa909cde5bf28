"""The record of what one traced command wrote. The sandbox's tracer writes it, and checkpoints read it.

Each step has a folder of its own, beside the history. It holds the log and the files that were saved before the
command changed them. A record is in the log before its write happens, so that a kill loses none.

A path is the command's from its `Writing` record on. It stays so for as long as no `Written` record follows, or the
file still has that record's stamp. The log goes on after the step has ended if the command left children running.
"""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

TRACES = "traces"
"""In a history's folder. It holds one folder for each command."""
LOG = "log"
DOUBTED_REMOTES = "doubted-remotes"
"""An empty file beside the log. The command set a remote-tracking ref other than by a plain fetch."""
_LENGTH_BYTES = 4

FileStamp = tuple[int, int, int, int]
"""A path's inode, mode, size and modification time."""


class Before(Struct, frozen=True, array_like=True):
    """What was at a path just before the command wrote it."""

    kind: Literal["absent", "file", "link", "folder", "special"]
    stamp: FileStamp | None = None
    saved: str = ""
    """The name of a file's copy in the log's folder. Empty where the file was not saved, as build output is not."""
    target: bytes = b""
    """Where a link led."""


class Writing(Struct, frozen=True, array_like=True, tag=0):
    """The command is about to make, change, rename or remove this path, or has it open for writing."""

    path: bytes
    """Absolute, with links resolved in all but its last name."""
    before: Before | None
    """None where the path is as the command itself last left it. After the first, one means that another wrote."""
    at: int = msgspec.field(default_factory=time.monotonic_ns)
    """Orders the writes of several commands to one path."""


class Written(Struct, frozen=True, array_like=True, tag=1):
    """The command has finished with this path for now."""

    path: bytes
    stamp: FileStamp | None
    """None where nothing is there."""
    saved: str = ""
    """For a file of git's state, the name of a hard link to it in the log's folder. Another may soon replace it."""
    blob: bytes = b""
    """Git's id for the contents that it left, where the tracer worked that out."""
    is_shared: bool = False
    """Another program also had the file open for writing, so the changes of the two cannot be told apart."""


class Ended(Struct, frozen=True, array_like=True, tag=2):
    """The command and all its children have gone."""


class Shared(Struct, frozen=True, array_like=True, tag=3):
    """Another program seems to write a file that the command has open. Its next `Written` record settles that."""

    path: bytes


Record = Writing | Written | Ended | Shared


def file_stamp(status: os.stat_result) -> FileStamp:
    """A folder's size and time change with its entries, which have records of their own."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_ino, status.st_mode, 0, 0
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def encode(record: Record) -> bytes:
    """One record, for a single append to the log."""
    body = msgspec.msgpack.encode(record)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def read_records(folder: Path, offset: int = 0) -> Iterator[tuple[Record, int]]:
    """Each whole record from `offset` on, with the offset of the next. One that a kill cut short is left out."""
    try:
        with (folder / LOG).open("rb") as file:
            file.seek(offset)
            data = file.read()
    except FileNotFoundError:
        return
    decoder = msgspec.msgpack.Decoder(Record)
    position = 0
    while position + _LENGTH_BYTES <= len(data):
        start = position + _LENGTH_BYTES
        position = start + int.from_bytes(data[position:start])
        if position > len(data):
            return
        yield decoder.decode(data[start:position]), offset + position
