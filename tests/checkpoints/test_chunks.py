import errno
import io
import os
import random

import pytest

from sentinel_tui.checkpoints.chunks import CHUNK_BYTES, Chunks, file_id
from sentinel_tui.checkpoints.disk_usage import DiskUsage
from sentinel_tui.checkpoints.records import HistoryError, object_id

DATA = random.Random(0).randbytes(20 * CHUNK_BYTES + 9_000)


@pytest.fixture
def chunks(tmp_path):
    return Chunks(tmp_path / "chunks", DiskUsage(tmp_path / "size"))


def stored(tmp_path, area="*"):
    return sorted(tmp_path.glob(f"chunks/{area}/*/*"))


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 2 * CHUNK_BYTES, len(DATA)])
def test_a_file_comes_back_under_the_id_that_git_gives_it(chunks, size):
    data, out = DATA[:size], io.BytesIO()
    id, length = chunks.put_bytes(data)
    chunks.sync([id])
    chunks.write_to(id, out)
    assert id == object_id(b"blob", data) == file_id(io.BytesIO(data))
    assert (out.getvalue(), length, chunks.size(id)) == (data, size, size)


def test_an_append_costs_little(chunks, tmp_path):
    chunks.put_bytes(DATA)
    before = set(stored(tmp_path))
    chunks.put_bytes(DATA + b"one more line\n")
    assert sum(path.stat().st_size for path in set(stored(tmp_path)) - before) < 5_000


def test_a_file_that_shrinks_while_it_is_read_is_read_again(chunks):
    class Shrinking(io.BytesIO):
        def read(self, size):
            self.truncate(100_000)
            return super().read(size)

    assert chunks.read(chunks.put_file(Shrinking(DATA)).id) == DATA[:100_000]


@pytest.mark.parametrize("area", ["files", "data"])
def test_damage_is_told_and_storing_the_file_again_mends_it(chunks, tmp_path, area):
    id, _ = chunks.put_bytes(DATA)
    chunks.put_bytes(DATA)
    stored(tmp_path, area)[0].write_bytes(b"")
    with pytest.raises(HistoryError, match="damaged"):
        chunks.check(id)
    chunks.put_bytes(DATA)
    assert chunks.read(id) == DATA


def test_collecting_keeps_shared_chunks(chunks, tmp_path):
    kept = chunks.put_bytes(DATA)
    before = stored(tmp_path)
    dropped = chunks.put_bytes(DATA + DATA)
    chunks.collect([kept.id])
    assert stored(tmp_path) == before
    assert not chunks.holds(dropped.id)
    assert chunks.read(kept.id) == DATA


def test_a_full_disk_loses_nothing(chunks, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    id, _ = chunks.put_bytes(DATA)
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(HistoryError, match="Free some space"):
        chunks.put_bytes(DATA[1:])
    assert chunks.read(id) == DATA
