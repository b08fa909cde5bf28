"""A diff with line numbers, syntax colours and changed words. Only the stretch in sight is highlighted."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby, zip_longest
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from rich.cells import chop_cells
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.strip import Strip

from sentinel_tui.printable import printable
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import code, prose, without_crlf
from sentinel_tui.ui.timeline.diff_words import changed_words
from sentinel_tui.ui.widgets.scroller import Scroller, strips

STRETCH = 100
"""Lines highlighted together. A string or comment that began before a stretch or a hunk is not seen as one."""
MAX_PIECE = 2000
FOLDED_ROWS = 2
TINT, WORD_TINT = 0.14, 0.34
MAX_REMEMBERED = 1000
HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Line(NamedTuple):
    """One line of a parsed diff."""

    kind: Literal["file", "note", "code"]
    text: str
    path: str = ""
    sign: str = " "
    number: int = 0
    """0 for the later pieces of a very long line."""
    old_number: int = 0
    """For an unchanged line, its number before the change."""


def parse(diff: str) -> list[Line]:
    lines: list[Line] = []
    path, in_hunk, old, new = "", False, 0, 0
    for text in without_crlf(diff).split("\n")[:-1]:
        if text.startswith("diff --git "):
            path, in_hunk = _path(text.removeprefix("diff --git ")), False
            if lines:
                lines.append(Line("note", ""))
            lines.append(Line("file", path))
        elif hunk := HUNK.match(text):
            if in_hunk:
                lines.append(Line("note", "⋯"))
            in_hunk, old, new = True, int(hunk[1]), int(hunk[2])
        elif in_hunk and (sign := text[:1]) in (" ", "+", "-"):
            if sign == "-":
                number = old
            else:
                number = new
            lines += pieces(Line("code", text[1:], path, sign, number, old if sign == " " else 0))
            old, new = old + (sign != "+"), new + (sign != "-")
        elif not text.startswith(("--- ", "+++ ")):
            lines.append(Line("note", text))
    return lines


def pieces(line: Line) -> list[Line]:
    """A very long line is drawn a piece at a time, as it comes into sight."""
    text = line.text
    if len(text) <= MAX_PIECE:
        return [line]
    starts = range(MAX_PIECE, len(text), MAX_PIECE)
    rest = [Line("code", text[start : start + MAX_PIECE], line.path, line.sign) for start in starts]
    return [line._replace(text=text[:MAX_PIECE]), *rest]


def paired(lines: Sequence[Line]) -> list[tuple[int | None, int | None]]:
    """Each line's index beside that of the line that took its place. An unchanged line is beside itself."""
    pairs: list[tuple[int | None, int | None]] = []
    removed: list[int] = []
    added: list[int] = []
    for index, line in enumerate(lines):
        if line.sign == " " or (line.sign == "-" and added):
            pairs += zip_longest(removed, added)
            removed, added = [], []
        if line.sign == "-":
            removed.append(index)
        elif line.sign == "+":
            added.append(index)
        else:
            pairs.append((index, index))
    return [*pairs, *zip_longest(removed, added)]


def _path(both: str) -> str:
    second = both[len(both) // 2 + 1 :]
    if second.startswith('"'):
        name: str = json.loads(second)  # as `checkpoints/diffs.py` quotes a name that cannot be printed
    else:
        name = second
    return name.removeprefix("b/")


@lru_cache(maxsize=1024)
def _language(name: str) -> str:
    from pygments.lexers import find_lexer_class_for_filename  # type: ignore[import-untyped,unused-ignore]

    lexer = find_lexer_class_for_filename(name)
    if lexer and lexer.aliases:
        return str(lexer.aliases[0])
    return ""


def highlight(lines: Sequence[Line], palette: Palette) -> list[Text]:
    """Each side of a hunk is read on its own, so a quote on a removed line does not colour the added ones."""
    texts: dict[int, Text] = {}
    for path, group in groupby(enumerate(lines), lambda pair: pair[1].path):
        run = dict(group)
        language = ""
        if path:
            language = _language(PurePosixPath(path).name)
        for other in "+-":
            side = {index: line.text for index, line in run.items() if line.sign != other}
            source = "".join(f"{text}\n" for text in side.values())
            texts.update(zip(side, code(source, language, palette).split(allow_blank=True), strict=False))
    return [texts[index] for index in range(len(lines))]


class DiffPainter:
    """Draws lines of code on demand, for the timeline and the review alike."""

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        self.lines = lines
        self.pairs = paired(lines)
        self._partners: dict[int, int] = {}
        for old, new in self.pairs:
            if old is not None and new is not None and old != new:
                self._partners[old], self._partners[new] = new, old
        self._digits = len(str(max((max(line.number, line.old_number) for line in lines), default=0)))
        self._palette: Palette | None = None
        self._stretches: dict[int, list[Text]] = {}
        self._drawn: dict[tuple[int, int, bool], list[Strip]] = {}

    def draw(self, index: int, width: int, console: Console, palette: Palette, *, as_old: bool = False) -> list[Strip]:
        """One line, wrapped. With `as_old`, an unchanged line has its number from before the change."""
        if palette is not self._palette or len(self._drawn) > MAX_REMEMBERED:
            self._palette, self._stretches, self._drawn = palette, {}, {}
        key = index, width, as_old
        if key not in self._drawn:
            line = self.lines[index]
            if as_old and line.sign == " ":
                line = line._replace(number=line.old_number)
            rows = strips(console, self._text(index, palette), width - self._digits - 2) or [Strip([])]
            self._drawn[key] = self._numbered(line, rows, width, palette)
        return self._drawn[key]

    def draw_folded(self, index: int, width: int, console: Console, palette: Palette) -> list[Strip]:
        """As `draw`, but of a long line only the stretch where it first differs from its partner."""
        rows = self.draw(index, width, console, palette)
        if len(rows) <= FOLDED_ROWS:
            return rows
        text, room = self._text(index, palette), max(width - self._digits - 2, 1)
        if index in self._partners:
            other = self._text(self._partners[index], palette)
            characters = enumerate(zip_longest(text.plain, other.plain))
            start = next((place for place, (own, others) in characters if own != others), 0) - room // 2
            if start > 0:
                text = Text.assemble(("…", palette.muted), text[start:])
        # Cut by cells, since wrapping at words could push the difference out of sight.
        text.truncate(FOLDED_ROWS * room, overflow="ellipsis")
        ends = list(accumulate(map(len, chop_cells(text.plain, room))))
        rows = [row for part in text.divide(ends[:-1]) for row in strips(console, part, room)]
        return self._numbered(self.lines[index], rows, width, palette)

    def draw_pair(
        self, old: int | None, new: int | None, width: int, console: Console, palette: Palette
    ) -> list[Strip]:
        """Two lines side by side."""
        half = (width - 1) // 2
        left, right = [], []
        if old is not None:
            left = self.draw(old, half, console, palette, as_old=True)
        if new is not None:
            right = self.draw(new, half, console, palette)
        divider = Strip([Segment("│", Style(color=palette.border))])
        blank = Strip([Segment(" " * half)])
        return [Strip.join([before, divider, after]) for before, after in zip_longest(left, right, fillvalue=blank)]

    def _text(self, index: int, palette: Palette) -> Text:
        stretch, place = divmod(index, STRETCH)
        if stretch not in self._stretches:
            self._stretches[stretch] = highlight(self.lines[index - place : index - place + STRETCH], palette)
        line, text = self.lines[index], self._stretches[stretch][place].copy()
        if index in self._partners:
            style = Style(bold=True, bgcolor=_tint(line.sign, palette, WORD_TINT))
            other = self.lines[self._partners[index]]
            for start, end in changed_words(printable(line.text), printable(other.text)):
                text.stylize(style, start, end)
        return text

    def _numbered(self, line: Line, rows: list[Strip], width: int, palette: Palette) -> list[Strip]:
        tint = Style(bgcolor=_tint(line.sign, palette, TINT))
        sign = Segment(line.sign, Style(color=_colour(line.sign, palette), bold=True))
        drawn: list[Strip] = []
        for row in rows:
            number = Segment(f"{'' if drawn else line.number or '':>{self._digits}} ", Style(color=palette.muted))
            drawn.append(Strip([number, sign, *row]).adjust_cell_length(width, tint).apply_style(tint))
        return drawn


def _colour(sign: str, palette: Palette) -> str | None:
    return {"+": palette.success, "-": palette.error}.get(sign)


def _tint(sign: str, palette: Palette, strength: float) -> str | None:
    colour = _colour(sign, palette)
    return colour and Color.parse(palette.background).blend(Color.parse(colour), strength).hex


class DiffView(Scroller):
    """Some lines of words, then a diff."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._words: Sequence[Text] = ()
        self._painter = DiffPainter()

    def show(self, words: Sequence[Text], lines: Sequence[Line] = ()) -> None:
        self._words, self._painter, self.top = words, DiffPainter(lines), (0, 0)
        self.redraw()

    def block_count(self) -> int:
        return len(self._words) + len(self._painter.lines)

    def block(self, index: int, width: int) -> list[Strip]:
        if index < len(self._words):
            return self._wrapped(self._words[index], width)
        index -= len(self._words)
        line, palette = self._painter.lines[index], palette_of(self)
        if line.kind == "code":
            return self._painter.draw(index, width, self.app.console, palette)
        if line.kind == "file":
            style = f"bold {palette.primary}"
        else:
            style = palette.muted
        return self._wrapped(prose(line.text.replace("\n", "\\n"), style), width)

    def _wrapped(self, text: Text, width: int) -> list[Strip]:
        return strips(self.app.console, text, width) or [Strip([])]
