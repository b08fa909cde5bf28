"""How Codex is launched. Everything is an override, so the person's own files stay as they are."""

import json
from collections.abc import Mapping
from pathlib import Path

from sentinel_tui.agents.bash import RESET
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.relay import MAX_WAIT, TOKEN
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

HOOKS = ("PreToolUse", "PostToolUse")
SUPERVISED = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
NO_STARTUP_FILES = {"ZDOTDIR": "/dev/null", "BASH_ENV": str(RESET)}
"""Hooks run in the person's shell, where whatever a start-up file prints would spoil their answers."""
# Each acts where no hook looks, or starts requests that nobody prompted. What is typed into a terminal is never asked.
_WITHHELD = (
    *("unified_exec_tty", "plugins", "apps", "multi_agent", "multi_agent_v2", "goals", "memories", "image_generation"),
    *("browser_use", "computer_use", "skill_mcp_dependency_install", "tool_suggest", "unbounded_connection_retries"),
    # A snapshot would put the provider's key back into each command's environment.
    "shell_snapshot",
)


def program() -> str:
    from codex_cli_bin import bundled_codex_path  # type: ignore[import-untyped]

    return str(bundled_codex_path())


def launch_command(setup: Setup, hook: str) -> list[str]:
    handler = f'[{{hooks=[{{type="command",command={_quoted(hook)},timeout={MAX_WAIT},onFailure="block"}}]}}]'
    return _server(_untrusted(setup), "features.hooks=true", *(f"hooks.{each}={handler}" for each in HOOKS))


def sandbox_mode(config: Message) -> str:
    """The permission profile or sandbox mode that Codex has by itself, or '' where the person switched it off."""
    mode = str(config.get("default_permissions") or config.get("sandbox_mode") or "workspace-write")
    if mode.removeprefix(":") == "danger-full-access":
        return ""
    return mode


def sandbox_command(mode: str, config: Message, setup: Setup | None = None) -> list[str]:
    """The words that put the program after them in Codex's own sandbox."""
    words = [program(), "sandbox"]
    if config.get("default_permissions"):
        words += ["--permission-profile", mode, "--include-managed-config"]
    else:
        words += ["-c", f"sandbox_mode={_quoted(mode)}"]
    if setup:
        words += ["-c", _untrusted(setup)]
    return [*words, "--"]


def completion_command(catalog: Path) -> list[str]:
    return _server(
        f"model_catalog_json={_quoted(str(catalog))}",
        "project_doc_max_bytes=0",
        "notify=[]",
        "skills.include_instructions=false",
        "tools.update_plan.enabled=false",
        "tools.experimental_request_user_input.enabled=false",
        *(f"features.{name}=false" for name in ("hooks", "shell_tool", "view_image", "sleep_tool", "code_mode")),
    )


def thread_config(listed_hooks: Message, config: Message, environment: Mapping[str, str]) -> Message:
    """Codex silently skips a hook until it is trusted, and forgets the trust on resuming."""
    ours = [hook for entry in listed_hooks["data"] for hook in entry["hooks"] if hook["source"] == "sessionFlags"]
    if len(ours) != len(HOOKS):
        raise AgentError("Codex did not load Sentinel's hooks.", "Check whether its managed settings forbid hooks.")
    keys = [provider.get("env_key") for provider in (config.get("model_providers") or {}).values()]
    hidden = (*key_names(environment), TOKEN, *filter(None, keys))
    startup_files = {"ZDOTDIR": environment.get("ZDOTDIR") or environment.get("HOME", "")}
    return {
        # They would describe the thread's own mode, which is not what holds its commands.
        "include_permissions_instructions": False,
        "hooks.state": {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in ours},
        "shell_environment_policy.set": dict.fromkeys(hidden, "") | startup_files | {COMMAND_MARK: "1"},
    }


def _untrusted(setup: Setup) -> str:
    """Codex would otherwise trust the repository for good, and follow what its .codex folder says."""
    folders = {setup.root, *(each for each in (setup.cwd, *setup.cwd.parents) if each.is_relative_to(setup.root))}
    entries = ",".join(f'{_quoted(str(folder))}={{trust_level="untrusted"}}' for folder in folders)
    return f"projects={{{entries}}}"


def _server(*overrides: str) -> list[str]:
    fixed = ('web_search="disabled"', "agents.enabled=false", *(f"features.{name}=false" for name in _WITHHELD))
    return [program(), "app-server", *(word for each in (*fixed, *overrides) for word in ("-c", each))]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
