"""Git objects on disk: a few are written loose, many as one pack, and each is checked when read."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from gitdb import IStream, LooseObjectDB, PackedDB  # type: ignore[import-untyped]
from gitdb.fun import create_pack_object_header, type_to_type_id_map  # type: ignore[import-untyped]
from gitdb.pack import IndexWriter, PackEntity  # type: ignore[import-untyped]
from gitdb.util import mman  # type: ignore[import-untyped]

from sentinel_tui.checkpoints.durable import sync, write_atomically
from sentinel_tui.checkpoints.git import run_git
from sentinel_tui.checkpoints.records import HistoryError, object_id

MOST_LOOSE_OBJECTS = 100
MOST_LOOSE_BYTES = 8 << 20
MOST_PACKS = 24


class Objects:
    """What `add` takes can be read once `flush` returns. Writers hold the store's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loose = LooseObjectDB(str(folder))
        self._packed = PackedDB(str(folder / "pack"))
        self._waiting: dict[bytes, tuple[bytes, bytes]] = {}
        self._waiting_bytes = 0
        self._pack: _PackWriter | None = None

    def read(self, sha: bytes) -> bytes:
        data = self._find(sha)
        if data is None:
            self.refresh()
            data = self._find(sha)
        if data is None:
            raise HistoryError(
                f"The history in {self._folder.parent} is damaged: object {sha.hex()[:12]} is missing or corrupt. "
                "Your files were not changed. Move that folder away to start a new history."
            )
        return data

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
        if len(self._waiting) > MOST_LOOSE_OBJECTS or self._waiting_bytes > MOST_LOOSE_BYTES:
            self.start_pack()
        return sha

    def start_pack(self) -> None:
        """Sends everything up to the next flush into one pack."""
        self._pack = _PackWriter(self._folder / "pack")
        for sha, (kind, data) in self._take_waiting().items():
            self._pack.add(sha, kind, data)

    def flush(self) -> None:
        if self._pack:
            self._pack.finish()
            self._pack = None
            if len(self._packed.entities()) >= MOST_PACKS:
                self._join_packs()
            self.refresh()
        for sha, (kind, data) in self._take_waiting().items():
            path = self._loose_path(sha)
            if os.path.exists(path):  # a damaged copy, which gitdb would keep
                os.unlink(path)
            try:
                self._loose.store(IStream(kind, len(data), io.BytesIO(data)))
            except ValueError as error:  # how gitdb reports a short write
                raise OSError("the disk is full") from error

    def sync(self, shas: Iterable[bytes]) -> None:
        """Makes loose objects outlast a power cut, as packs do from the start."""
        paths = {self._loose_path(sha) for sha in shas}
        for path in (*paths, *{os.path.dirname(path) for path in paths}, str(self._folder)):
            with suppress(FileNotFoundError):
                sync(path)

    def close(self) -> None:
        if self._pack:
            self._pack.discard()
        self._release(self._packed.entities())

    def refresh(self) -> None:
        """Learns of the packs that other processes made or removed."""
        known = self._packed.entities()
        if (self._folder / "pack").is_dir():
            self._packed.update_cache(force=True)
        self._release(set(known) - set(self._packed.entities()))

    def _join_packs(self) -> None:
        """Each pack holds descriptors open. If git fails here, the packs stay as they were."""
        options = ("-adnq", "--keep-unreachable", "--window=0", "--no-write-bitmap-index")
        with suppress(HistoryError):
            run_git(self._folder.parent, "repack", *options)

    def _release(self, packs: Collection[PackEntity]) -> None:
        for pack in packs:
            pack.close()
        if packs:
            mman.collect()

    def _take_waiting(self) -> dict[bytes, tuple[bytes, bytes]]:
        waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        return waiting

    def _loose_path(self, sha: bytes) -> str:
        name = sha.hex()
        return f"{self._folder}/{name[:2]}/{name[2:]}"

    def _find(self, sha: bytes) -> bytes | None:
        try:
            with open(self._loose_path(sha), "rb") as file:
                header, _, data = zlib.decompress(file.read()).partition(b"\0")
            if object_id(header.partition(b" ")[0], data) == sha:
                return data
        except (FileNotFoundError, zlib.error):
            pass
        for entity in self._packed.entities():
            try:
                stream = entity.stream(sha)
                data = bytes(stream.read())
            except Exception:  # gitdb has no one error for an absent or damaged object
                continue
            if object_id(stream.type, data) == sha:
                return data
        return None


class _PackWriter:
    """Streams objects to disk. gitdb's own writer wants their number first, which a scan learns last."""

    def __init__(self, folder: Path) -> None:
        self.held: set[bytes] = set()
        self._path = folder / "tmp_pack"
        self._file = open(os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+b")  # noqa: SIM115
        self._index = IndexWriter()
        self._offset = self._file.write(self._header())

    def add(self, sha: bytes, kind: bytes, data: bytes) -> None:
        record = bytes(create_pack_object_header(type_to_type_id_map[kind], len(data))) + zlib.compress(data, 1)
        self._index.append(sha, zlib.crc32(record), self._offset)
        self._offset += self._file.write(record)
        self.held.add(sha)

    def finish(self) -> None:
        if not self.held:
            self.discard()
            return
        with self._file as file:
            file.seek(0)
            file.write(self._header())
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha1").digest()
            file.write(checksum)
        sync(self._path)
        index = io.BytesIO()
        self._index.write(checksum, index.write)
        # The index goes first: readers find a pack by its .pack file.
        final = self._path.with_name(f"pack-{checksum.hex()}.pack")
        write_atomically(final.with_suffix(".idx"), index.getvalue())
        self._path.replace(final)
        sync(final.parent)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.raw.close()

    def _header(self) -> bytes:
        return struct.pack(">4sII", b"PACK", 2, len(self.held))
