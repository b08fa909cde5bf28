"""How a top line says whether commands are contained."""

from rich.text import Text

from sentinel_tui.journal.events import Started
from sentinel_tui.sandbox.walls import WALL_NAMES
from sentinel_tui.ui.palette import Palette


def sandbox_text(started: Started, palette: Palette) -> Text:
    if started.no_sandbox:
        return Text("no sandbox", palette.warning)
    if started.failed_walls:
        total = len(WALL_NAMES)
        return Text(f"{total - len(started.failed_walls)} of {total} walls", palette.warning)
    return Text("contained", palette.success)
