"""A unified diff with line numbers and syntax colours. Only the stretch in sight is highlighted."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.strip import Strip

from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import code, prose
from sentinel_tui.ui.widgets.scroller import Scroller, strips

STRETCH = 200
"""Lines highlighted together. A string or comment that began before a stretch or a hunk is not seen as one."""
MAX_PIECE = 2000
TINT = 0.14
HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Line(NamedTuple):
    """One line of a parsed diff."""

    kind: Literal["file", "note", "code"]
    text: str
    path: str = ""
    sign: str = " "
    number: int = 0
    """0 for the later pieces of a very long line."""


def parse(diff: str) -> list[Line]:
    lines: list[Line] = []
    path, in_hunk, old, new = "", False, 0, 0
    for text in diff.split("\n")[:-1]:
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
            lines.append(Line("code", text[1:MAX_PIECE], path, sign, number))
            for start in range(MAX_PIECE, len(text), MAX_PIECE):
                lines.append(Line("code", text[start : start + MAX_PIECE], path, sign))
            old, new = old + (sign != "+"), new + (sign != "-")
        elif not text.startswith(("--- ", "+++ ")):
            lines.append(Line("note", text))
    return lines


def _path(both: str) -> str:
    second = both[len(both) // 2 + 1 :]
    if second.startswith('"'):
        name = json.loads(second)
    else:
        name = second
    return str(name).removeprefix("b/")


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


class DiffView(Scroller):
    """Some lines of words, then a diff."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._words: Sequence[Text] = ()
        self._lines: Sequence[Line] = ()
        self._stretches: dict[int, list[Text]] = {}
        self._digits = 1

    def show(self, words: Sequence[Text], lines: Sequence[Line] = ()) -> None:
        self._words, self._lines, self._stretches, self.top = words, lines, {}, (0, 0)
        self._digits = len(str(max((line.number for line in lines), default=0)))
        self.redraw()

    def block_count(self) -> int:
        return len(self._words) + len(self._lines)

    def block(self, index: int, width: int) -> list[Strip]:
        if index < len(self._words):
            return self._wrapped(self._words[index], width)
        index -= len(self._words)
        line, palette = self._lines[index], palette_of(self)
        if line.kind != "code":
            if line.kind == "file":
                style = f"bold {palette.primary}"
            else:
                style = palette.muted
            return self._wrapped(prose(line.text.replace("\n", "\\n"), style), width)
        stretch, place = divmod(index, STRETCH)
        if stretch not in self._stretches:
            self._stretches[stretch] = highlight(self._lines[index - place : index - place + STRETCH], palette)
        return self._code(line, self._stretches[stretch][place], width, palette)

    def _wrapped(self, text: Text, width: int) -> list[Strip]:
        return strips(self.app.console, text, width) or [Strip([])]

    def _code(self, line: Line, text: Text, width: int, palette: Palette) -> list[Strip]:
        colour = {"+": palette.success, "-": palette.error}.get(line.sign)
        tint = Style(bgcolor=colour and Color.parse(palette.background).blend(Color.parse(colour), TINT).hex)
        sign = Segment(line.sign, Style(color=colour, bold=True))
        rows: list[Strip] = []
        for row in self._wrapped(text, width - self._digits - 2):
            number = Segment(f"{'' if rows else line.number or '':>{self._digits}} ", Style(color=palette.muted))
            rows.append(Strip([number, sign, *row]).adjust_cell_length(width, tint).apply_style(tint))
        return rows
