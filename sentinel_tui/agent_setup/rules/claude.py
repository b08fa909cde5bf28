"""Reads `permissions` from Claude Code's settings files."""

import re
from pathlib import Path

from msgspec import Struct, field

from sentinel_tui.agent_setup.documents import parse
from sentinel_tui.agent_setup.rules.foreign import Decision, Foreign, command_rule

_READERS = ("Read", "Glob", "Grep")
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")


class _Permissions(Struct):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class _Settings(Struct):
    permissions: _Permissions = field(default_factory=_Permissions)


def rules_in(text: str, path: Path, base: str) -> list[Foreign]:
    found = parse(text, path, _Settings).permissions
    lists: dict[Decision, tuple[str, ...]] = {"deny": found.deny, "ask": found.ask, "allow": found.allow}
    return [_rule(written, decision, base) for decision, each in lists.items() for written in each]


def _rule(written: str, decision: Decision, base: str) -> Foreign:
    found = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", written.strip(), re.DOTALL)
    if not found or "\0" in written:
        return Foreign(written, decision, "unreadable", "")
    tool, inner = found[1], re.sub(r"\\([()\\])", r"\1", found[2] or "").strip() or "*"
    if tool == "Bash":
        return command_rule(written, decision, inner)
    if tool in _READERS:
        return Foreign(written, decision, "read", _path(inner, base))
    if tool in _WRITERS:
        return Foreign(written, decision, "write", _path(inner, base))
    if tool.startswith("mcp__") and tool.count("__") == 1:
        tool += "__*"
    if tool in ("WebFetch", "Skill") or inner != "*":
        tool += f" {inner.removeprefix('domain:')}"
    return Foreign(written, decision, "tool", tool)


def _path(pattern: str, base: str) -> str:
    """`//` starts at the disk's root and `/` at the settings' own folder. A bare name matches at any depth."""
    if pattern == "*":
        return "/"
    if pattern.startswith("/"):
        if pattern.startswith("//"):
            return pattern[1:]
        return base + pattern[1:] or "."
    if "/" in pattern.rstrip("/") or pattern == "~/":
        return pattern
    return f"**/{pattern}"
