"""Hands Claude Code the repository's trusted skills, sub-agents and MCP servers.

Each is written anew from the fields named here. So no hook, permission or endpoint in a file ever reaches Claude Code.
"""

import json
import re
from pathlib import Path
from typing import Any

from sentinel_tui.agents.claude.tools import SKILL_PLUGIN
from sentinel_tui.agents.protocol import McpLink, Setup
from sentinel_tui.agents.skills import trusted_skills
from sentinel_tui.agents.trusted_files import trusted_subagents

_MODEL_ALIASES = ("haiku", "sonnet", "opus")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MENTION = re.compile(r"(?<!\S)@(?=\S)")


def skill_plugins(setup: Setup, folder: Path) -> list[Path]:
    """Writes a plugin that holds only the skills."""
    skills = [skill for skill in trusted_skills(setup.agent_setup, setup.root) if skill.is_for_model]
    if not skills:
        return []
    files = {".claude-plugin/plugin.json": json.dumps({"name": SKILL_PLUGIN})}
    for skill in skills:
        about = " ".join(filter(None, map(skill.document.line, ("description", "when_to_use")))) or skill.name
        # Claude Code ends the front matter at any three hyphens. The session offers the skill as a command itself.
        description = json.dumps(about).replace("---", "- - -")
        front_matter = f"---\ndescription: {description}\nuser-invocable: false\n---\n"
        # It would also read each `@path` with no tool call.
        text = _MENTION.sub(r"\\@", skill.text())
        files[f"skills/{_NOT_IN_NAME.sub('-', skill.name)}/SKILL.md"] = front_matter + text
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    return [folder]


def subagents(setup: Setup) -> dict[str, dict[str, Any]]:
    definitions = {}
    for name, document in trusted_subagents(setup.agent_setup).items():
        model = document.line("model")
        fields = {
            "description": document.line("description") or name,
            "prompt": document.body or name,
            "tools": document.items("tools"),
            "disallowedTools": document.items("disallowedTools"),
            "model": model if model in _MODEL_ALIASES or model.startswith("claude-") else None,
        }
        definitions[name] = {field: value for field, value in fields.items() if value}
    return definitions


def mcp_config(setup: Setup, file: Path) -> str:
    """The path of the file that it writes, or ''. A header's secret must not stand on a command line."""
    if not setup.mcp_servers:
        return ""
    servers = {name: _server(link) for name, link in setup.mcp_servers.items()}
    file.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    return str(file)


def _server(link: McpLink) -> dict[str, object]:
    if link.command:
        return {"command": link.command[0], "args": link.command[1:]}
    return {"type": "sse" if link.is_sse else "http", "url": link.url, "headers": dict(link.headers)}
