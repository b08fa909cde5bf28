"""Git's packs, each of which holds many objects. Loading gitdb takes time, so this is imported only when needed."""

import hashlib
import io
import os
import struct
import zlib
from collections.abc import Collection
from pathlib import Path

from gitdb import PackedDB  # type: ignore[import-untyped]
from gitdb.fun import create_pack_object_header, type_to_type_id_map  # type: ignore[import-untyped]
from gitdb.pack import IndexWriter, PackEntity  # type: ignore[import-untyped]
from gitdb.util import mman  # type: ignore[import-untyped]

from sentinel_tui.checkpoints.durable import sync, write_atomically
from sentinel_tui.checkpoints.records import object_id


class Packs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._database = PackedDB(str(folder))
        self._names: set[str] | None = None

    def __len__(self) -> int:
        return len(self._database.entities())

    def find(self, sha: bytes) -> bytes | None:
        for entity in self._database.entities():
            try:
                stream = entity.stream(sha)
                data = bytes(stream.read())
            except Exception:  # gitdb has no one error for an absent or damaged object
                continue
            if object_id(stream.type, data) == sha:
                return data
        return None

    def refresh(self) -> None:
        try:
            names = set(os.listdir(self._folder))
        except FileNotFoundError:
            return
        if names == self._names:
            return
        known = self._database.entities()
        self._database.update_cache(force=True)
        self._names = names
        _release(set(known) - set(self._database.entities()))

    def close(self) -> None:
        _release(self._database.entities())

    def writer(self) -> "PackWriter":
        return PackWriter(self._folder)


def _release(packs: Collection[PackEntity]) -> None:
    for pack in packs:
        pack.close()
    if packs:
        mman.collect()


class PackWriter:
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

    def finish(self) -> int:
        """Returns the bytes that it takes."""
        if not self.held:
            self.discard()
            return 0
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
        return self._offset + index.tell()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.raw.close()

    def _header(self) -> bytes:
        return struct.pack(">4sII", b"PACK", 2, len(self.held))
