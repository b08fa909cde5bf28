"""A widget that is a function of its size and the theme."""

from collections.abc import Callable

from rich.text import Text
from textual.widget import Widget

from sentinel_tui.ui.palette import Palette, palette_of


class TextCanvas(Widget):
    """Shows the text that a function draws for the widget's size and palette."""

    ALLOW_SELECT = False

    def __init__(self, id: str, draw: Callable[[Palette, int, int], Text], classes: str = "") -> None:
        """`draw` takes the palette, the width and the height."""
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._shown = Text()

    def render(self) -> Text:
        self._shown = self._draw(palette_of(self), *self.size)
        return self._shown

    def update(self) -> None:
        """Writes to the terminal only if something differs."""
        if (text := self._draw(palette_of(self), *self.size)) != self._shown:
            self.refresh(layout=text.plain.count("\n") != self._shown.plain.count("\n"))
