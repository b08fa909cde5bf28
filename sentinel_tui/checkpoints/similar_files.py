"""Finds the files that were renamed and edited at once."""

from collections.abc import Callable, Mapping

from sentinel_tui.checkpoints.diffs import is_binary
from sentinel_tui.checkpoints.line_diff import split_lines
from sentinel_tui.checkpoints.trees import Entry

MIN_SHARED = 0.5
"""Of the larger file's bytes, as in git."""
MAX_PAIRS = 10_000
"""Past this many, only files that moved unchanged count as renamed."""


def pair_similar(
    deleted: Mapping[str, Entry], added: Mapping[str, Entry], read: Callable[[bytes], bytes]
) -> dict[str, str]:
    """The old path of each added text file that shares most of its lines with a deleted one."""
    if not 0 < len(deleted) * len(added) <= MAX_PAIRS:
        return {}
    olds, news = _lines(deleted, read), _lines(added, read)
    scores = [(_shared(olds[old], news[new]), old, new) for old in olds for new in news]
    renames: dict[str, str] = {}
    for score, old, new in sorted(scores, reverse=True):
        if score >= MIN_SHARED and new not in renames and old not in renames.values():
            renames[new] = old
    return renames


def _lines(files: Mapping[str, Entry], read: Callable[[bytes], bytes]) -> dict[str, tuple[set[bytes], int]]:
    """Each text file's distinct lines, and their size."""
    found = {}
    for path, entry in files.items():
        if entry.kind == "file" and not (entry.is_chunked or entry.private):
            data = read(entry.sha)
            if data and not is_binary(data):
                lines = set(split_lines(data))
                found[path] = lines, sum(map(len, lines))
    return found


def _shared(old: tuple[set[bytes], int], new: tuple[set[bytes], int]) -> float:
    return sum(map(len, old[0] & new[0])) / max(old[1], new[1])
