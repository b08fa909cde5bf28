"""How much Sentinel asks."""

from typing import Literal, get_args

AskLevel = Literal["irreversible", "new"]
"""'irreversible' asks only about what undo cannot take back. 'new' also asks about each new shape."""
LEVELS: tuple[AskLevel, ...] = get_args(AskLevel)
ASKS_ABOUT: dict[AskLevel, str] = {
    "irreversible": "only what undo cannot take back",
    "new": "each new kind of command too",
}
CANNOT_HOLD = "The level `irreversible` needs a sandbox whose walls all hold, so Sentinel asks about new commands too."


def level_in_force(wanted: AskLevel | None, *, can_hold: bool) -> AskLevel:
    """`can_hold` says that the sandbox seals commands, and keeps from them what undo does not cover."""
    if not can_hold:
        return "new"
    return wanted or "irreversible"
