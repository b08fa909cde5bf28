"""The themes, read from their TOML files."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from textual.dom import DOMNode
from textual.theme import Theme

from sentinel_tui.workspace.config import read_settings

Colour = Annotated[str, Meta(pattern=r"^#[0-9a-fA-F]{6}\Z")]


class Palette(Struct, frozen=True, forbid_unknown_fields=True):
    """A theme's colours, by what each is used for."""

    dark: bool
    background: Colour
    surface: Colour
    panel: Colour
    border: Colour
    foreground: Colour
    muted: Colour
    primary: Colour
    accent: Colour
    success: Colour
    warning: Colour
    error: Colour
    mark: Colour
    """Behind the part of a command that needs an answer."""

    def theme(self, name: str) -> Theme:
        return PaletteTheme(
            palette=self,
            name=name,
            dark=self.dark,
            background=self.background,
            surface=self.surface,
            panel=self.panel,
            foreground=self.foreground,
            primary=self.primary,
            accent=self.accent,
            success=self.success,
            warning=self.warning,
            error=self.error,
            variables={"text-muted": self.muted, "border-blurred": self.border, "scrollbar": self.border},
        )


@dataclass
class PaletteTheme(Theme):
    """A Textual theme that keeps the palette it was made from."""

    palette: Palette = field(kw_only=True)


@cache
def palettes() -> dict[str, Palette]:
    """The built-in ones, with the default and its light twin first."""
    found = read_palettes(Path(__file__).parent.with_name("themes"))
    return {"dark": found["dark"], "light": found["light"]} | found


def read_palettes(folder: Path) -> dict[str, Palette]:
    """Raises SessionError, naming the file and the line. Hidden files are an editor's or the system's."""
    files = sorted(folder.glob("[!.]*.[tT][oO][mM][lL]"))
    return {file.stem: read_settings(file, Palette) for file in files}


def palette_of(node: DOMNode) -> Palette:
    theme = node.app.current_theme
    if isinstance(theme, PaletteTheme):
        return theme.palette
    return palettes()["dark"]
