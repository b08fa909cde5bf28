"""Reads `permission` from OpenCode's settings."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agent_setup.documents import parse
from sentinel_tui.agent_setup.rules.foreign import Decision, Foreign, command_rule

_OWN_CHECKS = ("external_directory", "doom_loop")
"""Not tools. Sentinel has its own checks for both."""


class _Settings(Struct):
    permission: Decision | dict[str, Decision | dict[str, Decision]] = {}


def rules_in(text: str, path: Path, _base: str) -> Iterator[Foreign]:
    permission = parse(text, path, _Settings).permission
    by_tool = {"*": permission} if isinstance(permission, str) else permission
    rows: list[tuple[str, str, Decision]] = []
    for tool, given in by_tool.items():
        patterns = {"*": given} if isinstance(given, str) else given
        rows += [(tool, pattern, decision) for pattern, decision in patterns.items() if tool not in _OWN_CHECKS]
    for number, (tool, pattern, decision) in enumerate(rows, 1):
        # The last rule that matches wins. Sentinel's deny rules have no exceptions, so one that has some asks.
        is_softened = decision == "deny" and any(
            later != "deny" and fnmatchcase(later_tool, tool) and fnmatchcase(later_pattern, pattern)
            for later_tool, later_pattern, later in rows[number:]
        )
        yield from _rules(tool, pattern, "ask" if is_softened else decision)


def _rules(tool: str, pattern: str, decision: Decision) -> Iterator[Foreign]:
    written = f"{tool}: {pattern}"
    path = "/" if pattern == "*" else pattern.replace("$HOME/", "~/", 1)
    if tool in ("bash", "*"):
        yield command_rule(written, decision, pattern)
    if tool == "read":
        yield Foreign(written, decision, "read", path)
    if tool in ("edit", "*"):
        yield Foreign(written, decision, "write", path)
    if tool not in ("bash", "read", "edit", "*"):
        yield Foreign(written, decision, "tool", tool if pattern == "*" else f"{tool} {pattern}")
