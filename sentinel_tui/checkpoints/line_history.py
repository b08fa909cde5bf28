"""Follows each line of a file from one checkpoint to the next.

A file is a list of all the lines that it has had, in order. A removed line stays in its place, marked with the
checkpoint that removed it. So reverting a change only switches lines on and off, and never has to search for them.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sentinel_tui.checkpoints.line_diff import differences, split_lines
from sentinel_tui.checkpoints.records import RevertedLines

SUPERSEDED = -1
"""The `removed_at` of a version in between, once the line that it replaced is back."""


class TrackedLine(NamedTuple):
    """A line with the checkpoints that added and removed it, and its index in the file at those times."""

    text: bytes
    added_by: str = ""
    added_at: int = 0
    removed_by: str = ""
    removed_at: int = 0
    returned_by: str = ""
    """The checkpoint that put it back after `absent_since` had removed it."""
    absent_since: str = ""


Lines = list[TrackedLine]


def join(texts: Sequence[bytes]) -> bytes:
    """A line that was once the last may lack its newline, and must not run into the next."""
    return b"".join([*map(ended, texts[:-1]), *texts[-1:]])


def ended(text: bytes) -> bytes:
    return text if text.endswith(b"\n") else text + b"\n"


def present(lines: Lines) -> list[int]:
    """The indexes of those that are in the file."""
    return [index for index, line in enumerate(lines) if not line.removed_by]


def edited(lines: Lines, data: bytes, checkpoint: str, *, is_step: bool) -> Lines:
    """After `checkpoint` made the file `data`. A line that comes back to its place keeps its first author."""
    places, texts = present(lines), split_lines(data)
    result: Lines = []
    done = 0
    for olds, news in differences([lines[index].text for index in places], texts):
        start = places[olds.start - 1] + 1 if olds.start else 0
        stop = places[olds.stop] if olds.stop < len(places) else len(lines)
        gap = lines[start:stop]
        added = [TrackedLine(texts[index], checkpoint, index) for index in news]
        returning = _returning(gap, added)
        if is_step and len(returning) < len(added):
            returning = {}  # new work that happens to share a line with the old
        result += lines[done:start]
        result += _replaced(gap, added, returning, checkpoint, olds.start)
        done = stop
    return result + lines[done:]


def reverted(lines: Lines, record: RevertedLines, data: bytes, checkpoint: str) -> Lines | None:
    """After a revert of hunks, which recorded the very lines. None if that does not lead to `data`."""
    places = present(lines)
    dropped = {index for start, stop in record.dropped for index in places[start:stop]}
    wanted = {(by, at) for by, start, stop in record.restored for at in range(start, stop)}
    restored = {index for index, line in enumerate(lines) if (line.removed_by, line.removed_at) in wanted}
    return _switched(lines, dropped | restored, data, checkpoint)


def undone(lines: Lines, ids: Collection[str], data: bytes, checkpoint: str) -> Lines | None:
    """After an undo of these checkpoints. None if taking back their lines does not lead to `data`."""
    chosen = set()
    for index, line in enumerate(lines):
        is_theirs = line.added_by in ids or (line.returned_by in ids and line.absent_since not in ids)
        they_removed = line.removed_by in ids and line.removed_at != SUPERSEDED and not is_theirs
        if they_removed or (is_theirs and not line.removed_by):
            chosen.add(index)
    return _switched(lines, chosen, data, checkpoint)


def _switched(lines: Lines, chosen: set[int], data: bytes, checkpoint: str) -> Lines | None:
    """Removes those of the chosen lines that are present, and brings back the others."""
    result: Lines = []
    number = 0
    replacers: set[str] = set()
    for index, line in enumerate(lines):
        if not line.removed_by:
            if index in chosen:
                line = line._replace(removed_by=checkpoint, removed_at=number)
            else:
                replacers = set()
            number += 1
        elif index in chosen:
            replacers.add(line.removed_by)
            line = _returned(line, checkpoint)
        elif line.added_by in replacers:
            replacers.add(line.removed_by)
            line = line._replace(removed_by=checkpoint, removed_at=SUPERSEDED)
        result.append(line)
    places = present(result)
    if join([result[index].text for index in places]) != data:
        return None
    for index in places[:-1]:
        if not result[index].text.endswith(b"\n"):
            result[index] = result[index]._replace(text=ended(result[index].text))
    return result


def _returned(line: TrackedLine, checkpoint: str) -> TrackedLine:
    return TrackedLine(line.text, line.added_by, line.added_at, returned_by=checkpoint, absent_since=line.removed_by)


def _returning(gap: Lines, added: Lines) -> dict[int, int]:
    """For each removed line in the gap that is among the added ones, its index there."""
    removed = [index for index, line in enumerate(gap) if line.removed_by]
    if not removed:
        return {}
    gone, new = set[int](), set[int]()
    for olds, news in differences([gap[index].text for index in removed], [line.text for line in added]):
        gone.update(olds)
        new.update(news)
    matched = [index for position, index in enumerate(removed) if position not in gone]
    return dict(zip(matched, (index for index in range(len(added)) if index not in new), strict=True))


def _replaced(gap: Lines, added: Lines, returning: dict[int, int], checkpoint: str, number: int) -> Lines:
    """New lines go straight after those that they replace, so that they part no other change's two halves."""
    result: Lines = []
    taken = end = 0
    for index, line in enumerate(gap):
        if index in returning:
            result += added[taken : returning[index]]
            result.append(_returned(line, checkpoint))
            taken, end = returning[index] + 1, len(result)
        elif line.removed_by:
            result.append(line)
        else:
            result.append(TrackedLine(*line[:3], checkpoint, number, line.returned_by, line.absent_since))
            number, end = number + 1, len(result)
    result[end:end] = added[taken:]
    return result
