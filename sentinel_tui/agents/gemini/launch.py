"""How Gemini CLI is started: with the plugin, an admin policy, and nothing of the repository's."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from sentinel_tui.agents.bash import RESET
from sentinel_tui.agents.gemini_home import own_variables
from sentinel_tui.agents.own_sandbox import GEMINI_SYSTEM_FOLDER as SYSTEM_FOLDER
from sentinel_tui.agents.own_sandbox import gemini_has_one
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

PLUGIN = Path(__file__).with_name("plugin.mjs")
FROM_DOTENV = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
"""Unless they are set, even an untrusted repository's .env supplies these, and so chooses who gets the requests."""


def command(setup: Setup, *, has_tools: bool) -> list[str]:
    if any(SYSTEM_FOLDER.glob("policies/*.toml")):
        raise AgentError(
            f"Gemini CLI ignores Sentinel's policy while {SYSTEM_FOLDER}/policies holds one.", "Choose another agent."
        )
    policy = PLUGIN.with_name("policy.toml" if has_tools else "no_tools.toml")
    model = ["--model", setup.model] if setup.model else []
    return [*setup.command, "--acp", "--approval-mode", "default", "--admin-policy", str(policy), *model]


def environment(setup: Setup, channel: Path) -> dict[str, str]:
    given, cwd = {**own_variables(setup.environment), **setup.environment}, setup.cwd
    if any((folder / ".env").exists() for folder in (cwd, *cwd.parents) if folder.is_relative_to(setup.root)):
        given = dict.fromkeys(FROM_DOTENV, "") | given
    return given | {
        "NODE_OPTIONS": f"{given.get('NODE_OPTIONS', '')} --import={PLUGIN.as_uri()}",
        "SENTINEL_CHANNEL": str(channel),
        "BASH_ENV": str(RESET),
        # A trusted repository's settings start programs unasked.
        "GEMINI_CLI_TRUST_WORKSPACE": "false",
        # Pipes, as other agents' commands have. A terminal's output comes as styled cells.
        "GEMINI_PTY_INFO": "child_process",
        # Its own container, or a second process, would have no plugin. The plugin turns on its sandbox for commands.
        "GEMINI_SANDBOX": "false",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }


def plugin_settings(given: Mapping[str, str], *, has_sandbox: bool, has_tools: bool) -> dict[str, object]:
    return {
        "keys": key_names([*given, *own_variables(given)]),
        "nodeOptions": given.get("NODE_OPTIONS", ""),
        "hasSandbox": has_sandbox,
        "hasTools": has_tools,
        "wantsOwnSandbox": gemini_has_one(given),
    }


def shell_text(judged: str, contained: str | None, given: Mapping[str, str]) -> str:
    """The first line also keeps Gemini CLI from unwrapping `bash -c`, after which other text would run."""
    # The sandbox drops the git settings that Gemini CLI adds, and git fails where their count stays.
    count = ""
    if contained:
        count = f" GIT_CONFIG_COUNT={shlex.quote(given.get('GIT_CONFIG_COUNT', '0'))}"
    return f"export {COMMAND_MARK}=1{count}\n{contained or judged}"
