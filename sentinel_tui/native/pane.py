"""Offers to open `sentinel watch` in a tmux pane beside the agent."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

from sentinel_tui.agents.native import Option, PlainCard
from sentinel_tui.agents.native_launch import installed_program
from sentinel_tui.errors import SessionError
from sentinel_tui.native.terminal import Terminal
from sentinel_tui.workspace.workspace import Workspace

COLUMNS = 60
MIN_AGENT_COLUMNS = 80
TMUX_SECONDS = 5
PASSED_ON = ("HOME", "SENTINEL_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME")
"""They say where Sentinel's files are. A new pane has the tmux server's environment, which may differ."""
OFFER = PlainCard(
    id="pane",
    kind="question",
    title="Open a tmux pane beside the agent?",
    text="It runs `sentinel watch`, with the timeline, review, undo, spend and cards.",
    options=(Option("yes", "yes"), Option("always", "always"), Option("no", "no"), Option("never", "never")),
    dismissal="no",
)


class WatchPane:
    """It lasts as long as the session."""

    def __init__(self, workspace: Workspace, terminal: Terminal) -> None:
        self._workspace = workspace
        self._terminal = terminal
        self._pane = ""

    async def open(self, session: str, *, is_wanted: bool | None) -> None:
        """Asks where `is_wanted` is None. Raises SessionError where tmux fails."""
        if "TMUX_PANE" not in self._workspace.environment:
            return
        if is_wanted or (is_wanted is None and await self._ask()):
            self._pane = await asyncio.to_thread(self._split, session)

    async def close(self) -> None:
        if self._pane:
            with suppress(SessionError):  # The person may have closed it.
                await asyncio.to_thread(self._tmux, "kill-pane", "-t", self._pane)

    async def _ask(self) -> bool:
        always, never = (self._workspace.state / f"pane-{answer}" for answer in ("always", "never"))
        if always.exists() or never.exists():
            return always.exists()
        answer = (await self._terminal.ask(OFFER)).value
        if answer in ("always", "never"):
            (always if answer == "always" else never).touch()
        return answer in ("yes", "always")

    def _split(self, session: str) -> str:
        environment = self._workspace.environment
        place = ["-v"]
        if os.get_terminal_size(0).columns > COLUMNS + MIN_AGENT_COLUMNS:
            place = ["-h", "-l", str(COLUMNS)]
        variables = [word for name in PASSED_ON for word in ("-e", f"{name}={environment.get(name, '')}")]
        # tmux expands formats in a folder's name, and `#(...)` would run a command.
        folder = str(self._workspace.cwd).replace("#", "##")
        watch = [sys.executable, "-P", "-m", "sentinel_tui", "watch", session]
        target = ["-t", environment["TMUX_PANE"]]
        return self._tmux(
            "split-window", "-d", "-P", "-F", "#{pane_id}", *target, *place, "-c", folder, *variables, *watch
        )

    def _tmux(self, *words: str) -> str:
        workspace = self._workspace
        program = installed_program("tmux", workspace.environment, (workspace.root, workspace.repository))
        if program is None:
            raise SessionError("tmux is not on PATH.")
        # A word that ends in a semicolon would end tmux's command.
        escaped = [word.removesuffix(";") + "\\;" if word.endswith(";") else word for word in words]
        try:
            ran = subprocess.run(
                [program, *escaped],
                env=workspace.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TMUX_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SessionError("tmux did not answer.") from error
        if ran.returncode:
            raise SessionError(f"tmux said: {ran.stderr.strip()}.")
        return ran.stdout.strip()
