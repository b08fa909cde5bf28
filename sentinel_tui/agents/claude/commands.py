"""The slash commands that a prompt may run."""

from collections.abc import Iterable, Mapping
from typing import Any

from sentinel_tui.agents.controls import Offer

_SAFE_BUILT_INS = ("compact", "context", "init", "simplify")
"""These only report, or prompt the model. Others change settings, or run commands without a tool call."""


def compact_command(instructions: str) -> str:
    """Without `@` before a path, which Claude Code could read with no tool call."""
    return f"/compact {instructions.replace('@', ' at ')}".strip()


def runnable_commands(listed: Iterable[Mapping[str, Any]]) -> dict[str, Offer]:
    """Of those that Claude Code lists, by name."""
    return {
        command["name"]: Offer(command["name"], command.get("menuDescription") or command["description"])
        for command in listed
        if not command.get("builtin") or command["name"] in _SAFE_BUILT_INS
    }
