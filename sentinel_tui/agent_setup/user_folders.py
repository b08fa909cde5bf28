"""Where each agent keeps the person's own settings."""

from collections.abc import Mapping
from pathlib import Path


def user_folder(agent: str, environment: Mapping[str, str], home: Path | None = None) -> Path:
    home = home or Path(environment.get("HOME") or Path.home())
    folders = {
        "claude": Path(environment.get("CLAUDE_CONFIG_DIR") or home / ".claude"),
        "codex": Path(environment.get("CODEX_HOME") or home / ".codex"),
        "gemini": Path(environment.get("GEMINI_CLI_HOME") or home) / ".gemini",
        "opencode": Path(environment.get("XDG_CONFIG_HOME") or home / ".config") / "opencode",
    }
    return folders[agent].absolute()
