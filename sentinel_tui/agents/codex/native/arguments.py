"""The arguments of `codex` that cannot be passed on."""

import re
from collections.abc import Sequence

from sentinel_tui.agents.codex.native.requests import CHOSEN_SETTINGS
from sentinel_tui.agents.protocol import ConfigError

_SETTING = re.compile(r"(?:^|\0)(?:--config|-c)[\0=]?\s*([^\0=.\s]*)")
_REASONS = {
    "Sentinel starts the server that the screen talks to": ("--remote", "--remote-auth-token-env", "--no-daemon"),
    "Sentinel decides what runs, and in which sandbox": (
        *("--sandbox", "-s", "--ask-for-approval", "-a", "--approve-for-me", "--add-dir", "--full-auto"),
        *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
    ),
    "it runs hooks that nobody has trusted": ("--dangerously-bypass-hook-trust",),
    "Codex must work in the folder that Sentinel supervises": ("--cd", "-C", "--worktree"),
    "no hook sees a web search": ("--search",),
    "it would not reach the supervised server, which reads Codex's config.toml": (
        *("--enable", "--disable", "--profile", "-p", "--oss", "--local-provider"),
    ),
    "use `sentinel --resume`, or /resume and /fork in Codex": ("resume", "fork"),
    "it does not open a supervised conversation": (
        *("agents", "exec", "e", "review", "login", "logout", "mcp", "plugin", "app-server", "remote-control"),
        *("completion", "update", "doctor", "sandbox", "debug", "apply", "a", "queue", "archive", "unarchive"),
        *("delete", "migrate-rollouts", "migrate-nfs-db", "cloud", "exec-server", "features"),
    ),
}
REFUSED = {name: reason for reason, names in _REASONS.items() for name in names}


def check_settings(arguments: Sequence[str]) -> None:
    """Raises ConfigError for a `-c` that only the screen would get, and that would silently do nothing."""
    for name in _SETTING.findall("\0".join(arguments)):
        if name not in ("tui", "model", *CHOSEN_SETTINGS):
            raise ConfigError(f"-c {name} would not reach the supervised server.", "Put it in Codex's config.toml.")
