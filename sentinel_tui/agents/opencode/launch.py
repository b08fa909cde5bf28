"""How OpenCode is started: with the user's own configuration and the plugin, and none of the repository's."""

import json
import secrets
from pathlib import Path

from sentinel_tui.agents.bash import RESET, find_bash
from sentinel_tui.agents.opencode.repository_setup import repository_servers, repository_subagents
from sentinel_tui.agents.protocol import MAX_ANSWER, AgentError, Setup
from sentinel_tui.agents.system_prompt import SUBAGENT
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

PLUGIN = Path(__file__).with_name("plugin.js")
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_PASSWORD = "OPENCODE_SERVER_PASSWORD"
_FIXED = {
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_PURE": "0",
    "OPENCODE_ENABLE_QUESTION_TOOL": "1",
    # Either would send a model request past the plugin's hold.
    "OPENCODE_EXPERIMENTAL_WEBSOCKETS": "false",
    "OPENCODE_EXPERIMENTAL_NATIVE_LLM": "false",
}


def environment(setup: Setup, channel: Path) -> dict[str, str]:
    # OpenCode serves its whole API on a local port, where a command could otherwise run another unjudged.
    own = {_CONFIG: json.dumps(_config(setup)), _PASSWORD: secrets.token_hex(), "SENTINEL_CHANNEL": str(channel)}
    return {**setup.environment, **_FIXED, **own}


def plugin_settings(setup: Setup) -> dict[str, object]:
    hidden = [*key_names(setup.environment), _CONFIG, _PASSWORD]
    return {"secrets": hidden, "commandMark": COMMAND_MARK, "reset": str(RESET), "longestAnswer": MAX_ANSWER}


def _config(setup: Setup) -> dict[str, object]:
    try:
        own = dict(json.loads(setup.environment.get(_CONFIG) or "{}"))
    except (ValueError, TypeError) as error:
        raise AgentError(f"{_CONFIG} is not a JSON object.", "Correct it or unset it.") from error
    roles = {
        name: {"mode": "subagent", "description": about or name, "prompt": SUBAGENT.format(role=name)}
        for name, about in setup.roles.items()
        if setup.team
    }
    return own | {
        **({"model": setup.model} if setup.model else {}),
        "plugin": [*own.get("plugin", ()), PLUGIN.as_uri()],
        # Nothing shows a title, so none is paid for.
        "agent": {**own.get("agent", {}), **repository_subagents(setup), **roles, "title": {"disable": True}},
        "mcp": {**own.get("mcp", {}), **repository_servers(setup)},
        # Formatters and language servers run the repository's code with no tool call.
        "formatter": False,
        "lsp": False,
        "snapshot": False,
        "shell": find_bash(setup.environment),
    }
