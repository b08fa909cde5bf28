"""One rule of a ledger."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

RuleKind = Literal["shape", "exact", "command", "read", "write", "secret"]
Action = Literal["allow", "deny"]

_PHRASES: dict[RuleKind, str] = {
    "shape": "{}",
    "exact": "exactly this text: {}",
    "command": "any command that starts: {}",
    "read": "reading {}",
    "write": "writing {}",
    "secret": "reading the secret {}",
}


class Rule(Struct, frozen=True):
    kind: RuleKind
    target: str
    action: Action = "allow"
    script: str = ""
    """The hash of the script's definition when it was approved."""
    added: datetime | None = None
    source: str = ""
    """The command that it was added for."""

    @property
    def key(self) -> tuple[Action, RuleKind, str]:
        return self.action, self.kind, self.target

    def describe(self) -> str:
        return _PHRASES[self.kind].format(self.target)
