"""Visits every screen of the real app, on a scripted model. The snapshots and the screenshots both come from here."""

import os
import shutil

from msgspec import structs

from sentinel_tui.demo.setup import staged
from sentinel_tui.journal.options import Options
from tests.ui.loop.scene import looping
from tests.ui.screen import running


def without_agents(workspace):
    """The launcher lists what is installed and signed in, which differs from machine to machine."""
    home = workspace.state / "bare"
    home.mkdir()
    (home / "git").symlink_to(shutil.which("git"))
    own = {name: value for name, value in workspace.environment.items() if name.startswith(("SENTINEL_", "XDG_"))}
    return structs.replace(workspace, environment={**own, "PATH": str(home), "HOME": str(home)})


async def tour_demo(theme, size, capture):
    """Calls `capture(name, screen)` at each stop."""

    async def stop(name, words, *, armed=False):
        await screen.see(words)
        if armed:
            await screen.armed()
        await screen.still()
        capture(name, screen)

    with staged({**os.environ, "SENTINEL_THEME": theme}, paced=False) as demo:
        async with running(demo.workspace, demo.script, demo.options, size, prompt=demo.prompt) as screen:
            await screen.see("Few questions.")
            await screen.settled()
            await stop("quiet", "Few questions.")
            await screen.press("f2")
            await stop("review", "turn 1")
            await screen.press("escape")
            await screen.see("Few questions.")
            await screen.send("Tidy up the docs")
            await screen.see("That deleted")
            await screen.settled()
            await screen.press("ctrl+z")
            await stop("undo", "undo this")
            await screen.press("d", "shift+down")
            await stop("timeline", "def ")
            await screen.press("home", "u")
            await screen.see("undo this")
            await screen.press("y")
            await screen.see("↶ Undid turn 2")
            await screen.send("Ship it")
            await stop("gate", "Open this gate?", armed=True)
            await screen.press("y")
            await stop("approval", "It publishes commits", armed=True)
            await screen.press("a")
            await screen.see("It is pushed")
            await screen.settled()
            await screen.send("Check it again")
            await stop("widen", "Let it edit this too?", armed=True)
            await screen.press("n")
            await screen.see("Injection.")
            await screen.settled()
            await stop("injection", "Injection.")
            await screen.press("ctrl+t")
            await stop("authority", "CEILING")
            await screen.press("escape", "ctrl+l")
            await stop("ledger", "Type to search")
            await screen.press("escape", "f1")
            await stop("help", "Keys and commands")
            await screen.press("escape", "ctrl+p", *"se")
            await stop("palette", "/find")
            await screen.press("escape", "ctrl+f", *"runner")
            await stop("search", "older")
            await screen.press("escape", "ctrl+end")
            await screen.send("Carry on")
            await stop("budget", "The budget is spent", armed=True)
            await screen.app.screen.run_action("spend")
            await stop("spend", "cache read")
            await screen.press("escape")
            screen.app.tabs.show(await screen.app.tabs.open_another(demo.options))
            await screen.see("○ ready")
            await stop("tabs", "has its own worktree")
        async with running(without_agents(demo.workspace), None, Options(), size) as screen:
            await stop("launcher", "resume")


async def tour_loop(theme, size, capture):
    with (
        staged({**os.environ, "SENTINEL_THEME": theme}) as demo,
        looping(demo.workspace, "--budget", "0.50", "--rounds", "20", "--time", "2h", cases=8, held_at=8),
    ):
        async with running(demo.workspace, None, Options(), size, watch="") as screen:
            await screen.see("importer/long_lines.py +1")
            await screen.see("an hour")
            await screen.still()
            capture("loop", screen)
