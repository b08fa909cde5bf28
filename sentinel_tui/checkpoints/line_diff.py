"""Finds where two lists of lines differ, in close to linear time."""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

MAX_PAIRS = 250_000
"""Past this many pairs of lines, difflib passes over the frequent ones, since it is quadratic."""
MAX_DEPTH = 8


def split_lines(data: bytes) -> list[bytes]:
    """As git does: only a newline ends one."""
    return io.BytesIO(data).readlines()


def differences(old: Sequence[bytes], new: Sequence[bytes]) -> list[tuple[range, range]]:
    """Each range of `old`, from the top, with the range of `new` that takes its place."""
    return list(_between(old, new, range(len(old)), range(len(new)), 0))


def _between(
    old: Sequence[bytes], new: Sequence[bytes], olds: range, news: range, depth: int
) -> Iterator[tuple[range, range]]:
    olds, news = without_common_ends(old, new, olds, news)
    before, after = old[olds.start : olds.stop], new[news.start : news.stop]
    if set(before).isdisjoint(after):
        if olds or news:
            yield olds, news
        return
    anchors = _anchors(before, after) if depth < MAX_DEPTH else []
    if not anchors:
        matcher = SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > MAX_PAIRS)
        yield from ((olds[a:b], news[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal")
        return
    old_from = new_from = 0
    for old_to, new_to in (*anchors, (len(olds), len(news))):
        if old_to > old_from or new_to > new_from:
            yield from _between(old, new, olds[old_from:old_to], news[new_from:new_to], depth + 1)
        old_from, new_from = old_to + 1, new_to + 1


def without_common_ends(old: Sequence[bytes], new: Sequence[bytes], olds: range, news: range) -> tuple[range, range]:
    a, b, c, d = olds.start, olds.stop, news.start, news.stop
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    return range(a, b), range(c, d)


def _anchors(old: Sequence[bytes], new: Sequence[bytes]) -> list[tuple[int, int]]:
    """The longest series of lines that each side has once, and both in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_new[line] == 1}
    pairs = [(index, places[line]) for index, line in enumerate(old) if line in places and in_old[line] == 1]
    ends: list[int] = []
    previous: dict[int, int] = {}
    for _, place in pairs:
        length = bisect_left(ends, place)
        previous[place] = ends[length - 1] if length else -1
        ends[length : length + 1] = [place]
    chosen = set()
    place = ends[-1] if ends else -1
    while place >= 0:
        chosen.add(place)
        place = previous[place]
    return [pair for pair in pairs if pair[1] in chosen]
