"""Reads Gemini CLI's policy files, and the lists of tools in its settings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from sentinel_tui.agent_setup.documents import parse
from sentinel_tui.agent_setup.rules.foreign import Decision, Foreign

_SHELL = ("run_shell_command", "ShellTool")
_READERS = ("read_file", "ReadFileTool")
_WRITERS = ("write_file", "replace", "WriteFileTool", "EditTool")
_DECISIONS: dict[str, Decision] = {"allow": "allow", "ask_user": "ask", "deny": "deny"}


class _Tools(Struct, rename="camel"):
    allowed: tuple[str, ...] = ()
    confirmation_required: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class _Settings(Struct):
    tools: _Tools = field(default_factory=_Tools)


class _Policy(Struct, rename="camel"):
    decision: Literal["allow", "ask_user", "deny"]
    tool_name: str | list[str] = "run_shell_command"
    command_prefix: str | list[str] = ""
    command_regex: str = ""
    args_pattern: str = ""
    mcp_name: str = ""
    subagent: str = ""
    priority: float = 0
    modes: tuple[str, ...] = ("default",)


class _Policies(Struct):
    rule: tuple[_Policy, ...] = ()


def rules_in_settings(text: str, path: Path, _base: str) -> Iterator[Foreign]:
    tools = parse(text, path, _Settings).tools
    lists: dict[Decision, tuple[str, ...]] = {
        "deny": tools.exclude,
        "ask": tools.confirmation_required,
        "allow": tools.allowed,
    }
    for decision, entries in lists.items():
        for written in entries:
            if found := re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", written.strip()):
                yield _rule(decision, found[1], found[2] or "")
            else:
                yield Foreign(written, decision, "unreadable", "")


def rules_in_policies(text: str, path: Path, _base: str) -> Iterator[Foreign]:
    policies = parse(text, path, _Policies).rule
    for number, policy in enumerate(policies, 1):
        decision = _DECISIONS[policy.decision]
        if "default" not in policy.modes:
            continue
        if policy.command_regex or policy.args_pattern or policy.mcp_name or policy.subagent:
            yield Foreign(f"rule {number}", decision, "unreadable", "")
            continue
        for tool in _listed(policy.tool_name):
            for prefix in _listed(policy.command_prefix):
                # Sentinel's deny rules have no exceptions, so one that has some becomes a question.
                is_softened = decision == "deny" and any(_excepts(each, policy, tool, prefix) for each in policies)
                yield _rule("ask" if is_softened else decision, tool, prefix)


def _excepts(other: _Policy, denial: _Policy, tool: str, prefix: str) -> bool:
    if other.decision == "deny" or other.priority <= denial.priority or tool not in ("*", *_listed(other.tool_name)):
        return False
    return any(each.startswith(prefix) for each in _listed(other.command_prefix))


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _rule(decision: Decision, tool: str, prefix: str) -> Foreign:
    written = f"{tool}({prefix})" if prefix else tool
    if tool in _SHELL or tool == "*":
        return Foreign(written, decision, "prefix", prefix.strip() or "*")
    if tool in _READERS:
        return Foreign(written, decision, "read", "/")
    if tool in _WRITERS:
        return Foreign(written, decision, "write", "/")
    return Foreign(written, decision, "tool", tool)
