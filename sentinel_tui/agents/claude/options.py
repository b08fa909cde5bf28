"""How Claude Code is started: with the user's own configuration. It reads none of the repository's itself."""

import json
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast, get_args

import claude_agent_sdk
from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, HookCallback, HookMatcher
from claude_agent_sdk.types import EffortLevel, HookEvent, SdkPluginConfig

from sentinel_tui.agents.bash import RESET, find_bash
from sentinel_tui.agents.claude.command_tokens import CommandTokens
from sentinel_tui.agents.claude.hooks import Hook
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.repository_setup import mcp_config, skill_plugins, subagents
from sentinel_tui.agents.claude.tools import WITHHELD
from sentinel_tui.agents.protocol import MAX_ANSWER, AgentError, ConfigError, Setup
from sentinel_tui.agents.system_prompt import SUBAGENT, SUPERVISION, orchestrator_text
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

BUNDLED_CLI = Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"
MAX_WAIT = 2_000_000
"""Seconds: 23 days, just under the most that a JavaScript timer holds."""
MAX_MESSAGE = 256 * 1024 * 1024
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "5",
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(MAX_WAIT * 1000),
}
_FIXED = {
    # The wait for a reservation counts against this time-out.
    "API_TIMEOUT_MS": str(MAX_WAIT * 1000),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",
    "CLAUDE_CODE_ENABLE_FUNCTION_HOOKS": "1",
    # A repository can hold scheduled prompts.
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Bare mode skips hooks.
    "CLAUDE_CODE_SIMPLE": "0",
}
_NO_GIT_STATUS = {"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1"}
"""Claude Code shows its model branch names, file names and commit messages."""
_FOR_COMPLETION = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(MAX_ANSWER),
    "CLAUDE_CODE_MAX_RETRIES": "2",
}


def build_options(
    setup: Setup,
    instructions: str,
    hooks: Mapping[str, Hook],
    command_tokens: CommandTokens,
    plugin: Plugin,
    resume: str | None,
    folder: Path,
    *,
    has_sandbox: bool,
) -> ClaudeAgentOptions:
    """Writes the files that the options name into `folder`."""
    if not BUNDLED_CLI.is_file():
        raise AgentError(
            "This install of claude-agent-sdk has no Claude Code binary.",
            "Install its wheel for this platform, or choose --agent builtin.",
        )
    if setup.team:
        briefing = (orchestrator_text(setup.roles, "Agent"), SUPERVISION)
    else:
        briefing = (SUPERVISION, instructions)
    (folder / "instructions.md").write_text("\n\n".join(briefing), encoding="utf-8")
    preamble = command_tokens.keep_in(folder) + _shell_preamble(setup.environment)
    (folder / "environment.sh").write_text(preamble, encoding="utf-8")
    plugin.write(folder / "plugin")
    bash = find_bash(setup.environment)
    shell = {"CLAUDE_ENV_FILE": str(folder / "environment.sh"), "CLAUDE_CODE_SHELL": bash, "SHELL": bash}
    fixed = _FIXED | shell
    if setup.team:
        fixed |= _NO_GIT_STATUS
    # These outrank the user's settings. A skill's !`command` would run without a tool call.
    settings: dict[str, object] = {"disableSkillShellExecution": True, "env": fixed}
    if has_sandbox:
        # Sentinel's sandbox cannot start inside Claude Code's own.
        settings["sandbox"] = {"enabled": False}
    roles = {name: AgentDefinition(about or name, SUBAGENT.format(role=name)) for name, about in setup.roles.items()}
    return ClaudeAgentOptions(
        cli_path=BUNDLED_CLI,
        cwd=setup.cwd,
        env={**_DEFAULTS, **setup.environment, **fixed},
        model=setup.model,
        effort=_effort(setup.effort),
        resume=resume,
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=["user"],
        settings=json.dumps(settings),
        plugins=[{"type": "local", "path": str(folder / "plugin")}, *skill_plugins(setup, folder / "skills")],
        agents=roles if setup.team else subagents(setup),
        mcp_servers=mcp_config(setup, folder / "mcp.json"),
        permission_mode="default",
        disallowed_tools=list(WITHHELD),
        hooks={cast(HookEvent, event): [_matcher(event, hook)] for event, hook in hooks.items()},
        include_partial_messages=True,
        forward_subagent_text=True,
        max_buffer_size=MAX_MESSAGE,
        extra_args={"append-system-prompt-file": str(folder / "instructions.md"), "thinking-display": "summarized"},
    )


def completion_options(
    setup: Setup, model: str, system: str, plugin: Plugin | None, users_plugins: Iterable[str], folder: Path
) -> ClaudeAgentOptions:
    """The user's settings are read, since the login may be in them, but nothing in them runs or reaches the model."""
    fixed = _FIXED | _NO_GIT_STATUS | _FOR_COMPLETION
    # The plugin keeps the user's hooks from running. The setting that does so would switch the plugin off too.
    settings = {
        "disableAllHooks": plugin is None,
        "enabledPlugins": dict.fromkeys(users_plugins, False),
        "outputStyle": "default",
        "env": fixed,
    }
    plugins: list[SdkPluginConfig] = []
    if plugin:
        plugin.write(folder / "plugin", is_preflight=True)
        plugins.append({"type": "local", "path": str(folder / "plugin")})
    return ClaudeAgentOptions(
        cli_path=BUNDLED_CLI,
        cwd=folder,
        env={**setup.environment, **fixed},
        model=model,
        system_prompt=system,
        tools=[],
        strict_mcp_config=True,
        setting_sources=["user"],
        settings=json.dumps(settings),
        plugins=plugins,
        permission_mode="default",
        max_turns=1,
        thinking={"type": "disabled"},
        include_partial_messages=True,
        extra_args={"no-session-persistence": None, "disable-slash-commands": None},
    )


def _effort(level: str | None) -> EffortLevel | None:
    levels = get_args(EffortLevel)
    if level is not None and level not in levels:
        raise ConfigError(f"Claude Code has no effort level {level!r}.", f"Choose one of: {', '.join(levels)}.")
    return cast(EffortLevel | None, level)


def _matcher(event: str, hook: Hook) -> HookMatcher:
    async def callback(details: dict[str, Any], *_: object) -> dict[str, Any]:
        return await hook(details)

    blocks = event == "PreToolUse"
    return HookMatcher(hooks=[cast(HookCallback, callback)], timeout=MAX_WAIT, on_failure="block" if blocks else None)


def _shell_preamble(environment: Mapping[str, str]) -> str:
    """Claude Code runs this before each command."""
    own = environment.get("CLAUDE_ENV_FILE")
    names = " ".join(filter(str.isidentifier, key_names(environment)))
    users_own = ""
    if own:
        users_own = f". {shlex.quote(own)}\n"
    return users_own + RESET.read_text(encoding="utf-8") + f"unset {names}\nexport {COMMAND_MARK}=1\n"
