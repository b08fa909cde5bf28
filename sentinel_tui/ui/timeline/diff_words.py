"""Which words differ between a removed line and the added line that took its place."""

import re
from difflib import SequenceMatcher
from itertools import accumulate

WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
MAX_WORDS = 150
"""Comparing is quadratic, so past this all between the common start and the common end counts as changed."""
MIN_SHARED = 0.4
"""Lines that share less than this are simply different lines, and marking their words would be noise."""

Span = tuple[int, int]


def changed_words(text: str, other: str) -> list[Span]:
    """The ranges of `text` that `other` lacks."""
    words, others = WORD.findall(text), WORD.findall(other)
    starts = [0, *accumulate(map(len, words))]
    spans: list[Span] = []
    for first, last in _differences(words, others):
        start, end = starts[first], starts[last]
        if spans and text[spans[-1][1] : start].isspace():
            start = spans.pop()[0]
        spans.append((start, end))
    shared = len(text.strip()) - sum(len(text[start:end].strip()) for start, end in spans)
    if shared < MIN_SHARED * min(len(text.strip()), len(other.strip())):
        return []
    return spans


def _differences(words: list[str], others: list[str]) -> list[Span]:
    head, tail, shortest = 0, 0, min(len(words), len(others))
    while head < shortest and words[head] == others[head]:
        head += 1
    while tail < shortest - head and words[-1 - tail] == others[-1 - tail]:
        tail += 1
    middle, other_middle = words[head : len(words) - tail], others[head : len(others) - tail]
    if not middle:
        return []
    if max(len(middle), len(other_middle)) > MAX_WORDS:
        return [(head, head + len(middle))]
    steps = SequenceMatcher(None, middle, other_middle, autojunk=False).get_opcodes()
    return [(head + first, head + last) for tag, first, last, _, _ in steps if tag in ("replace", "delete")]
