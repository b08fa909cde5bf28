"""Another agent's rule, in terms that do not depend on that agent."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from sentinel_tui.session.errors import SessionError

LARGEST_FILE = 5_000_000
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
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise SessionError(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB. Nothing was imported.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SessionError(f"Cannot read {path}: {why}. Nothing was imported.") from error
