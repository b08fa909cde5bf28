"""Codex's own sandbox, for where Sentinel has none.

Each command is put in it with `codex sandbox`. Left to the thread, Codex would take the approval of a command as leave
to run it again outside, and the command could not pass its output through Sentinel.
"""

import shlex

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.relay import system_program
from sentinel_tui.agents.protocol import Setup


class OwnSandbox:
    """Wraps commands so that they run in Codex's sandbox."""

    def __init__(self, mode: str, config: Message, setup: Setup) -> None:
        self._mode = mode
        self._setup = setup
        self._entrance = settings.sandbox_command(mode, config, setup)
        self.is_read_only = mode.removeprefix(":") == "read-only"

    def briefing(self) -> str:
        return (
            f"Commands run in Codex's sandbox ({self._mode}). Unless the user's settings allow more, it blocks the "
            "network, and writes to .git or outside the workspace. For a command that needs those, such as git commit "
            'or an install, set sandbox_permissions to "require_escalated" and give a justification. The user is asked.'
        )

    def contained(self, command: str, cwd: str) -> str:
        """The sandbox's workspace is the folder that it starts in, so that is the session's and never the model's."""
        in_folder = f"cd -- {shlex.quote(cwd)} || exit; {command}"
        words = [*self._entrance, system_program("bash"), "-c", in_folder]
        return f"cd -- {shlex.quote(str(self._setup.cwd))} && exec {shlex.join(words)}"
