"""Folds a loop's events into where it stands. Draws nothing."""

from time import time
from typing import Literal

from msgspec.structs import replace

from sentinel_tui.journal import events
from sentinel_tui.journal.cards import Card
from sentinel_tui.loop.prompts import as_of_now, summary_text
from sentinel_tui.spend.limits import Amounts
from sentinel_tui.ui.spend.limits import Kind, LimitGauge, limits

State = Literal["starting", "running", "paused", "killed", "done", "failed", "budget", "stuck", "stopped", "needs you"]
RECENT_ROUNDS = 10


class LoopStatus:
    """Where a loop stands: its state, rounds, inbox and pace."""

    def __init__(self, meter: events.Metered) -> None:
        self.meter = meter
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
            case events.Metered():
                self.meter = event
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
        if self.end and self.end.needs_answers:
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

    @property
    def seconds(self) -> float:
        """The clock runs on between two readings of the meter."""
        if self.state == "running":
            elapsed = max(time() - self.meter.at, 0)
        else:
            elapsed = 0
        return self.meter.seconds + (elapsed)

    def limits(self) -> list[LimitGauge]:
        return limits(replace(self.meter, seconds=self.seconds))

    def rates(self) -> dict[Kind, float]:
        """What a second of work uses of each limit. Tokens are not kept by round, so theirs is the whole run's."""
        meter, older = self.meter, self.rounds[:-RECENT_ROUNDS]
        rates: dict[Kind, float] = {"time": 1}
        if (seconds := self.seconds - sum(each.seconds for each in older)) >= 1:
            rates["tokens"] = meter.usage.total / self.seconds
            rates["turns"] = (len(self.rounds) - len(older)) / seconds
            if meter.cost is not None:
                rates["dollars"] = rates["today"] = float(meter.cost - sum(each.cost or 0 for each in older)) / seconds
        return rates

    def next_limit(self) -> tuple[float, Kind] | None:
        """The limit that this pace meets first, and in how many seconds."""
        rates = self.rates()
        return min(
            (
                (max(float(limit.most) - float(limit.used), 0) / rates[limit.kind], limit.kind)
                for limit in self.limits()
                if limit.most and limit.used is not None and rates.get(limit.kind)
            ),
            default=None,
        )
