"""Finds and highlights spans of drawn rows: search matches, and the mouse's selection."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from itertools import accumulate, chain, groupby, islice

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

Span = tuple[int, int, int]
"""A row, its first cell, and the cell after its last."""

GUTTER = re.compile(r"(?:  ┆ )*(?:  │ |▌ |  )?")
_WRAP = r"\n[ │┆▌]*"


def locate(rows: list[Strip], words: str, nth: int | None = None) -> list[Span]:
    """Every match in any letter case, or only the `nth` or else the last. One that wraps has a span on each row."""
    pattern = rf"(?: *{_WRAP}| +)".join(f"(?:{_WRAP})?".join(map(re.escape, word)) for word in words.split())
    lines = [row.text.rstrip() for row in rows]
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    matches: Iterable[re.Match[str]] = re.finditer(pattern, "\n".join(lines), re.IGNORECASE) if pattern else ()
    if nth is not None:
        matches = deque(islice(matches, nth + 1), maxlen=1)
    return [
        (row, cell_len(lines[row][: max(start - starts[row], 0)]), cell_len(lines[row][: end - starts[row]]))
        for start, end in map(re.Match.span, matches)
        for row in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
    ]


def marked(rows: list[Strip], spans: Iterable[Span], style: Style) -> list[Strip]:
    """`spans` are in order, and do not overlap."""
    rows = list(rows)
    for number, on_row in groupby(spans, lambda span: span[0]):
        row = rows[number]
        cuts = [min(edge, row.cell_length) for _, *edges in on_row for edge in edges]
        pieces = Segment.divide(row, [*cuts, row.cell_length])
        styled = (
            Segment.apply_style(piece, post_style=style if index % 2 else None) for index, piece in enumerate(pieces)
        )
        rows[number] = Strip(chain.from_iterable(styled))
    return rows


def text_of(rows: list[Strip], spans: Iterable[Span]) -> list[str]:
    """Without the bars and the indent that the transcript draws beside text."""
    lines = []
    for number, start, end in spans:
        gutter = GUTTER.match(rows[number].text)
        margin = gutter.end() if gutter else 0
        lines.append(rows[number].crop(max(start, margin), end).text.rstrip())
    return lines
