"""Where each agent looks in a repository for set-up that can run code or loosen its rules."""

from sentinel_tui.agent_setup.trusted import Kind

_SHARED_SKILLS: dict[str, Kind] = {".agents/skills": "skill"}
_CLAUDE_SKILLS: dict[str, Kind] = {".claude/skills": "skill"}
_OPENCODE_FOLDERS: dict[str, Kind] = {
    "skill": "skill",
    "command": "command",
    "agent": "sub-agent",
    "plugin": "plugin",
    "tool": "plugin",
}

PLACES: dict[str, dict[str, Kind]] = {
    "builtin": _SHARED_SKILLS | _CLAUDE_SKILLS,
    "claude": {
        **_CLAUDE_SKILLS,
        ".claude/commands": "command",
        ".claude/agents": "sub-agent",
        ".claude/hooks": "hook script",
        ".claude/settings.json": "setting",
        ".claude/settings.local.json": "setting",
        ".mcp.json": "setting",
    },
    "codex": {
        **_SHARED_SKILLS,
        ".codex/skills": "skill",
        ".codex/agents": "sub-agent",
        ".codex/hooks": "hook script",
        ".codex/hooks.json": "setting",
        ".codex/config.toml": "setting",
        ".codex/rules": "allow rule",
    },
    "gemini": {
        **_SHARED_SKILLS,
        ".gemini/skills": "skill",
        ".gemini/commands": "command",
        ".gemini/agents": "sub-agent",
        ".gemini/hooks": "hook script",
        ".gemini/settings.json": "setting",
        ".gemini/policies": "allow rule",
    },
    "pi": {
        **_SHARED_SKILLS,
        ".pi/skills": "skill",
        ".pi/prompts": "command",
        ".pi/extensions": "plugin",
        ".pi/settings.json": "setting",
        ".pi/mcp.json": "setting",
    },
    "opencode": {
        **_SHARED_SKILLS,
        **_CLAUDE_SKILLS,
        **{f".opencode/{name}{plural}": kind for name, kind in _OPENCODE_FOLDERS.items() for plural in ("", "s")},
        "opencode.json": "setting",
        "opencode.jsonc": "setting",
        ".opencode/opencode.json": "setting",
        ".opencode/opencode.jsonc": "setting",
    },
}
"""A "setting" is one file that may hold several kinds of thing. Every other place is a folder."""
