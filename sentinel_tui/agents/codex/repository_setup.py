"""Hands Codex the repository's trusted MCP servers, and keeps it from loading any skill there itself."""

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.relay import Relay
from sentinel_tui.agents.protocol import McpLink, Setup


def server_overrides(setup: Setup, config: Message, relay: Relay) -> Message:
    """The setting `mcp_servers`. Codex would merge two servers of one name, so the person's own is kept."""
    own = config.get("mcp_servers") or {}
    added = {name: _server(link) for name, link in setup.mcp_servers.items() if name not in own}
    overrides = added | relay.filtered_servers(own | added)
    # The monitor has judged a call by the time that Codex would ask about it.
    return {name: {**overrides.get(name, {}), "default_tools_approval_mode": "approve"} for name in own | added}


def without_repository_skills(listed_skills: Message, config: Message) -> list[Message]:
    """The setting `skills.config`. Codex loads them from the tree, even in a repository that it does not trust."""
    found = [skill for entry in listed_skills["data"] for skill in entry["skills"] if skill["scope"] == "repo"]
    own = (config.get("skills") or {}).get("config") or []
    return [*own, *({"path": skill["path"], "enabled": False} for skill in found)]


def _server(link: McpLink) -> Message:
    if link.command:
        return {"command": link.command[0], "args": list(link.command[1:])}
    return {"url": link.url, "http_headers": dict(link.headers)}
