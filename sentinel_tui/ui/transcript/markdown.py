"""Replies as Markdown. Imported on first use, since it is slow to load."""

from collections import deque
from functools import lru_cache
from typing import ClassVar, NamedTuple

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from rich.theme import Theme
from textual.strip import Strip

from sentinel_tui.printable import printable
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import code
from sentinel_tui.ui.widgets.scroller import strips

# The rules left out could hide text, make a link, or decode an entity into a control character.
UNSAFE = ["html_block", "html_inline", "reference", "link", "image", "autolink", "entity"]
PARSER = MarkdownIt().enable(["table", "strikethrough"]).disable(UNSAFE)
SPLITTER = MarkdownIt().enable("table").disable([*UNSAFE, "inline"])


class _Heading(Heading):
    """A heading in the transcript's style."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    """A code block in the palette's colours."""

    palette: Palette

    @classmethod
    def create(cls, markdown: Markdown, token: object) -> "_Code":
        assert isinstance(markdown, _Markdown)
        block = cls(getattr(token, "info", "").partition(" ")[0], "")
        block.palette = markdown.palette
        return block

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text = code(self.text.plain.rstrip("\n"), self.lexer_name, self.palette)
        yield Padding(text, (0, 1), style=f"on {self.palette.surface}")


class _Markdown(Markdown):
    """Rich's Markdown, with the heading and code block above."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, source: str, palette: Palette) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = PARSER.parse(source)
        self.palette = palette


class _FinishedPart(NamedTuple):
    """The start of a reply, which no more text can change."""

    source: str
    length: int
    """How much of it `rows` shows. The rest is the next block, which proves that the split falls there."""
    look: tuple[int, Palette, str]
    rows: list[Strip]


_recent: deque[_FinishedPart] = deque(maxlen=8)


def markdown_rows(source: str, width: int, palette: Palette, margin: str = "") -> list[Strip]:
    """A streaming reply is parsed again only from its last two blocks, since the last may yet join the other."""
    look = width, palette, margin
    known = (each for each in _recent if each.look == look and source.startswith(each.source))
    start = max(known, key=lambda each: each.length, default=_FinishedPart("", 0, look, []))
    rest = source[start.length :]
    shown = printable(rest)
    lines, rows = shown.split("\n"), list(start.rows)
    blocks = [token.map for token in SPLITTER.parse(shown) if token.level == 0 and token.map]
    for number, (first, end) in enumerate(blocks):
        if number and number == len(blocks) - 2:
            raw = rest.split("\n")
            before, proof = ("".join(f"{each}\n" for each in raw[:upto]) for upto in (first, blocks[-1][0]))
            _recent.append(_FinishedPart(source[: start.length] + proof, start.length + len(before), look, list(rows)))
        if rows:
            rows.append(Strip([Segment(margin, Style())]))
        rows += _block_rows("\n".join(lines[first:end]), *look)
    return rows


@lru_cache(maxsize=4096)
def _block_rows(source: str, width: int, palette: Palette, margin: str) -> list[Strip]:
    rows = strips(_console(palette), _Markdown(source, palette), width)
    while rows and not rows[0].text:
        del rows[0]
    return [Strip([Segment(margin, Style()), *row]) for row in rows]


@lru_cache(maxsize=4)
def _console(palette: Palette) -> Console:
    styles = {
        **{f"h{level}": f"bold {palette.primary}" for level in range(1, 7)},
        **dict.fromkeys(["item.bullet", "item.number", "hr", "table.border"], palette.muted),
        **dict.fromkeys(["code_block", "list"], "none"),
        "code": palette.primary,
        "block_quote": palette.accent,
        "table.header": "bold",
    }
    return Console(theme=Theme({f"markdown.{name}": style for name, style in styles.items()}), emoji=False)
