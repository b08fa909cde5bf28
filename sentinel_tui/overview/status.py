"""Folds one session's events into its state, what it waits for, and its check."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.journal import events
from sentinel_tui.journal.cards import Card
from sentinel_tui.loop.state import LoopState

State = Literal[
    "waiting", "working", "ready", "paused", "closed", "killed", "done", "failed", "budget", "stuck", "stopped"
]
Check = Literal["none", "not run", "passed", "failed"]
MAX_SUBJECT = 300
TELLING_EVENTS = (
    events.Prompted,
    events.TurnEnded,
    events.Asked,
    events.Answered,
    events.Checked,
    events.LoopStarted,
    events.LoopPaused,
    events.LoopResumed,
    events.LoopEnded,
    events.Steered,
    events.Parked,
    events.Unparked,
)
"""The only events that `StatusFold` needs."""


class Status(Struct, frozen=True):
    """Where one session stands."""

    state: State
    waits_for: str = ""
    check: Check = "none"
    is_loop: bool = False
    """False for a loop that a person has taken over."""
    is_open: bool = False
    """Some process has it open."""

    @property
    def kind(self) -> str:
        return "loop" if self.is_loop else "session"


class StatusFold:
    """Takes a session's events in order."""

    def __init__(self, *, has_check: bool) -> None:
        self._loop = LoopState()
        self._check: Check = "not run" if has_check else "none"
        self._unended_turn: events.Prompted | None = None
        self._asked: dict[str, events.Asked] = {}
        self._is_taken_over = False

    def add(self, event: events.Event) -> None:
        self._loop.add(event)
        match event:
            case events.Prompted():
                self._unended_turn = event
                self._is_taken_over = self._loop.end is not None
            case events.TurnEnded():
                self._unended_turn = None
            case events.Asked():
                self._asked[event.card.id] = event
            case events.Answered():
                self._asked.pop(event.card, None)
            case events.Checked():
                self._check = "passed" if event.passed else "failed"
            case events.LoopStarted():
                self._is_taken_over = False

    def status(self, opened_at: float | None, *, is_loop_running: bool) -> Status:
        """`opened_at` is when the process that has the session open took it, if one has."""
        is_left_as_loop = opened_at is None and self._loop.start is not None and not self._is_taken_over
        is_loop = is_loop_running or is_left_as_loop
        if is_loop:
            self._loop.is_alive = is_loop_running
            state, waits_for = self._as_loop()
        else:
            state, waits_for = self._as_attended(opened_at)
        return Status(state, waits_for, self._check, is_loop, is_open=is_loop_running or opened_at is not None)

    def waiting(self, opened_at: float | None) -> list[events.Asked]:
        """The cards that an attended session waits on."""
        if opened_at is None:
            return []
        # A killed process leaves its turn and its cards unended. Those are older than the present one's lock.
        return [asked for asked in self._asked.values() if asked.at >= opened_at]

    def _as_loop(self) -> tuple[State, str]:
        loop = self._loop
        state, waits_for = loop.state, _questions(list(loop.inbox.values()))
        if loop.pause and state == "paused":
            return "waiting" if loop.is_at_limit else "paused", loop.pause.why
        if state == "starting" or state == "running":
            return "working", waits_for
        if state == "needs you":
            return "waiting" if waits_for else "stopped", waits_for
        return state, waits_for

    def _as_attended(self, opened_at: float | None) -> tuple[State, str]:
        if opened_at is None:
            return "killed" if self._unended_turn else "closed", ""
        if cards := [asked.card for asked in self.waiting(opened_at)]:
            return "waiting", _questions(cards)
        if self._unended_turn and self._unended_turn.at >= opened_at:
            return "working", ""
        return "ready", ""


def _questions(cards: list[Card]) -> str:
    if not cards:
        return ""
    first = f"{' '.join(cards[0].subject[:MAX_SUBJECT].split())} · {cards[0].title}"
    if len(cards) > 1:
        return f"{first} (and {len(cards) - 1} more)"
    return first
