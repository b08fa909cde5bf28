"""NO_COLOR: the terminal's own two colours, where Textual by itself would draw in greys."""

from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.filter import LineFilter

from sentinel_tui.ui.palette import palette_of

REVERSED = Style(reverse=True)


class WithoutColour(LineFilter):
    """A cursor or a chosen row has only its background to show it, so that turns into reverse video."""

    def __init__(self, app: App[None]) -> None:
        super().__init__()
        self._app = app

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        palette = palette_of(self._app)
        ground = Color.parse(palette.background)
        quiet = max(_distance(Color.parse(each), ground) for each in (palette.surface, palette.panel))

        def plain(style: Style) -> Style:
            behind = style.bgcolor
            stands_out = behind and not behind.is_default and _distance(Color.from_rich_color(behind), ground) > quiet
            return style.without_color + (REVERSED if stands_out else None)

        return [Segment(text, style and plain(style), control) for text, style, control in segments]


def _distance(one: Color, other: Color) -> int:
    return sum(abs(a - b) for a, b in zip(one.rgb, other.rgb, strict=True))
