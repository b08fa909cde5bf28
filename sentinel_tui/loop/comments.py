"""Takes a review's comments to a loop, whichever process runs it."""

from contextlib import closing

from sentinel_tui.journal.events import Commented
from sentinel_tui.loop.event_tail import EventTail, LivenessLocks, is_held
from sentinel_tui.workspace.person import require_person
from sentinel_tui.workspace.workspace import Workspace


def send_to_loop(workspace: Workspace, loop: str, text: str, typed: str) -> str:
    """Returns a sentence that says when the agent gets them. `loop` is a whole id. Raises SessionError."""
    require_person(workspace, "send comments to a loop")
    with closing(EventTail(workspace)) as event_tail:
        event_tail.append(loop, Commented(text, typed))
    if is_held(LivenessLocks(workspace, loop).running):
        return "The agent gets your comments in its next round."
    return f"The agent gets your comments when the loop goes on: sentinel run --resume {loop}"
