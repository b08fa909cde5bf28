"""What an adapter may load of the repository's set-up."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Kind = Literal["skill", "command", "sub-agent", "hook", "hook script", "MCP server", "allow rule", "plugin", "setting"]


class Item(Struct, frozen=True):
    """One part of the set-up that can run code or loosen the rules."""

    kind: Kind
    name: str
    path: str
    """The file that defines it, relative to the top of the tree."""
    detail: str = ""
    """What it runs or says, on one line."""


class AgentSetup(Struct, frozen=True):
    """The trusted part of one agent's set-up. It is empty where there is none, or it is not trusted."""

    snapshot: Path | None = None
    """A read-only copy, laid out as the tree is: `.claude/skills/x/SKILL.md`, `.mcp.json`. It has no links.

    Load from here and never from the tree, which may have changed since.
    """
    items: tuple[Item, ...] = ()

    def path(self, relative: str) -> Path | None:
        """The trusted copy of a file or folder of the tree, if there is one."""
        if self.snapshot and (self.snapshot / relative).exists():
            return self.snapshot / relative
        return None

    def of_kind(self, kind: Kind) -> list[Item]:
        return [item for item in self.items if item.kind == kind]
