"""How Claude Code is started: with the user's own configuration, and none of the repository's."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, HookCallback, HookMatcher
from claude_agent_sdk.types import HookEvent

from sentinel_tui.agents.catalog import PROVIDER_KEYS
from sentinel_tui.agents.claude.hooks import Hook
from sentinel_tui.agents.claude.tools import WITHHELD
from sentinel_tui.agents.protocol import AgentError, Setup

BUNDLED_CLI = Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"
LONGEST_WAIT = 2_000_000
"""Seconds: 23 days, just under the most that a JavaScript timer holds."""
LARGEST_MESSAGE = 256 * 1024 * 1024
SECRETS = (
    *(name for names in PROVIDER_KEYS.values() for name in names),
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
)
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "5",
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(LONGEST_WAIT * 1000),
}
_FIXED = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",
    # A repository can hold scheduled prompts.
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Bare mode skips hooks.
    "CLAUDE_CODE_SIMPLE": "0",
}


def build_options(
    setup: Setup, folder: Path, instructions: str, hooks: Mapping[str, Hook], resume: str | None
) -> ClaudeAgentOptions:
    """Writes the files that the options name into `folder`."""
    if not BUNDLED_CLI.is_file():
        raise AgentError(
            "This install of claude-agent-sdk has no Claude Code binary. "
            "Install its wheel for this platform, or choose --agent builtin."
        )
    (folder / "instructions.md").write_text(instructions, encoding="utf-8")
    (folder / "environment.sh").write_text(_shell_preamble(setup.environment), encoding="utf-8")
    fixed = _FIXED | {"CLAUDE_ENV_FILE": str(folder / "environment.sh")}
    return ClaudeAgentOptions(
        cli_path=BUNDLED_CLI,
        cwd=setup.cwd,
        env={**_DEFAULTS, **setup.environment, **fixed},
        model=setup.model,
        resume=resume,
        system_prompt={"type": "preset", "preset": "claude_code"},
        setting_sources=["user"],
        # These outrank the user's settings. A skill's !`command` would run without a tool call.
        settings=json.dumps({"disableSkillShellExecution": True, "env": fixed}),
        permission_mode="default",
        disallowed_tools=list(WITHHELD),
        hooks={cast(HookEvent, event): [_matcher(event, hook)] for event, hook in hooks.items()},
        include_partial_messages=True,
        forward_subagent_text=True,
        max_buffer_size=LARGEST_MESSAGE,
        extra_args={"append-system-prompt-file": str(folder / "instructions.md"), "thinking-display": "summarized"},
    )


def _matcher(event: str, hook: Hook) -> HookMatcher:
    async def callback(details: dict[str, Any], *_: object) -> dict[str, Any]:
        return await hook(details)

    blocks = event == "PreToolUse"
    return HookMatcher(
        hooks=[cast(HookCallback, callback)], timeout=LONGEST_WAIT, on_failure="block" if blocks else None
    )


def _shell_preamble(environment: Mapping[str, str]) -> str:
    """Claude Code runs this before each command."""
    own = environment.get("CLAUDE_ENV_FILE")
    return (f". {shlex.quote(own)}\n" if own else "") + f"unset {' '.join(SECRETS)}\n"
