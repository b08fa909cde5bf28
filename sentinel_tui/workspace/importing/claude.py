"""Reads `permissions` from Claude Code's settings files."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, ValidationError, convert, field

from sentinel_tui.errors import SessionError
from sentinel_tui.workspace.importing.foreign import Decision, Foreign, Source, text_of
from sentinel_tui.workspace.workspace import Workspace

_READERS = ("Read", "Glob", "Grep")
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")


class _Permissions(Struct):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class _Settings(Struct):
    permissions: _Permissions = field(default_factory=_Permissions)


def sources(workspace: Workspace) -> Iterator[Source]:
    own = Path(workspace.environment.get("CLAUDE_CONFIG_DIR") or workspace.home / ".claude").absolute()
    files = {workspace.root / ".claude" / name: False for name in ("settings.json", "settings.local.json")}
    for path, is_user_wide in {**files, own / "settings.json": True}.items():
        if os.path.isfile(path):
            found, base = _permissions(path), ""
            if is_user_wide:
                base = f"{own}/"
            lists: dict[Decision, tuple[str, ...]] = {"deny": found.deny, "ask": found.ask, "allow": found.allow}
            rules = [_rule(written, decision, base) for decision, each in lists.items() for written in each]
            yield Source(path, is_user_wide, rules)


def _permissions(path: Path) -> _Permissions:
    try:
        return convert(json.loads(text_of(path).rstrip() or "{}"), _Settings).permissions
    except json.JSONDecodeError as error:
        raise SessionError(f"{path}, line {error.lineno}: {error.msg}. Nothing was imported.") from error
    except (ValidationError, ValueError, RecursionError) as error:
        raise SessionError(f"{path}: {error}. Nothing was imported.") from error


def _rule(written: str, decision: Decision, base: str) -> Foreign:
    found = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", written.strip(), re.DOTALL)
    if not found or "\0" in written:
        return Foreign(written, decision, "unreadable", "")
    tool, inner = found[1], re.sub(r"\\([()\\])", r"\1", found[2] or "").strip() or "*"
    if tool == "Bash":
        start = re.sub(r"[: ]\*$", "", inner)
        if start == inner:
            return Foreign(written, decision, "command", start)
        return Foreign(written, decision, "prefix", start)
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
