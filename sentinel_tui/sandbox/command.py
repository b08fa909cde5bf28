"""What the sandbox hands back before and after a command."""

import subprocess
from collections.abc import Mapping

from msgspec import Struct

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.env_covers import EnvCover
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.process import Popen


class SandboxedCommand(Struct):
    """How to start one command inside the sandbox."""

    argv: list[str]
    environment: Mapping[str, str]
    shell_text: str
    """The same, for an agent that runs commands in a shell of its own. A `cd` inside carries over to that shell."""
    mark: str
    """The command's id, which its processes carry in their environment."""
    mounts: MountTable
    popen: Popen = subprocess.Popen
    """The quickest way for this process to run `argv`. Any other way works too."""
    env_covers: list[EnvCover] = []
    """An open of one of these waits until the caller settles it, or until `leave`."""


class SandboxResult(Struct):
    """What the sandbox found once a command had ended."""

    blocked: list[Denial] = []
    warnings: list[str] = []
    """For the person: what the command left behind that had to be taken away."""
    notes: list[str] = []
    """For the agent: a limit that ended the command, or a write that did not reach the real home folder."""
