"""The options with which the SDK starts Claude Code."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, HookCallback, HookMatcher
from claude_agent_sdk.types import EffortLevel, HookEvent, SdkPluginConfig

from sentinel_tui.agents.child import MAX_LINE
from sentinel_tui.agents.claude import launch
from sentinel_tui.agents.claude.command_tokens import CommandTokens
from sentinel_tui.agents.claude.hooks import Hook
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.repository_setup import mcp_config, skill_plugins
from sentinel_tui.agents.claude.tools import WITHHELD
from sentinel_tui.agents.protocol import MAX_ANSWER, AgentError, Setup

_DEFAULTS = launch.DEFAULT_VARIABLES | {"CLAUDE_CODE_MAX_RETRIES": "5"}
_FOR_SDK = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1"}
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
    fixed = launch.session_variables(setup, folder, command_tokens.keep_in(folder)) | _FOR_SDK
    briefing = launch.write_briefing(setup, instructions, folder)
    plugin.write(folder / "plugin")
    plugins = [folder / "plugin", *skill_plugins(setup, folder / "skills")]
    return ClaudeAgentOptions(
        cli_path=_program(),
        cwd=setup.cwd,
        env={**_DEFAULTS, **setup.environment, **fixed},
        model=setup.model,
        effort=cast(EffortLevel | None, launch.checked_effort(setup.effort)),
        resume=resume,
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=["user"],
        settings=json.dumps(launch.session_settings(fixed, keeps_own_sandbox=not has_sandbox)),
        plugins=[{"type": "local", "path": str(path)} for path in plugins],
        agents={name: AgentDefinition(**fields) for name, fields in launch.agent_types(setup).items()},
        mcp_servers=mcp_config(setup, folder / "mcp.json"),
        permission_mode="default",
        disallowed_tools=list(WITHHELD),
        hooks={cast(HookEvent, event): [_matcher(event, hook)] for event, hook in hooks.items()},
        include_partial_messages=True,
        forward_subagent_text=True,
        max_buffer_size=MAX_LINE,
        extra_args={"append-system-prompt-file": str(briefing), "thinking-display": "summarized"},
    )


def completion_options(
    setup: Setup, model: str, system: str, plugin: Plugin | None, users_plugins: Iterable[str], folder: Path
) -> ClaudeAgentOptions:
    """The user's settings are read, since the login may be in them, but nothing in them runs or reaches the model."""
    fixed = launch.FIXED_VARIABLES | launch.NO_GIT_STATUS | _FOR_SDK | _FOR_COMPLETION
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
        cli_path=_program(),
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


def _program() -> Path:
    program = launch.bundled_program()
    if program is None:
        raise AgentError(
            "This install of claude-agent-sdk has no Claude Code binary.",
            "Install its wheel for this platform, or choose --agent builtin.",
        )
    return program


def _matcher(event: str, hook: Hook) -> HookMatcher:
    async def callback(details: dict[str, Any], *_: object) -> dict[str, Any]:
        return await hook(details)

    blocks = event == "PreToolUse"
    return HookMatcher(
        hooks=[cast(HookCallback, callback)], timeout=launch.MAX_WAIT, on_failure="block" if blocks else None
    )
