"""Compares versions of a file that is stored in chunks, without holding them in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from sentinel_tui.checkpoints.chunks import CHUNK_BYTES
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import Edit, Entry
from sentinel_tui.repo.git import run_git

MAX_BYTES_IN_MEMORY = 16 * CHUNK_BYTES


def first_chunk(store: HistoryStore, entry: Entry | None) -> bytes:
    return next(_stream(store, entry), b"")


def size(store: HistoryStore, entry: Entry | None) -> int:
    if entry is None:
        return 0
    return store.objects.size(entry.sha)


def changed_ends(store: HistoryStore, edit: Edit) -> tuple[bytes, bytes] | None:
    """Both versions from just before their first difference, if that leaves little, as it does after an append."""
    if not (edit.old and edit.new and edit.old.is_chunked and edit.new.is_chunked):
        return None
    chunks = store.chunks
    old, new = chunks.chunk_ids(edit.old.sha), chunks.chunk_ids(edit.new.sha)
    if not (old and new):
        return None
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    # The last shared chunk is kept, since the first changed line may begin in it.
    start = max(shared - 1, 0)
    ends = []
    for chunk_ids in (old, new):
        end = bytearray()
        for chunk_id in chunk_ids[start:]:
            end += chunks.read_chunk(chunk_id)
            if len(end) > MAX_BYTES_IN_MEMORY:
                return None
        ends.append(bytes(end))
    return ends[0], ends[1]


def count_lines(store: HistoryStore, edit: Edit) -> tuple[int, int]:
    """The lines added and removed in a text file."""
    if not (edit.old and edit.new):
        return _line_count(_stream(store, edit.new)), _line_count(_stream(store, edit.old))
    fields = compare(store, edit, "--numstat").split()
    if not fields:
        return 0, 0
    return int(fields[0]), int(fields[1])


def compare(store: HistoryStore, edit: Edit, *options: str) -> bytes:
    """What `git diff` prints for the two versions."""
    with written_out(store, [edit.old, edit.new]) as paths:
        result = run_git(store.folder, "diff", "--no-index", "--no-ext-diff", "--text", *options, *paths)
    if result.returncode not in (0, 1) or (result.returncode and not result.stdout):
        raise HistoryError(f"git could not compare {edit.path!r}: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


@contextmanager
def written_out(store: HistoryStore, entries: Iterable[Entry | None]) -> Iterator[list[str]]:
    """The path of a temporary copy of each version, for git to read."""
    import tempfile  # Few commands need it, and all would load it.

    parent = None
    if store.is_writable:
        parent = store.folder
    with tempfile.TemporaryDirectory(prefix="merge-", dir=parent) as scratch:
        paths = []
        for number, entry in enumerate(entries):
            path = Path(scratch, str(number))
            with path.open("wb") as file:
                file.writelines(_stream(store, entry))
            paths.append(str(path))
        yield paths


def _stream(store: HistoryStore, entry: Entry | None) -> Iterator[bytes]:
    if entry:
        yield from store.objects.stream(entry.sha)


def _line_count(chunks: Iterable[bytes]) -> int:
    count, last = 0, b""
    for last in chunks:
        count += last.count(b"\n")
    if last and not last.endswith(b"\n"):
        count += 1
    return count
