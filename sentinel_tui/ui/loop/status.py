"""A loop's state together with its meter and its pace. Draws nothing."""

from time import time

from msgspec.structs import replace

from sentinel_tui.journal import events
from sentinel_tui.journal.gauges import Kind, LimitGauge, limits
from sentinel_tui.loop.state import LoopState

RECENT_ROUNDS = 10


class LoopStatus(LoopState):
    """Adds what the loop has used of its limits, and how fast."""

    def __init__(self, meter: events.Metered) -> None:
        super().__init__()
        self.meter = meter

    def add(self, event: events.Event) -> None:
        super().add(event)
        if isinstance(event, events.Metered):
            self.meter = event

    @property
    def seconds(self) -> float:
        """The clock runs on between two readings of the meter."""
        if self.state == "running":
            return self.meter.seconds + max(time() - self.meter.at, 0)
        return self.meter.seconds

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
