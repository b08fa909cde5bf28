"""Hands Codex the repository's trusted MCP servers, and keeps it from loading any skill there itself."""

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import Setup


def repository_servers(setup: Setup, own_servers: Message) -> Message:
    """As Codex's settings spell them. It would merge two of one name, so the person's own is kept."""
    servers: Message = {}
    for name, link in setup.mcp_servers.items():
        if name in own_servers:
            continue
        if link.command:
            servers[name] = {"command": link.command[0], "args": list(link.command[1:])}
        else:
            servers[name] = {"url": link.url, "http_headers": dict(link.headers)}
    return servers


def without_repository_skills(listed_skills: Message, config: Message) -> list[Message]:
    """The setting `skills.config`. Codex loads them from the tree, even in a repository that it does not trust."""
    found = [skill for entry in listed_skills["data"] for skill in entry["skills"] if skill["scope"] == "repo"]
    own = (config.get("skills") or {}).get("config") or []
    return [*own, *({"path": skill["path"], "enabled": False} for skill in found)]
