"""Replies as Markdown. Imported on first use, since it is slow to load."""

from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.padding import Padding
from rich.theme import Theme
from textual.strip import Strip

from sentinel_tui.session.printable import printable
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.scroller import strips
from sentinel_tui.ui.text import code

# The rules left out could hide text, make a link, or decode an entity into a control character.
UNSAFE = ["html_block", "html_inline", "reference", "link", "image", "autolink", "entity"]
PARSER = MarkdownIt().enable(["table", "strikethrough"]).disable(UNSAFE)
SPLITTER = MarkdownIt().enable("table").disable([*UNSAFE, "inline"])


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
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


def markdown_rows(source: str, width: int, palette: Palette) -> list[Strip]:
    """Each top-level block is cached, so a streaming reply lays out only its last one again."""
    source = printable(source)
    lines = source.split("\n")
    rows: list[Strip] = []
    for token in SPLITTER.parse(source):
        if token.level == 0 and token.map:
            start, end = token.map
            rows += [Strip([])] * bool(rows) + _block_rows("\n".join(lines[start:end]), width, palette)
    return rows


@lru_cache(maxsize=4096)
def _block_rows(source: str, width: int, palette: Palette) -> list[Strip]:
    rows = strips(_console(palette), _Markdown(source, palette), width)
    while rows and not rows[0].text:
        del rows[0]
    return rows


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
