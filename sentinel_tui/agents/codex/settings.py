"""How Codex is launched. Everything is an override, so the person's own files stay as they are."""

import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents.bash import RESET
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.relay import MAX_WAIT, TOKEN
from sentinel_tui.agents.protocol import AgentError, Setup
from sentinel_tui.repo.environment import COMMAND_MARK, key_names

TOOL_HOOKS = ("PreToolUse", "PostToolUse")
REQUEST_HOOKS = ("PreModelRequest", "PostModelRequest")
OUR_HOOKS = "sessionFlags"
"""The source that Codex names for a hook from its command line."""
SUPERVISED = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
NO_STARTUP_FILES = {"ZDOTDIR": "/dev/null", "BASH_ENV": str(RESET)}
"""Hooks run in the person's shell, where whatever a start-up file prints would spoil their answers."""
_STATUS_ITEM = "thread-title"
"""The part of the status line in which Sentinel shows spend."""
# Each acts where no hook looks, or starts requests that nobody prompted. What is typed into a terminal is never asked.
_WITHHELD = (
    *("unified_exec_tty", "plugins", "apps", "multi_agent", "multi_agent_v2", "goals", "memories", "image_generation"),
    *("browser_use", "computer_use", "skill_mcp_dependency_install", "tool_suggest", "unbounded_connection_retries"),
    # A snapshot would put the provider's key back into each command's environment.
    "shell_snapshot",
    # An interrupt stops only the turn's own requests.
    "async_compaction",
    # A message sent during a turn would cut off the running call, or a request that is paid for.
    "instant_interrupt",
)


def program() -> str:
    from codex_cli_bin import bundled_codex_path  # type: ignore[import-untyped]

    return str(bundled_codex_path())


def search_path(config: Message, environment: Mapping[str, str]) -> str:
    """The folder of Codex's own `rg`, and then the person's PATH."""
    from codex_cli_bin import bundled_path_dir

    chosen = (config.get("shell_environment_policy") or {}).get("set") or {}
    return os.pathsep.join(map(str, filter(None, (bundled_path_dir(), chosen.get("PATH") or environment.get("PATH")))))


def launch_command(setup: Setup, tool_hook: str, request_hook: str) -> list[str]:
    handler = f'[{{hooks=[{{type="command",command={_quoted(tool_hook)},timeout={MAX_WAIT},onFailure="block"}}]}}]'
    tool_hooks = [f"hooks.{each}={handler}" for each in TOOL_HOOKS]
    return _server(_untrusted(setup), *tool_hooks, *_request_hooks(request_hook))


def screen_options(setup: Setup) -> list[str]:
    """For Codex's own screen, which reads its settings apart from the server."""
    overrides = [_untrusted(setup), "check_for_update_on_startup=false"]
    if setup.model:
        overrides.append(f"model={_quoted(setup.model)}")
    if setup.effort:
        overrides.append(f"model_reasoning_effort={_quoted(setup.effort)}")
    # Codex itself reports a file that cannot be read.
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = user_folder("codex", setup.environment) / "config.toml"
        items = tomllib.loads(config.read_text())["tui"]["status_line"]
        if _STATUS_ITEM not in items:
            overrides.append(f"tui.status_line={json.dumps([*items, _STATUS_ITEM])}")
    return [word for each in overrides for word in ("-c", each)]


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


def completion_command(catalog: Path, request_hook: str) -> list[str]:
    return _server(
        f"model_catalog_json={_quoted(str(catalog))}",
        "project_doc_max_bytes=0",
        "notify=[]",
        "skills.include_instructions=false",
        "include_collaboration_mode_instructions=false",
        "tools.update_plan.enabled=false",
        "tools.experimental_request_user_input.enabled=false",
        *(f"features.{name}=false" for name in ("shell_tool", "view_image", "sleep_tool", "code_mode")),
        *_request_hooks(request_hook),
    )


def thread_config(listed_hooks: Message, config: Message, environment: Mapping[str, str]) -> Message:
    keys = [provider.get("env_key") for provider in (config.get("model_providers") or {}).values()]
    hidden = (*key_names(environment), TOKEN, *filter(None, keys))
    startup_files = {"ZDOTDIR": environment.get("ZDOTDIR") or environment.get("HOME", "")}
    return {
        # They would describe the thread's own mode, which is not what holds its commands.
        "include_permissions_instructions": False,
        "tools.update_plan.enabled": True,
        "hooks.state": _trusted_hooks(listed_hooks, expected=len(TOOL_HOOKS + REQUEST_HOOKS)),
        "model_providers": _without_unhooked_retries(config),
        "shell_environment_policy.set": dict.fromkeys(hidden, "") | startup_files | {COMMAND_MARK: "1"},
    }


def completion_config(listed_hooks: Message, config: Message) -> Message:
    """Switches off the person's own hooks and MCP servers, which could add to the question."""
    switched_off = {hook["key"]: {"enabled": False} for hook in _hooks(listed_hooks)}
    return {
        "hooks.state": switched_off | _trusted_hooks(listed_hooks, expected=len(REQUEST_HOOKS)),
        "model_providers": _without_unhooked_retries(config),
        "mcp_servers": {name: {"enabled": False} for name in config.get("mcp_servers") or {}},
    }


def _request_hooks(command: str) -> list[str]:
    # With `onFailure`, Codex would drop these hooks.
    handler = f'[{{hooks=[{{type="command",command={_quoted(command)},timeout={MAX_WAIT}}}]}}]'
    return ["features.hooks=true", *(f"hooks.{each}={handler}" for each in REQUEST_HOOKS)]


def _hooks(listed_hooks: Message) -> list[Message]:
    return [hook for entry in listed_hooks["data"] for hook in entry["hooks"]]


def _trusted_hooks(listed_hooks: Message, *, expected: int) -> Message:
    """Codex silently skips a hook until it is trusted, and forgets the trust on resuming."""
    ours = [hook for hook in _hooks(listed_hooks) if hook["source"] == OUR_HOOKS]
    if len(ours) != expected:
        raise AgentError(
            "Codex did not load Sentinel's hooks, which hold its calls and its model requests.",
            "Check whether its managed settings forbid hooks.",
        )
    return {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in ours}


def _without_unhooked_retries(config: Message) -> Message:
    """Codex has two layers of retries, and only the outer one meets the hook. Built-in providers take no override."""
    names = config.get("model_providers") or {}
    return {name: {"request_max_retries": 0} for name in names if not name.startswith("amazon-bedrock")}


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
