"""Puts a command in the sandbox, with the room that the monitor gave it."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.policy.rooms import Room
from sentinel_tui.sandbox.blocked import Blocked
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.shell.places import Places


class Cell(Struct):
    argv: list[str]
    environment: Mapping[str, str]
    shell_text: str
    """The same, for an agent that runs commands in a shell of its own. A `cd` inside carries over to that shell."""


class Aftermath(Struct):
    blocked: list[Blocked] = []
    warnings: list[str] = []
    """For the person: what the command left behind that had to be taken away."""


class Containment:
    def __init__(self, workspace: Workspace, places: Places) -> None:
        self._workspace = workspace
        self._places = places

    async def open(self, environment: Mapping[str, str]) -> str:
        """Returns '' once the sandbox holds, or else why there is none and how to get one."""
        return "This build has no sandbox."

    async def enter(self, command: str, cwd: Path, room: Room) -> Cell:
        raise NotImplementedError

    async def leave(self, cell: Cell, output: str, *, ok: bool) -> Aftermath:
        raise NotImplementedError

    def noticed(self, checkpoint: Checkpoint) -> None:
        """Keeps the survey of the tree's secrets and protected files current."""

    async def close(self) -> None:
        pass
