"""Stores files as lists of chunks, so that a growing or slightly changed file costs only its new chunks.

A file's id is the id that git gives the same bytes as a blob. It is so whether the file is stored here or as an object.

`files/` holds a record for each id, and `data/` each chunk under the SHA-1 of its bytes. All are compressed. The record
of a file that fits in one chunk holds the file itself. Any other file has a list of its chunks' ids. That list is
stored in chunks too, so that it is shared as well, and the record holds the ids of those.
"""

import hashlib
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sentinel_tui.checkpoints import durable
from sentinel_tui.checkpoints.disk_usage import DiskUsage, in_whole_blocks
from sentinel_tui.checkpoints.records import HistoryError, describe_os_error, object_hash

CHUNK_BYTES = 64 << 10
END_CHUNK_BYTES = 4 << 10
"""What follows the last whole chunk is cut smaller, since each append stores the very last chunk anew."""
_ID_BYTES = 20
_SIZE_BYTES = 8
_MAX_CHECKED = 20_000
_SYNC_THREADS = 16


class StoredFile(NamedTuple):
    id: bytes
    size: int


class _Record(NamedTuple):
    size: int
    body: bytes
    """The file's bytes if they fit in one chunk, and otherwise the ids of the chunks that hold its list."""


def file_id(file: BinaryIO) -> bytes:
    """The id that `Chunks.put_file` would give this open file. Stores nothing."""
    size = file.seek(0, os.SEEK_END)
    digest = object_hash(b"blob", size)
    for chunk in _split(file, size):
        digest.update(chunk)
    return digest.digest()


class Chunks:
    """The chunk store of one history. Hold the store's lock. What is put can be read at once."""

    def __init__(self, folder: Path, usage: DiskUsage) -> None:
        self._usage = usage
        self._folder = folder
        self._unsynced: set[str] = set()
        self._checked: dict[str, tuple[int, int]] = {}
        """The size and time that each path had when it was last found sound."""

    def put_file(self, file: BinaryIO) -> StoredFile:
        """Stores an open file from its start, up to the size that it has now."""
        while True:
            size = file.seek(0, os.SEEK_END)
            digest = object_hash(b"blob", size)
            parts, bytes_read = [], 0
            for chunk in _split(file, size):
                digest.update(chunk)
                bytes_read += len(chunk)
                if size <= CHUNK_BYTES:
                    parts.append(chunk)
                else:
                    parts.append(self._put_chunk(chunk))
            if bytes_read == size:
                break
            if file.seek(0, os.SEEK_END) == size:
                # It did not just shrink: some file systems state a size that is not the file's.
                file.seek(0)
                return self.put_bytes(file.read(size))
        body = b"".join(parts)
        if size > CHUNK_BYTES:
            body = b"".join(self._put_chunk(chunk) for chunk in _split(io.BytesIO(body), len(body)))
        self._put(self._path("files", digest.digest()), size.to_bytes(_SIZE_BYTES) + body)
        return StoredFile(digest.digest(), size)

    def put_bytes(self, data: bytes) -> StoredFile:
        return self.put_file(io.BytesIO(data))

    def size_of_new_chunks(self, file: BinaryIO) -> int:
        """How much of an open file `put_file` would have to write. Stores nothing."""
        chunks = _split(file, file.seek(0, os.SEEK_END))
        return sum(len(chunk) for chunk in chunks if not os.path.exists(self._path("data", _chunk_id(chunk))))

    def holds(self, id: bytes) -> bool:
        """Whether the file was stored and not collected. Only `check` tells whether it is sound."""
        return os.path.exists(self._path("files", id))

    def size(self, id: bytes) -> int:
        return self._record(id).size

    def stream(self, id: bytes) -> Iterator[bytes]:
        """The file, a chunk at a time. Damage may be raised as late as after the last chunk."""
        record = self._record(id)
        digest = object_hash(b"blob", record.size)
        chunks: Iterable[bytes] = [record.body]
        if record.size > CHUNK_BYTES:
            chunks = map(self.read_chunk, self.chunk_ids(id))
        for chunk in chunks:
            digest.update(chunk)
            yield chunk
        if digest.digest() != id:
            raise self._damaged(id)

    def read(self, id: bytes) -> bytes:
        return b"".join(self.stream(id))

    def write_to(self, id: bytes, file: BinaryIO) -> None:
        """Write to a draft, and put that in place only once this has returned."""
        for chunk in self.stream(id):
            file.write(chunk)

    def check(self, id: bytes) -> None:
        """Raises unless the whole file can be read."""
        for _ in self.stream(id):
            pass

    def check_chunks(self, ids: Iterable[bytes]) -> None:
        """Like `check` of each, but reads a chunk that they share only once."""
        for chunk_id in {chunk_id for id in ids for chunk_id in self.chunk_ids(id)}:
            self.read_chunk(chunk_id)

    def chunk_ids(self, id: bytes) -> list[bytes]:
        """In order. A file that fits in one chunk has none."""
        return _ids(b"".join(map(self.read_chunk, self._list_ids(id))))

    def read_chunk(self, chunk_id: bytes) -> bytes:
        chunk = _load(self._path("data", chunk_id))
        if chunk is None or _chunk_id(chunk) != chunk_id:
            raise self._damaged(chunk_id)
        return chunk

    def sync(self, ids: Iterable[bytes] = ()) -> None:
        """Makes all that was put here outlast a power cut, and these files too, whichever process put them."""
        paths = self._unsynced | {path for id in ids for path in self._paths_of(id)}
        if not paths:
            return
        from concurrent.futures import ThreadPoolExecutor

        folders = {os.path.dirname(path) for path in paths}
        folders |= {os.path.dirname(folder) for folder in folders}
        # Side by side, so that the file system serves many with one write.
        with self._explained(), ThreadPoolExecutor(_SYNC_THREADS) as pool:
            list(pool.map(durable.send_to_drive, [*paths, *folders, str(self._folder)]))
            durable.sync(self._folder.parent)
        self._unsynced.clear()

    def space_taken(self, ids: Iterable[bytes]) -> int:
        """By these files together."""
        paths = {path for id in ids for path in self._paths_of(id)}
        return sum(in_whole_blocks(os.path.getsize(path)) for path in paths)

    def collect(self, kept: Iterable[bytes]) -> None:
        """Removes all but these files. It needs no free space, and a kill leaves no record without its chunks."""
        needed: set[str] = set()
        is_known = True
        for id in set(kept):
            try:
                needed.update(self._paths_of(id))
            except HistoryError:
                # Its chunks cannot be told from the rest, and storing the file again would mend it.
                needed.add(self._path("files", id))
                is_known = is_known and not self.holds(id)
        areas = ["files"]
        if is_known:
            areas.append("data")
        with self._explained():
            for area in areas:
                for path in self._folder.glob(f"{area}/*/*"):
                    if str(path) not in needed:
                        path.unlink()

    def _record(self, id: bytes) -> _Record:
        data = _load(self._path("files", id))
        if data is None:
            raise self._damaged(id)
        return _Record(int.from_bytes(data[:_SIZE_BYTES]), data[_SIZE_BYTES:])

    def _list_ids(self, id: bytes) -> list[bytes]:
        record = self._record(id)
        if record.size <= CHUNK_BYTES:
            return []
        return _ids(record.body)

    def _paths_of(self, id: bytes) -> list[str]:
        chunk_ids = [*self._list_ids(id), *self.chunk_ids(id)]
        return [self._path("files", id), *(self._path("data", each) for each in chunk_ids)]

    def _put_chunk(self, chunk: bytes) -> bytes:
        chunk_id = _chunk_id(chunk)
        self._put(self._path("data", chunk_id), chunk)
        return chunk_id

    def _put(self, path: str, data: bytes) -> None:
        with self._explained():
            if not self._is_sound(path, data):
                self._write(path, zlib.compress(data, 1))

    def _is_sound(self, path: str, data: bytes) -> bool:
        """A power cut or other damage may have left something else under that name."""
        try:
            status = os.stat(path)
        except FileNotFoundError:
            return False
        stamp = status.st_size, status.st_ctime_ns
        if self._checked.get(path) != stamp:
            if _load(path) != data:
                return False
            if len(self._checked) >= _MAX_CHECKED:
                self._checked.clear()
            self._checked[path] = stamp
            self._unsynced.add(path)  # the process that wrote it may have been killed
        return True

    def _write(self, path: str, data: bytes) -> None:
        parent = Path(path).parent
        if not parent.is_dir():
            for folder in (self._folder, parent.parent, parent):
                folder.mkdir(mode=0o700, exist_ok=True)
        durable.write_atomically(Path(path), data, durable=False)
        self._unsynced.add(path)
        self._usage.add_file(len(data))

    def _path(self, area: str, id: bytes) -> str:
        name = id.hex()
        return f"{self._folder}/{area}/{name[:2]}/{name[2:]}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HistoryError(f"Could not save a file: {describe_os_error(error, self._folder)}.") from error

    def _damaged(self, id: bytes) -> HistoryError:
        return HistoryError(
            f"The history in {self._folder.parent} is damaged: saved data {id.hex()[:12]} is missing or corrupt. "
            "Your files were not changed. Move that folder away to start a new history."
        )


def _split(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes, or as many as are left of them."""
    file.seek(0)
    for _ in range(size // CHUNK_BYTES):
        yield file.read(CHUNK_BYTES)
    rest = file.read(size % CHUNK_BYTES)
    for start in range(0, len(rest), END_CHUNK_BYTES):
        yield rest[start : start + END_CHUNK_BYTES]


def _ids(joined: bytes) -> list[bytes]:
    return [joined[start : start + _ID_BYTES] for start in range(0, len(joined), _ID_BYTES)]


def _chunk_id(chunk: bytes) -> bytes:
    return hashlib.sha1(chunk, usedforsecurity=False).digest()


def _load(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return zlib.decompress(file.read())
    except (FileNotFoundError, zlib.error):
        return None
