"""Puts the user's themes and keys into effect. Each raises SessionError, naming the file and the line."""

from textual.app import App
from textual.filter import Monochrome

from sentinel_tui.errors import SessionError
from sentinel_tui.ui.palette import Palette, PaletteTheme, palettes, read_palettes
from sentinel_tui.workspace.config import Config, config_fault
from sentinel_tui.workspace.workspace import Workspace


def checked_themes(workspace: Workspace, config: Config) -> tuple[dict[str, Palette], str]:
    """All that there are, and the name of the chosen one."""
    known = palettes() | read_palettes(workspace.config / "themes")
    choices = f"Choose one of: {', '.join(known)}"
    if config.theme not in known:
        raise config_fault(workspace, ["theme"], f"there is no theme {config.theme!r}. {choices}")
    theme = workspace.environment.get("SENTINEL_THEME") or config.theme
    if theme not in known:
        raise SessionError(f"SENTINEL_THEME is {theme!r}. {choices}.")
    return known, theme


def apply_themes(app: App[None], workspace: Workspace, config: Config) -> None:
    known, theme = checked_themes(workspace, config)
    for name, palette in known.items():
        app.register_theme(palette.theme(name))
    app.theme = theme
    if app.no_color:
        from sentinel_tui.ui.settings.no_colour import WithoutColour

        app._filters[:] = [WithoutColour(app) if isinstance(each, Monochrome) else each for each in app._filters]


def apply_keys(app: App[None], workspace: Workspace, config: Config) -> None:
    if config.keys:
        from sentinel_tui.ui.settings.keymap import checked_keymap

        app.set_keymap(checked_keymap(workspace, config.keys))


def switch_theme(app: App[None], name: str) -> None:
    """With no name, to the next one."""
    names = [each for each, theme in app.available_themes.items() if isinstance(theme, PaletteTheme)]
    if name and name not in names:
        raise SessionError(f"There is no theme {name!r}. Choose one of: {', '.join(names)}.")
    app.theme = name or names[(names.index(app.theme) + 1) % len(names)]
