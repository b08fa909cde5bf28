"""Stretches of drawn rows: where some words stand, and what the mouse has selected."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

Span = tuple[int, int, int]
"""A row, its first cell, and the cell after its last."""

GUTTER = re.compile(r"(?:  ┆ )*(?:  │ |▌ |  )?")
_WRAP = r"\n[ │┆▌]*"


def locate(rows: list[Strip], words: str) -> list[list[Span]]:
    """Each match, in any letter case. One that wraps has a span on each of its rows."""
    pattern = rf"(?: *{_WRAP}| +)".join(f"(?:{_WRAP})?".join(map(re.escape, word)) for word in words.split())
    lines = [row.text.rstrip() for row in rows]
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def spans(start: int, end: int) -> list[Span]:
        covered = range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
        return [
            (row, cell_len(lines[row][: max(start - starts[row], 0)]), cell_len(lines[row][: end - starts[row]]))
            for row in covered
        ]

    return [spans(*found.span()) for found in re.finditer(pattern, "\n".join(lines), re.IGNORECASE) if found[0]]


def marked(rows: list[Strip], spans: Iterable[Span], style: Style) -> list[Strip]:
    rows = list(rows)
    for number, start, end in spans:
        row = rows[number]
        if start < (end := min(end, row.cell_length)):
            inside = Segment.apply_style(row.crop(start, end), post_style=style)
            rows[number] = Strip([*row.crop(0, start), *inside, *row.crop(end, row.cell_length)])
    return rows


def text_of(rows: list[Strip], spans: Iterable[Span]) -> list[str]:
    """Without the bars and the indent that the transcript draws beside text."""
    lines = []
    for number, start, end in spans:
        gutter = GUTTER.match(rows[number].text)
        lines.append(rows[number].crop(max(start, gutter.end() if gutter else 0), end).text.rstrip())
    return lines
