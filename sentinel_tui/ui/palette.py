"""The themes, read from their TOML files."""

from functools import cache
from importlib.resources import files

from msgspec import Struct, toml
from textual.dom import DOMNode
from textual.theme import Theme


class Palette(Struct, frozen=True, forbid_unknown_fields=True):
    dark: bool
    background: str
    surface: str
    panel: str
    border: str
    foreground: str
    muted: str
    primary: str
    accent: str
    success: str
    warning: str
    error: str
    mark: str
    """Behind the part of a command that needs an answer."""

    def theme(self, name: str) -> Theme:
        return Theme(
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


@cache
def palettes() -> dict[str, Palette]:
    found = sorted((files("sentinel_tui") / "themes").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".toml"): toml.decode(file.read_bytes(), type=Palette)
        for file in found
        if file.name.endswith(".toml")
    }


def palette_of(node: DOMNode) -> Palette:
    return palettes()[node.app.theme]
