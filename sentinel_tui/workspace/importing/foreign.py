"""Another agent's rule, in terms that do not depend on that agent."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.user_files import read_text

MAX_FILE = 5_000_000
Decision = Literal["allow", "ask", "deny"]


class Foreign(Struct, frozen=True):
    written: str
    decision: Decision
    kind: Literal["command", "prefix", "read", "write", "tool", "unreadable"]
    target: str
    """Shell text, a path pattern as a ledger would hold it, or a tool's name and its target."""


class Source(Struct, frozen=True):
    path: Path
    is_user_wide: bool
    rules: list[Foreign]


def text_of(path: Path) -> str:
    return read_text(path, lambda why: SessionError(f"{why} Nothing was imported."), MAX_FILE)
