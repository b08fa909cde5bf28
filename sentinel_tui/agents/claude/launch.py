"""What Claude Code is started with, in either screen. It reads the user's configuration, not the repository's."""

import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents.bash import RESET, find_bash
from sentinel_tui.agents.claude.repository_setup import subagents
from sentinel_tui.agents.protocol import ConfigError, Setup
from sentinel_tui.agents.system_prompt import SUBAGENT, SUPERVISION, orchestrator_text
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

MAX_WAIT = 2_000_000
"""Seconds: 23 days, just under the most that a JavaScript timer holds."""
DEFAULT_VARIABLES = {"CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(MAX_WAIT * 1000)}
FIXED_VARIABLES = {
    # The wait for a reservation counts against this time-out.
    "API_TIMEOUT_MS": str(MAX_WAIT * 1000),
    "CLAUDE_CODE_ENABLE_FUNCTION_HOOKS": "1",
    # A repository can hold scheduled prompts.
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Bare mode skips hooks.
    "CLAUDE_CODE_SIMPLE": "0",
}
NO_GIT_STATUS = {"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1"}
"""Claude Code shows its model branch names, file names and commit messages."""
_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def bundled_program() -> Path | None:
    """Found without importing the SDK, which is slow."""
    package = find_spec("claude_agent_sdk")
    if package is None or package.origin is None:
        return None
    program = Path(package.origin).parent / "_bundled" / "claude"
    return program if program.is_file() else None


def private_folder(environment: Mapping[str, str]) -> TemporaryDirectory[str]:
    """Not in the temp folder, where the agent writes freely: one of its files runs before every command."""
    config = user_folder("claude", environment)
    config.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix="sentinel-", dir=config, ignore_cleanup_errors=True)


def write_briefing(setup: Setup, instructions: str, folder: Path) -> Path:
    """The file that is added to the system prompt."""
    if setup.team:
        briefing = (orchestrator_text(setup.roles, "Agent"), SUPERVISION)
    else:
        briefing = (SUPERVISION, instructions)
    file = folder / "instructions.md"
    file.write_text("\n\n".join(briefing), encoding="utf-8")
    return file


def session_variables(setup: Setup, folder: Path, first_line: str = "") -> dict[str, str]:
    """Those that no setting may change. Writes the script that runs before each command, from `first_line` on."""
    script = folder / "environment.sh"
    script.write_text(first_line + shell_preamble(setup.environment), encoding="utf-8")
    bash = find_bash(setup.environment)
    variables = FIXED_VARIABLES | {"CLAUDE_ENV_FILE": str(script), "CLAUDE_CODE_SHELL": bash, "SHELL": bash}
    if setup.team:
        return variables | NO_GIT_STATUS
    return variables


def session_settings(variables: Mapping[str, str], *, keeps_own_sandbox: bool) -> dict[str, Any]:
    """These outrank the user's settings."""
    # A skill's !`command` would run without a tool call.
    settings: dict[str, Any] = {"disableSkillShellExecution": True, "env": variables}
    if not keeps_own_sandbox:
        # Sentinel's sandbox cannot start inside Claude Code's own.
        settings["sandbox"] = {"enabled": False}
    return settings


def agent_types(setup: Setup) -> dict[str, dict[str, Any]]:
    """A team's roles, or else the repository's trusted sub-agents."""
    if not setup.team:
        return subagents(setup)
    return {
        name: {"description": about or name, "prompt": SUBAGENT.format(role=name)}
        for name, about in setup.roles.items()
    }


def checked_effort(level: str | None) -> str | None:
    if level is not None and level not in _EFFORTS:
        raise ConfigError(f"Claude Code has no effort level {level!r}.", f"Choose one of: {', '.join(_EFFORTS)}.")
    return level


def shell_preamble(environment: Mapping[str, str]) -> str:
    """Claude Code runs this before each command."""
    own = environment.get("CLAUDE_ENV_FILE")
    names = " ".join(filter(str.isidentifier, key_names(environment)))
    users_own = ""
    if own:
        users_own = f". {shlex.quote(own)}\n"
    return users_own + RESET.read_text(encoding="utf-8") + f"unset {names}\nexport {COMMAND_MARK}=1\n"
