"""Folds a loop's events into where it stands, for whoever watches it."""

from typing import Literal

from msgspec.structs import replace

from sentinel_tui.journal import events
from sentinel_tui.journal.cards import Card
from sentinel_tui.loop.prompts import NEEDS_YOU, as_of_now, summary_text
from sentinel_tui.spend.limits import Amounts

State = Literal["starting", "running", "paused", "killed", "done", "failed", "budget", "stuck", "stopped", "needs you"]


class LoopState:
    """Where a loop stands: its state, rounds and inbox."""

    def __init__(self) -> None:
        self.start: events.LoopStarted | None = None
        self.pause: events.LoopPaused | None = None
        self.end: events.LoopEnded | None = None
        self.agent: events.Started | None = None
        self.rounds: list[events.RoundEnded] = []
        self.inbox: dict[str, Card] = {}
        self.is_alive = True
        self._is_held = False

    def add(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self.agent = event
            case events.LoopStarted():
                self.start, self.pause, self.end, self.is_alive = event, None, None, True
                self._is_held = False
            case events.Steered(order="pause" | "resume"):
                self._is_held = event.order == "pause"
            case events.RoundEnded():
                self.rounds.append(event)
            case events.Parked():
                self.inbox[event.id] = replace(event.card, id=event.id)
            case events.Unparked():
                self.inbox.pop(event.id, None)
            case events.LoopPaused():
                self.pause = event
            case events.LoopResumed():
                self.pause = None
            case events.LoopEnded():
                self.pause, self.end = None, event

    @property
    def state(self) -> State:
        if self.end and self.end.outcome == "stuck":
            if self.higher_limits:
                return "budget"
            if self.end.needs_answers or self.end.headline.startswith(NEEDS_YOU):
                return "needs you"
        if self.end:
            return self.end.outcome
        if not self.is_alive:
            return "killed"
        if self.pause:
            return "paused"
        if self.start:
            return "running"
        return "starting"

    @property
    def is_over(self) -> bool:
        return self.end is not None or not self.is_alive

    @property
    def summary(self) -> str:
        if not self.end:
            return ""
        return summary_text(*as_of_now(self.end, len(self.inbox)))

    @property
    def higher_limits(self) -> Amounts:
        """If it ended at limits, the amounts that would let it go on."""
        return self.end.limits_to_go_on if self.end else {}

    @property
    def round(self) -> int:
        """The one under way, or next."""
        if self.rounds:
            return self.rounds[-1].round + 1
        return 1

    @property
    def is_at_limit(self) -> bool:
        """Whether it has paused at a limit, where it waits for a raise for as long as someone watches."""
        return self.state == "paused" and bool(self.pause and self.pause.until is None) and not self._is_held
