"""Lets a viewer see where an attended session in another process stands, and act on it.

Answers and comments go into the journal, where the session picks them up (`loop/viewers.py`).
"""

from msgspec.structs import replace

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.cards import EXPLAIN, REJECT, Card
from sentinel_tui.journal.events import Activity, Asked, Commented, Event, Prompted, Replied
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.event_tail import EventTail
from sentinel_tui.loop.follower import Follower
from sentinel_tui.overview.status import State, Status, StatusFold
from sentinel_tui.overview.timeline import WatchedTimeline
from sentinel_tui.repo.blank import BLANK
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.workspace.person import require_person
from sentinel_tui.workspace.session_lock import opened_at
from sentinel_tui.workspace.workspace import Workspace

ACTIVITIES: dict[State, Activity] = {"waiting": "waiting", "working": "working", "ready": "idle"}
PARTLY_BLANKED = "Part of this looks like a secret, and is blanked here. To allow it, answer in the session's terminal."


class WatchedSession(Follower):
    """A viewer's handle on one attended session. `answer` and `comment` block, and raise SessionError."""

    def __init__(self, workspace: Workspace, record: SessionRecord) -> None:
        super().__init__(EventTail(workspace), record)
        self.workspace = workspace
        self.status = Status("closed")
        self.waiting: list[Asked] = []
        self.timeline: Timeline = WatchedTimeline(workspace, self._event_tail, self.id, lambda: self._turn)
        """Closed apart from the rest, since that must be awaited."""
        self._fold = StatusFold(has_check=False)
        self._turn = 0

    @property
    def activity(self) -> Activity:
        return ACTIVITIES.get(self.status.state, "stopped")

    def hear(self, event: Event) -> None:
        """Takes the session's events in order, past and new."""
        self._fold.add(event)
        if isinstance(event, Prompted):
            self._turn = event.turn

    def refresh(self) -> None:
        """Brings `status` and `waiting` up to date."""
        since = opened_at(self.workspace, self.id)
        self.status, self.waiting = self._fold.status(since, is_loop_running=False), self._fold.waiting(since)

    def answer(self, asked: Asked, value: str, text: str = "") -> None:
        require_person(self.workspace, "answer a card")
        if self._event_tail.redacted(text) != text:
            raise SessionError("Your words hold a secret, which would be blanked. Answer in the session's terminal.")
        self._event_tail.append(self.id, Replied(asked.card.id, asked.at, value, text))

    def comment(self, text: str, typed: str) -> None:
        require_person(self.workspace, "send comments")
        if opened_at(self.workspace, self.id) is None:
            raise SessionError("No terminal has this session open. Your comments are kept: resume it, then send them.")
        self._event_tail.append(self.id, Commented(text, typed))


def answerable(card: Card) -> Card:
    """The card as a viewer may answer it. Nobody should allow what they cannot read in full."""
    if BLANK not in card.subject or card.kind in ("question", "plan"):
        return card
    refusals = tuple(each for each in card.choices if each.key in (REJECT.key, EXPLAIN.key))
    return replace(card, choices=refusals, why=(PARTLY_BLANKED, *card.why), marks=(), remembers=())
