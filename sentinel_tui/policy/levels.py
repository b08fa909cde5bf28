"""How much Sentinel asks."""

from typing import Literal, get_args

AskLevel = Literal["irreversible", "new"]
"""'irreversible' asks only about what undo cannot take back. 'new' also asks about each new shape."""
LEVELS: tuple[AskLevel, ...] = get_args(AskLevel)
ASKS_ABOUT: dict[AskLevel, str] = {
    "irreversible": "only what undo cannot take back",
    "new": "each new kind of command too",
}
CANNOT_HOLD = "The level `irreversible` needs a sandbox that traces writes, so Sentinel asks about new commands too."


def level_in_force(wanted: AskLevel | None, *, is_tracing: bool) -> AskLevel:
    """Undo covers all that a command can change only in a sandbox that traces its writes."""
    if not is_tracing:
        return "new"
    return wanted or "irreversible"
