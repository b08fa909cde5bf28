"""Git objects on disk: a few are written loose, many as one pack, and each is checked when read."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.chunks import Chunks
from sentinel_tui.checkpoints.disk_usage import DiskUsage
from sentinel_tui.checkpoints.durable import send_to_drive, sync, write_atomically
from sentinel_tui.checkpoints.records import HistoryError, object_id
from sentinel_tui.repo.git import GitError, run_git

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.packs import Packs, PackWriter

MAX_LOOSE_OBJECTS = 100
MAX_LOOSE_BYTES = 8 << 20
MAX_PACKS = 24


class Objects:
    """What `add` takes can be read once `flush` returns. Writers hold the store's lock.

    A file has the same id in the chunk store as it has as a blob, so reading by id finds it in either place.
    """

    def __init__(self, folder: Path, chunks: Chunks, usage: DiskUsage) -> None:
        self._usage = usage
        self.chunks = chunks
        self._folder = folder
        self._waiting: dict[bytes, tuple[bytes, bytes]] = {}
        self._waiting_bytes = 0
        self._pack: PackWriter | None = None

    def read(self, sha: bytes) -> bytes:
        data = self._find(sha)
        if data is None and self.chunks.holds(sha):
            return self.chunks.read(sha)
        if data is None:
            self.refresh()
            data = self._find(sha)
        if data is None:
            raise HistoryError(
                f"The history in {self._folder.parent} is damaged: object {sha.hex()[:12]} is missing or corrupt. "
                "Your files were not changed. Move that folder away to start a new history."
            )
        return data

    def stream(self, sha: bytes) -> Iterator[bytes]:
        """Like `read`, in little memory. Damage may be raised as late as after the last part."""
        if self.chunks.holds(sha):
            return self.chunks.stream(sha)
        return iter([self.read(sha)])

    def check(self, sha: bytes) -> None:
        """Raises unless all of it can be read."""
        for _ in self.stream(sha):
            pass

    def size(self, sha: bytes) -> int:
        if self.chunks.holds(sha):
            return self.chunks.size(sha)
        return len(self.read(sha))

    def holds(self, sha: bytes) -> bool:
        return self._find(sha) is not None

    def add(self, kind: bytes, data: bytes) -> bytes:
        sha = object_id(kind, data)
        if sha in self._waiting or (self._pack and sha in self._pack.held) or self.holds(sha):
            return sha
        if self._pack:
            self._pack.add(sha, kind, data)
            return sha
        self._waiting[sha] = (kind, data)
        self._waiting_bytes += len(data)
        if len(self._waiting) > MAX_LOOSE_OBJECTS or self._waiting_bytes > MAX_LOOSE_BYTES:
            self.start_pack()
        return sha

    def start_pack(self) -> None:
        """Sends everything up to the next flush into one pack."""
        self._pack = self._packs.writer()
        for sha, (kind, data) in self._take_waiting().items():
            self._pack.add(sha, kind, data)

    def flush(self) -> None:
        if self._pack:
            self.chunks.sync()  # what a pack refers to counts as synced with it
            self._usage.add_file(self._pack.finish())
            self._pack = None
            if len(self._packs) >= MAX_PACKS:
                self._join_packs()
            self.refresh()
        for sha, (kind, data) in self._take_waiting().items():
            path = self._loose_path(sha)
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(path), 0o700)
            compressed = zlib.compress(b"%s %d\0%s" % (kind, len(data), data), 1)
            write_atomically(Path(path), compressed, durable=False)
            self._usage.add_file(len(compressed))

    def sync(self, shas: Iterable[bytes]) -> None:
        """Makes loose objects outlast a power cut, as packs do from the start."""
        paths = {self._loose_path(sha) for sha in shas}
        for path in (*paths, *{os.path.dirname(path) for path in paths}):
            send_to_drive(path)
        sync(self._folder)

    def close(self) -> None:
        if self._pack:
            self._pack.discard()
        if "_packs" in vars(self):
            self._packs.close()

    def refresh(self) -> None:
        """Learns of the packs that other processes made or removed."""
        if "_packs" in vars(self):
            self._packs.refresh()

    def _join_packs(self) -> None:
        """Each pack holds descriptors open. If git fails here, the packs stay as they were."""
        options = ("-adnq", "--keep-unreachable", "--window=0", "--no-write-bitmap-index")
        with suppress(GitError):
            run_git(self._folder.parent, "repack", *options)

    def _take_waiting(self) -> dict[bytes, tuple[bytes, bytes]]:
        waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        return waiting

    def _loose_path(self, sha: bytes) -> str:
        name = sha.hex()
        return f"{self._folder}/{name[:2]}/{name[2:]}"

    def _find(self, sha: bytes) -> bytes | None:
        try:
            with open(self._loose_path(sha), "rb", buffering=0) as file:
                header, _, data = zlib.decompress(file.read()).partition(b"\0")
            if object_id(header.partition(b" ")[0], data) == sha:
                return data
        except (FileNotFoundError, zlib.error):
            pass
        return self._packs.find(sha)

    @cached_property
    def _packs(self) -> "Packs":
        from sentinel_tui.checkpoints.packs import Packs

        return Packs(self._folder / "pack")
