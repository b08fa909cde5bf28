"""What a review needs of whoever opens it: a session in this process, or a screen that follows another."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from sentinel_tui.journal.events import Activity
from sentinel_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.review.scopes import ScopeName

Send = Callable[[str, str], Awaitable[str]]


class Place(NamedTuple):
    """Where the person was in a review."""

    scope: "ScopeName"
    turn: int
    path: str
    hunk: str


@dataclass
class ReviewHost:
    """The session's side of a review."""

    send: Send
    """Takes a prompt and its typed words, and may return a sentence for the person. Raises SessionError."""
    show_call: Callable[[str], bool]
    """Scrolls the transcript to a step. False if it is not there."""
    activity: Callable[[], Activity] = lambda: "idle"
    left_at: Place | None = None
    """Set by a jump to the transcript, so that the next review opens there."""


def loop_sender(workspace: Workspace, loop: str) -> Send:
    async def send(text: str, typed: str) -> str:
        from sentinel_tui.loop.comments import send_to_loop

        return await asyncio.to_thread(send_to_loop, workspace, loop, text, typed)

    return send
