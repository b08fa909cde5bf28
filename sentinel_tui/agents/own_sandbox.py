"""The sandbox that an agent has by itself, which stays on where Sentinel has none."""

import subprocess
import sys
import tomllib
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sentinel_tui.agent_setup.documents import SettingsError, parse
from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents.gemini_home import file_text, own_variables

_IS_MAC = sys.platform == "darwin"
GEMINI_SYSTEM_FOLDER = Path("/Library/Application Support/GeminiCli" if _IS_MAC else "/etc/gemini-cli")
_CLAUDE_SYSTEM_FOLDER = Path("/Library/Application Support/ClaudeCode" if _IS_MAC else "/etc/claude-code")
_PROBE_SECONDS = 10


def own_sandbox(agent: str, environment: Mapping[str, str]) -> str:
    """Its name for a person, or '' where the agent has none here. May run the agent's program."""
    if agent == "claude" and claude_has_one(environment):
        return "Claude Code's own sandbox"
    if agent == "gemini" and gemini_has_one(environment):
        return "Gemini CLI's own sandbox"
    if agent == "codex" and find_spec("codex_cli_bin"):
        return _codex_sandbox(environment)
    return ""


def gemini_has_one(environment: Mapping[str, str]) -> bool:
    system = Path(environment.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or GEMINI_SYSTEM_FOLDER / "settings.json")
    files = [system, user_folder("gemini", environment) / "settings.json", system.with_name("system-defaults.json")]
    if _setting(files, "security", "toolSandboxing"):
        return True
    chosen = environment.get("GEMINI_SANDBOX", "").strip() or own_variables(environment).get("GEMINI_SANDBOX")
    chosen = chosen or _setting(files, "tools", "sandbox")
    if isinstance(chosen, dict):
        chosen = chosen.get("enabled")
    return bool(chosen) and str(chosen).lower() not in ("0", "false")


def claude_has_one(environment: Mapping[str, str]) -> bool:
    folder = user_folder("claude", environment)
    files = [_CLAUDE_SYSTEM_FOLDER / "managed-settings.json", folder / "settings.json"]
    return _setting(files, "sandbox", "enabled") is True


def _codex_sandbox(environment: Mapping[str, str]) -> str:
    from sentinel_tui.agents.codex.settings import sandbox_command, sandbox_mode

    folders = Path("/etc/codex"), user_folder("codex", environment)
    try:
        system, own = (tomllib.loads(file_text(folder / "config.toml")) for folder in folders)
        config = system | own
        mode = sandbox_mode(config)
        if not mode:
            return ""
        probe = [*sandbox_command(mode, config), "true"]
        # Codex leaves empty `.git` and `.codex` folders where it starts.
        with TemporaryDirectory(prefix="sentinel-") as empty:
            ran = subprocess.run(
                probe, env=environment, cwd=empty, input=b"", capture_output=True, timeout=_PROBE_SECONDS
            )
    except (OSError, tomllib.TOMLDecodeError, subprocess.TimeoutExpired):
        return ""
    if ran.returncode:
        return ""
    return f"Codex's own sandbox ({mode})"


def _setting(files: list[Path], section: str, name: str) -> Any:
    """From the first JSON file that sets it. The files may hold comments."""
    for path in files:
        try:
            return parse(file_text(path), path, dict[str, Any])[section][name]
        except (SettingsError, KeyError, TypeError):
            continue
    return None
