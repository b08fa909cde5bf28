"""How much Sentinel asks."""

from typing import Literal

AskLevel = Literal["irreversible", "new"]
"""'irreversible' asks only about what undo cannot take back. 'new' also asks about each new shape."""
