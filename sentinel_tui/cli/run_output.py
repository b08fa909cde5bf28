"""A run's events on standard output, as plain lines or as JSON."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime

import msgspec

from sentinel_tui.journal import events
from sentinel_tui.loop.failures import failure_lines
from sentinel_tui.loop.prompts import counted
from sentinel_tui.policy.calls import CHECK_TOOL
from sentinel_tui.printable import printable
from sentinel_tui.spend.format import dollars, duration

MAX_LINE = 400


class _Output:
    """Redacts events and writes lines."""

    def __init__(self, session: str, redact: Callable[[str], str]) -> None:
        self._session = session
        self._redact = redact

    def _blanked(self, event: events.Event) -> dict[str, object]:
        return dict(json.loads(self._redact(json.dumps(msgspec.to_builtins(event), ensure_ascii=False))))

    def _write(self, line: str) -> None:
        """Unbuffered, and the run goes on when its reader has gone."""
        rest = f"{line}\n".encode(errors="replace")
        with suppress(OSError), open(1, "wb", buffering=0, closefd=False) as stream:
            while rest and sys.stdout:
                rest = rest[stream.write(rest) or 0 :]


class JsonLines(_Output):
    """Prints each event as one JSON object."""

    _totals: tuple[object, ...] = ()

    def show(self, event: events.Event) -> None:
        """Pieces of a stream are left out: a secret that spans two of them could not be blanked."""
        if isinstance(event, events.Metered) and (event.usage, event.cost, event.plan_windows) != self._totals:
            self._totals = (event.usage, event.cost, event.plan_windows)
        elif isinstance(event, events.Passing):
            return
        self._write(json.dumps({"session": self._session, **self._blanked(event)}, separators=(",", ":")))


class PlainLines(_Output):
    """Prints the main events as short lines, each with its time."""

    _has_named_agent = False

    def __init__(self, session: str, redact: Callable[[str], str], past: Iterable[events.Event]) -> None:
        super().__init__(session, redact)
        self._cards = {each.id: each.card for each in past if isinstance(each, events.Parked)}

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Passing) or not self._line(event):
            return
        event = msgspec.convert(self._blanked(event), type(event))
        if isinstance(event, events.Parked):
            self._cards[event.id] = event.card
        if isinstance(event, events.LoopEnded):
            self._write(f"\n{printable(event.summary)}")
        else:
            self._write(f"{datetime.fromtimestamp(event.at):%H:%M:%S}  {printable(self._line(event), lines=False)}")
        self._has_named_agent |= isinstance(event, events.Started)

    def _line(self, event: events.Event) -> str:
        match event:
            case events.LoopStarted():
                if event.until:
                    until = f", until `{event.until}` passes"
                else:
                    until = ""
                return f"Run {self._session}{until}. Limits: {event.limits}."
            case events.Started() if not self._has_named_agent:
                if event.scripted:
                    return f"Agent: {event.agent} {event.model} (scripted)"
                return f"Agent: {event.agent} {event.model}"
            case events.Said(thinking=False):
                return f"  {event.principal}: {_brief(event.text)}"
            case events.Decided(allowed=True) if event.tool != CHECK_TOOL:
                return f"  {event.tool} {_brief(event.summary)}"
            case events.Decided(allowed=False):
                return f"  refused: {event.tool} {_brief(event.summary)}: {_brief(event.reason)}"
            case events.Noticed():
                if event.level == "info":
                    return event.text
                return f"{event.level}: {event.text}"
            case events.Checked(passed=False):
                return f"The check fails: {_brief(' | '.join(failure_lines(event.output)))}"
            case events.RoundEnded():
                if event.cost is None:
                    cost = "price unknown"
                else:
                    cost = dollars(event.cost)
                return f"Round {event.round}: {cost}, {duration(event.seconds)}, {counted(event.files, 'file')} changed"
            case events.Parked():
                return f"Parked as {event.id}. `sentinel inbox {event.id}` shows it."
            case events.Unparked():
                card = self._cards.get(event.id)
                return f"You answered {event.id}: {card.label_of(event.value) if card else event.value}."
            case events.LoopPaused():
                if event.until:
                    until = f" until {datetime.fromtimestamp(event.until):%H:%M:%S}"
                else:
                    until = ""
                return f"Waiting{until}. {event.why}"
            case events.LoopEnded():
                return event.summary
        return ""


def _brief(text: str) -> str:
    line = " ".join(text[: 2 * MAX_LINE].split())
    if len(line) <= MAX_LINE:
        return line
    return f"{line[:MAX_LINE]}…"
