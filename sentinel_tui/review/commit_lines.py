"""Makes a change to one version of a file in another version of it, such as the last commit's or the staged one."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from sentinel_tui.checkpoints.hunks import Hunk
from sentinel_tui.checkpoints.line_diff import split_lines, without_common_ends

_START, _END = b"\nstart", b"\nend"
"""These are no lines. With them, every edit has a neighbour on both sides."""
_Matches = dict[int, int]
"""For each line that two versions share, its index in the second by its index in the first."""


class Overlap(Exception):
    """The other version differs in the very lines that the change replaces."""


def without_hunks(content: bytes, hunks: Sequence[Hunk]) -> bytes:
    """`content` is the file as it stood when the hunks were worked out."""
    lines = [line for hunk in sorted(hunks, key=lambda each: each.old_start) for line in hunk.lines]
    added = {line.number for line in lines if line.mark == "+"}
    removed: dict[int, list[bytes]] = {}
    for line in lines:
        if line.mark == "-":
            removed.setdefault(line.number, []).append(line.data)
    result = []
    for number, text in enumerate([*split_lines(content), b""], 1):
        result += removed.get(number, [])
        if number not in added:
            result.append(text)
    return b"".join(result)


def apply_change(before: bytes, after: bytes, target: bytes) -> bytes:
    """`target` with the change from `before` to `after`, apart from the edits that it has already."""
    if target in (before, after):
        return after
    old, new, other = ([_START, *split_lines(each), _END] for each in (before, after, target))
    from_old, from_new = _matches(old, other), _matches(new, other)
    result: list[bytes] = []
    position = 0
    for removed, added in _edits(old, new):
        fits, is_there = _lies_in(removed, from_old), _lies_in(added, from_new)
        if fits == is_there:
            reverted = [*new[: added.start], *old[removed.start : removed.stop], *new[added.stop :]]
            is_there = _distance(new, other) + len(removed) + len(added) <= _distance(reverted, other)
        if not is_there:
            place = _part_there(added, from_new) or _place(removed, from_old)
            if place.start < position:
                raise Overlap
            result += [*other[position : place.start], *new[added.start : added.stop]]
            position = place.stop
    lines = [*result, *other[position:]][1:-1]
    if not _adds_up(old, new, other, [_START, *lines, _END]) or not all(line.endswith(b"\n") for line in lines[:-1]):
        raise Overlap
    return b"".join(lines)


def _adds_up(*versions: list[bytes]) -> bool:
    """Repeated lines can mislead the matching, so each line that no version repeats is checked in the result."""
    old, new, other, result = map(Counter, versions)
    return all(
        result[line] == (other if old[line] == new[line] else new)[line]
        for line, count in (old | new | other).items()
        if count == 1
    )


def _matches(first: list[bytes], second: list[bytes]) -> _Matches:
    """The common ends are matched first, since the search between them is slow."""
    differing, _ = without_common_ends(first, second, range(len(first)), range(len(second)))
    head, tail = differing.start, len(first) - differing.stop
    middle = SequenceMatcher(None, first[head : len(first) - tail], second[head : len(second) - tail], autojunk=False)
    blocks = [(head + one, head + other, size) for one, other, size in middle.get_matching_blocks()]
    blocks = [(0, 0, head), *blocks, (len(first) - tail, len(second) - tail, tail)]
    return {one + offset: other + offset for one, other, size in blocks for offset in range(size)}


def _edits(old: list[bytes], new: list[bytes]) -> list[tuple[range, range]]:
    """The indexes of the lines that each removes and adds."""
    edits, next_old, next_new = [], 0, 0
    for in_old, in_new in _matches(old, new).items():
        if (in_old, in_new) != (next_old, next_new):
            edits.append((range(next_old, in_old), range(next_new, in_new)))
        next_old, next_new = in_old + 1, in_new + 1
    return edits


def _distance(first: list[bytes], second: list[bytes]) -> int:
    return len(first) + len(second) - 2 * len(_matches(first, second))


def _is_unbroken(lines: range, matches: _Matches) -> bool:
    return all(each in matches and matches[each] - each == matches[lines.start] - lines.start for each in lines)


def _lies_in(lines: range, matches: _Matches) -> bool:
    """Whether the other version has these lines, between the same neighbours."""
    return _is_unbroken(range(lines.start - 1, lines.stop + 1), matches)


def _between(lines: range, matches: _Matches) -> range:
    """What the other version has between these lines' neighbours. Empty if it lacks either of them."""
    if lines.start - 1 in matches and lines.stop in matches:
        return range(matches[lines.start - 1] + 1, matches[lines.stop])
    return range(0)


def _part_there(added: range, matches: _Matches) -> range:
    """Where the other version has some of the added lines and nothing else, as after a commit halfway through."""
    there = _between(added, matches)
    return there if len(there) == sum(each in matches for each in added) else range(0)


def _place(removed: range, matches: _Matches) -> range:
    """What the edit replaces in the other version. An insertion needs a neighbour there, and no rival."""
    if not _is_unbroken(removed, matches) or (not removed and _between(removed, matches)):
        raise Overlap
    if removed:
        start = matches[removed.start]
    elif removed.start - 1 in matches:
        start = matches[removed.start - 1] + 1
    elif removed.start in matches:
        start = matches[removed.start]
    else:
        raise Overlap
    return range(start, start + len(removed))
