"""Hands OpenCode the repository's trusted sub-agents and MCP servers, written anew from the fields named here."""

import re

from sentinel_tui.agents.markdown_files import Document
from sentinel_tui.agents.protocol import Setup
from sentinel_tui.agents.trusted_files import trusted_subagents

_OWN_AGENTS = ("build", "plan", "title", "summary", "compaction")
_SUBSTITUTION = re.compile(r"\{(?=(?:file|env):)")
"""OpenCode would put a file or a variable in its place."""


def repository_subagents(setup: Setup) -> dict[str, object]:
    return {
        _plain(name): {
            "mode": "subagent",
            "description": _plain(document.line("description") or name),
            "prompt": _plain(document.body),
            "permission": dict.fromkeys(map(_plain, _denied_tools(document)), "deny"),
        }
        for name, document in trusted_subagents(setup.agent_setup).items()
        if name not in _OWN_AGENTS
    }


def repository_servers(setup: Setup) -> dict[str, object]:
    servers: dict[str, object] = {}
    for name, link in setup.mcp_servers.items():
        if link.command:
            servers[_plain(name)] = {"type": "local", "command": link.command}
        else:
            servers[_plain(name)] = {"type": "remote", "url": link.url, "headers": dict(link.headers)}
    return servers


def _denied_tools(document: Document) -> list[str]:
    denied = []
    for field in ("tools", "permission"):
        table = document.fields.get(field)
        if isinstance(table, dict):
            denied += [tool for tool, value in table.items() if value in (False, "false", "deny")]
    # One permission covers all of OpenCode's tools that change a file.
    return ["edit" if tool in ("write", "patch") else tool for tool in denied]


def _plain(text: str) -> str:
    return _SUBSTITUTION.sub("{ ", text)
