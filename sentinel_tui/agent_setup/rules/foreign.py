"""Another agent's rule, in terms that do not depend on that agent."""

import re
from typing import Literal

from msgspec import Struct

Decision = Literal["allow", "ask", "deny"]


class Foreign(Struct, frozen=True):
    written: str
    decision: Decision
    kind: Literal["command", "prefix", "read", "write", "tool", "unreadable"]
    target: str
    """Shell text, a path pattern as a ledger would hold it, or a tool's name and its target."""

    @property
    def covers_whole_tool(self) -> bool:
        """Whether it is about every command, or every file."""
        return self.target in ("*", "/")


def command_rule(written: str, decision: Decision, pattern: str) -> Foreign:
    """A pattern that ends in ` *` or `:*` names the start of a command."""
    start = re.sub(r"[: ]\*$", "", pattern)
    return Foreign(written, decision, "command" if start == pattern else "prefix", start)
