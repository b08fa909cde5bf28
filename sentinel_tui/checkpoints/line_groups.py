"""Picks the lines that a set of checkpoints changed, and groups them into hunks."""

from collections.abc import Container
from itertools import accumulate
from typing import NamedTuple

from sentinel_tui.checkpoints.hunks import Line, Mark
from sentinel_tui.checkpoints.line_history import Lines, TrackedLine, ended, present

CONTEXT = 3
NOT_TRACKED = -1


class Group(NamedTuple):
    """The changed lines of one hunk."""

    checkpoint: str
    indexes: list[int]


def owners(lines: Lines, chosen: Container[str]) -> dict[int, str]:
    """The chosen checkpoint that answers for each added or removed line, by the line's index, in order.

    A line that was replaced several times over belongs with its latest replacement. If that is not chosen, somebody
    else has rewritten it, and the change no longer stands.
    """
    found: dict[int, str] = {}
    heirs: dict[str, str] = {}
    for index in reversed(range(len(lines))):
        line = lines[index]
        owner = _adder(line, chosen) if line.added_by or line.returned_by else ""
        if not line.removed_by:
            heirs = {line.added_by: owner, line.returned_by: owner}
            if owner:
                found[index] = owner
        elif line.removed_by in heirs or line.removed_by in chosen:
            heir = heirs.get(line.removed_by, line.removed_by)
            if heir and not owner:
                found[index] = heir
            heirs.setdefault(owner or line.added_by, heir if owner else "")
    return dict(reversed(found.items()))


def groups(lines: Lines, changed: dict[int, str]) -> list[Group]:
    found: list[Group] = []
    for index, owner in changed.items():
        if found and found[-1].checkpoint == owner and _are_near(lines, found[-1].indexes[-1], index):
            found[-1].indexes.append(index)
        else:
            found.append(Group(owner, [index]))
    return found


def _adder(line: TrackedLine, chosen: Container[str]) -> str:
    if line.added_by in chosen:
        return line.added_by
    if line.returned_by in chosen and line.absent_since not in chosen:
        return line.returned_by
    return ""


def _are_near(lines: Lines, one: int, other: int) -> bool:
    """What a revert leaves between two hunks still parts them, or their ids would change."""
    if other == one + 1:
        return True
    between = lines[one + 1 : other]
    if lines[one].removed_by and all(line.removed_by and line.added_by for line in between):
        return True
    return len(between) <= 2 * CONTEXT and not any(line.removed_by or line.returned_by for line in between)


class Numbering:
    """Gives each group its context and its line numbers."""

    def __init__(self, lines: Lines, changed: Container[int]) -> None:
        self._lines = lines
        self._present = present(lines)
        in_new = [not line.removed_by for line in lines]
        in_old = [is_in_new != (index in changed) for index, is_in_new in enumerate(in_new)]
        self._numbers = list(zip(accumulate(in_new, initial=1), accumulate(in_old, initial=1), strict=True))

    def rows(self, group: Group) -> tuple[tuple[Line, ...], list[int]]:
        """The hunk's lines, and the index of the tracked line that each changes."""
        own, last = set(group.indexes), group.indexes[-1]
        start = max(self._numbers[group.indexes[0]][0] - 1 - CONTEXT, 0)
        stop = self._numbers[last][0] + CONTEXT - bool(self._lines[last].removed_by)
        shown = sorted(own.union(self._present[start:stop]))
        last_old = max((index for index in shown if index not in own or self._lines[index].removed_by), default=0)
        rows, indexes = [], []
        for index in shown:
            line = self._lines[index]
            mark: Mark = " "
            if index in own:
                mark = "-" if line.removed_by else "+"
            text = line.text
            if index < last_old and mark != "+" and not text.endswith(b"\n"):
                # Lines come back after it, so it needs a newline.
                if mark == " ":
                    rows.append(Line("+", text.decode(errors="surrogateescape"), *self._numbers[index]))
                    indexes.append(NOT_TRACKED)
                mark, text = "-", ended(text)
            rows.append(Line(mark, text.decode(errors="surrogateescape"), *self._numbers[index]))
            indexes.append(index if index in own else NOT_TRACKED)
        return tuple(rows), indexes
