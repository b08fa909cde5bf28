"""Which Claude Code can be supervised in its own screen, and how it is started there."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents.claude import launch
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.repository_setup import mcp_config, skill_plugins
from sentinel_tui.agents.claude.tools import WITHHELD
from sentinel_tui.agents.protocol import Setup

OLDEST = (2, 1, 358)
"""The plugin interface is young, and this is the version that the tests run."""
VERSION_SECONDS = 10
_ELSEWHERE = "the work would go on where Sentinel cannot see it"
_REASONS = {
    "it skips Sentinel's plugin": "--bare --safe-mode",
    "it would replace the settings that Sentinel starts Claude Code with": (
        "--settings --setting-sources --managed-settings --restricted --permission-prompts --permission-prompt-tool"
    ),
    "it would replace what Sentinel tells the model": "--append-system-prompt --append-system-prompt-file",
    "it shows no screen; use `sentinel run`": "-p --print --input-format --output-format --sdk-url",
    "Sentinel checkpoints only its own working tree; use `sentinel --worktree`": "-w --worktree --tmux",
    _ELSEWHERE: (
        "--bg --background --cloud --remote --desktop --environment --teleport --teammate-mode "
        "agents attach respawn remote-control ultrareview"
    ),
}
REFUSED_ARGUMENTS = {name: reason for reason, names in _REASONS.items() for name in names.split()}
REFUSED_COMMANDS = {
    **dict.fromkeys(("background", "desktop", "teleport"), _ELSEWHERE),
    "cd": "it checkpoints only this working tree",
    "fast": "the budget does not count fast mode's prices",
}
_FIXED = {
    "CLAUDE_CODE_SAFE_MODE": "0",
    # Both start other Claude Code processes, which would outlive Sentinel or lack its plugin.
    "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",
    "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "0",
    "CLAUDE_CODE_DISABLE_FAST_MODE": "1",
    # In auto mode a sub-agent would report through a tool that the plugin cannot allow. This has it report as text.
    "CLAUDE_CODE_DISABLE_SUBAGENT_HANDBACK": "1",
}
_HERE = Path(__file__).parent


def why_unusable(program: str, environment: Mapping[str, str]) -> str:
    try:
        said = subprocess.run(
            [program, "--version"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=VERSION_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return "`claude --version` failed"
    version = re.match(rb"(\d+)\.(\d+)\.(\d+)\S* \(Claude Code\)", said)
    if version is None:
        return "it does not say that it is Claude Code"
    if tuple(map(int, version.groups())) < OLDEST:
        return f"it is older than {'.'.join(map(str, OLDEST))}"
    return ""


def has_conversation(environment: Mapping[str, str], conversation_id: str) -> bool:
    return any(user_folder("claude", environment).glob(f"projects/*/{conversation_id}.jsonl"))


def shows_prompt(environment: Mapping[str, str], pid: int) -> bool:
    """Whether that Claude Code is past its opening questions. It then writes its status to a file."""
    with suppress(OSError):
        return b'"status"' in (user_folder("claude", environment) / f"sessions/{pid}.json").read_bytes()
    return False


def command_line(
    setup: Setup, instructions: str, plugin: Plugin, resume: str | None, folder: Path, *, keeps_own_sandbox: bool
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. Writes the files that they name into `folder`."""
    fixed = launch.session_variables(setup, folder) | _FIXED
    plugin.write(folder / "plugin", source=_HERE / "screen.js")
    settings = launch.session_settings(fixed, keeps_own_sandbox=keeps_own_sandbox) | backstop_settings(plugin)
    (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
    agent_types = launch.agent_types(setup)
    options = {
        "setting-sources": "user",
        "settings": folder / "settings.json",
        "append-system-prompt-file": launch.write_briefing(setup, instructions, folder),
        "disallowed-tools": ",".join(WITHHELD),
        "agents": agent_types and json.dumps(agent_types),
        "mcp-config": mcp_config(setup, folder / "mcp.json"),
        "model": setup.model,
        "effort": launch.checked_effort(setup.effort),
        "resume": resume,
    }
    plugins = [folder / "plugin", *skill_plugins(setup, folder / "skills")]
    command = [
        *setup.command,
        *(f"--plugin-dir={path}" for path in plugins),
        *(f"--{name}={value}" for name, value in options.items() if value),
        *setup.arguments,
    ]
    return command, {**launch.DEFAULT_VARIABLES, **setup.environment, **fixed}


def backstop_settings(plugin: Plugin) -> dict[str, object]:
    """Settings under which nothing runs without the plugin: it alone lifts the rule that every call is asked about."""
    command = shlex.join([sys.executable, "-I", "-S", str(_HERE / "backstop.py"), str(plugin.socket), plugin.token])
    hooks = [{"type": "command", "command": command, "onFailure": "block"}]
    return {
        "disableAllHooks": False,
        "permissions": {"ask": ["*"]},
        "hooks": {
            "UserPromptSubmit": [{"hooks": hooks}],
            "PermissionRequest": [{"matcher": "^(?!AskUserQuestion$|ExitPlanMode$)", "hooks": hooks}],
        },
    }
