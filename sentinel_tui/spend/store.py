"""The journal's spend: every request, a roll-up by day, and the holds of requests in flight."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from time import time
from typing import IO, Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import is_locked, open_locked
from sentinel_tui.spend.reservations import Charge, Unit
from sentinel_tui.spend.usage import Usage

PICODOLLARS = 10**12
"""Money is stored as a whole number of these, so that sums in SQL are exact."""
MAX_REQUEST = 2 * 10**18
"""Above any budget, and within SQLite's integers, whatever a server reports."""
BEAT_SECONDS = 1
FASTEST_OUTPUT = 1_000
"""Tokens a second. It bounds what a request wrote before its process was killed."""

Certainty = Literal["held", "estimated", "exact"]

_COUNTS = Usage.__struct_fields__
_ROLLED_UP = {
    "requests": "1",
    "estimated": "({row}.certainty != 'exact')",
    "unpriced": "({row}.picodollars IS NULL)",
    "equivalent": "{row}.equivalent",
    "picodollars": "coalesce({row}.picodollars, 0)",
    **{name: f"{{row}}.{name}" for name in _COUNTS},
}
SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in _ROLLED_UP)
"""Selects from `days` what `Totals.of` takes."""


def _roll_up(row: str, sign: str) -> str:
    values = ", ".join(sign + value.format(row=row) for value in _ROLLED_UP.values())
    added = ", ".join(f"{name} = {name} + excluded.{name}" for name in _ROLLED_UP)
    return (
        f"INSERT INTO days SELECT {row}.day, {row}.session, {row}.model, {values} WHERE {row}.certainty != 'held'"
        f" AND {row}.input + {row}.output + {row}.cache_read + {row}.cache_write + {row}.cache_write_1h > 0"
        f" ON CONFLICT DO UPDATE SET {added};"
    )


SCHEMA = f"""
CREATE TABLE IF NOT EXISTS requests (
    session TEXT NOT NULL, id TEXT NOT NULL, at REAL NOT NULL, day TEXT NOT NULL, principal TEXT NOT NULL,
    model TEXT NOT NULL, certainty TEXT NOT NULL, equivalent INTEGER NOT NULL, picodollars INTEGER,
    {", ".join(f"{name} INTEGER NOT NULL" for name in _COUNTS)}, PRIMARY KEY (session, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS holds (
    session TEXT NOT NULL, id TEXT NOT NULL, prompt_picodollars INTEGER, seen REAL NOT NULL, PRIMARY KEY (session, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS days (
    day TEXT NOT NULL, session TEXT NOT NULL, model TEXT NOT NULL,
    {", ".join(f"{name} INTEGER NOT NULL" for name in _ROLLED_UP)}, PRIMARY KEY (day, session, model)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS days_by_session ON days (session);
CREATE TRIGGER IF NOT EXISTS request_added AFTER INSERT ON requests BEGIN {_roll_up("new", "")} END;
CREATE TRIGGER IF NOT EXISTS request_changed AFTER UPDATE ON requests BEGIN
    {_roll_up("old", "-")} {_roll_up("new", "")}
    DELETE FROM holds WHERE session = new.session AND id = new.id;
END;
CREATE TABLE IF NOT EXISTS work (
    day TEXT NOT NULL, session TEXT NOT NULL, turns INTEGER NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (day, session)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS work_by_session ON work (session);
CREATE TABLE IF NOT EXISTS raises (
    scope TEXT NOT NULL, name TEXT NOT NULL, base TEXT NOT NULL, amount TEXT NOT NULL, PRIMARY KEY (scope, name, base)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS meters (session TEXT PRIMARY KEY, body BLOB NOT NULL);
"""
_HELD = "holds CROSS JOIN requests USING (session, id)"


def today() -> str:
    return date.today().isoformat()


class Totals(Struct, frozen=True):
    requests: int = 0
    estimated: int = 0
    unpriced: int = 0
    equivalent: int = 0
    """These three count requests too."""
    known_cost: Decimal = Decimal(0)
    usage: Usage = Usage()
    turns: int = 0
    seconds: float = 0

    @classmethod
    def of(cls, sums: Sequence[int], turns: int = 0, seconds: float = 0) -> "Totals":
        requests, estimated, unpriced, equivalent, cost, *counts = sums
        return cls(requests, estimated, unpriced, equivalent, _dollars(cost), Usage(*counts), turns, seconds)

    @property
    def cost(self) -> Decimal | None:
        if self.unpriced:
            return None
        return self.known_cost

    def amount(self, unit: Unit) -> Decimal:
        if unit == "dollars":
            return self.known_cost
        return Decimal({"tokens": self.usage.total, "turns": self.turns, "time": self.seconds}[unit])


class SpendStore:
    def __init__(self, run: Callable[[str, Sequence[object]], list[Any]], folder: Path) -> None:
        self.run = run
        self.folder = folder
        self._holders = folder / "holders"
        self._liveness_of_lifecycle: dict[str, IO[str]] = {}

    def close(self) -> None:
        for sign in self._liveness_of_lifecycle.values():
            with suppress(OSError):
                Path(sign.name).unlink()
            sign.close()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """One transaction, during which no other process writes."""
        self.run("BEGIN IMMEDIATE", ())
        try:
            yield
            self.run("COMMIT", ())
        except BaseException:
            with suppress(SessionError):
                self.run("ROLLBACK", ())
            raise

    def charge(
        self, session: str, request: str, who: tuple[str, str], charge: Charge, certainty: Certainty, equivalent: bool
    ) -> None:
        """`who` is a principal and a model. A request counts once, on the day it began, at its latest figures."""
        row = (session, request, time(), today(), *who, certainty, equivalent, _stored(charge.cost))
        changing = ("at", "principal", "model", "certainty", "picodollars", *_COUNTS)
        self.run(
            f"INSERT INTO requests VALUES ({', '.join('?' * (len(row) + len(_COUNTS)))})"
            f" ON CONFLICT DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in changing)}",
            (*row, *astuple(charge.usage)),
        )

    def hold(self, session: str, request: str, who: tuple[str, str], worst: Charge, prompt_alone: Charge) -> None:
        self._show_lifecycle(session)
        self.charge(session, request, who, worst, "held", equivalent=False)
        self.run("INSERT INTO holds VALUES (?, ?, ?, ?)", (session, request, _stored(prompt_alone.cost), time()))

    def holds(self) -> list[tuple[str, Charge]]:
        """Every session's."""
        rows = self.run(f"SELECT session, picodollars, input, output FROM {_HELD}", ())
        return [(session, Charge(Usage(*counts), cost and _dollars(cost))) for session, cost, *counts in rows]

    def settle_orphans(self, resumed: str = "") -> None:
        """Charges each dead process's request for its whole prompt, and all that it had the time to write."""
        query = f"SELECT session, id, seen - at, prompt_picodollars, picodollars, output FROM {_HELD}"
        for session, request, seconds, prompt, worst, cap in self.run(query, ()):
            if session == resumed or not self._is_alive(session):
                output = min(cap, math.ceil((max(seconds, 0) + 2 * BEAT_SECONDS) * FASTEST_OUTPUT))
                cost = worst and prompt + (worst - prompt) * output // max(cap, 1)
                self.run(
                    "UPDATE requests SET certainty = 'estimated', picodollars = ?, output = ?"
                    " WHERE session = ? AND id = ? AND certainty = 'held'",
                    (cost, output, session, request),
                )

    def worked(self, session: str, turns: int, seconds: float) -> None:
        self.run(
            "INSERT INTO work VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET turns = turns + excluded.turns, seconds = seconds + excluded.seconds",
            (today(), session, turns, seconds),
        )
        self.run("UPDATE holds SET seen = ? WHERE session = ?", (time(), session))

    def totals(self, by: Literal["session", "day"], key: str) -> Totals:
        """Without the holds."""
        (sums,) = self.run(f"SELECT {SUMS} FROM days WHERE {by} = ?", (key,))
        (work,) = self.run(f"SELECT coalesce(sum(turns), 0), total(seconds) FROM work WHERE {by} = ?", (key,))
        return Totals.of(sums, *work)

    def costs(self, session: str) -> list[tuple[float, Decimal | None]]:
        """When each finished request ended and what it cost, oldest first."""
        query = "SELECT at, picodollars FROM requests WHERE session = ? AND certainty != 'held' ORDER BY at"
        return [(at, None if cost is None else _dollars(cost)) for at, cost in self.run(query, (session,))]

    def raised(self, scope: str, name: str, base: Decimal) -> Decimal | None:
        query = "SELECT amount FROM raises WHERE scope = ? AND name = ? AND base = ?"
        rows = self.run(query, (scope, name, str(base.normalize())))
        if not rows:
            return None
        return Decimal(rows[0][0])

    def note_raised(self, scope: str, name: str, base: Decimal, amount: Decimal) -> None:
        self.run("REPLACE INTO raises VALUES (?, ?, ?, ?)", (scope, name, str(base.normalize()), str(amount)))

    def meter(self, session: str) -> bytes | None:
        rows = self.run("SELECT body FROM meters WHERE session = ?", (session,))
        return rows[0][0] if rows else None

    def note_meter(self, session: str, body: bytes) -> None:
        self.run("REPLACE INTO meters VALUES (?, ?)", (session, body))

    def _show_lifecycle(self, session: str) -> None:
        if session not in self._liveness_of_lifecycle:
            try:
                self._holders.mkdir(exist_ok=True)
                self._liveness_of_lifecycle[session] = open_locked(self._holders / session, shared=True)
            except OSError as error:
                raise SessionError(f"Cannot write to {self._holders}: {error.strerror}.") from error

    def _is_alive(self, session: str) -> bool:
        try:
            return is_locked(self._holders / session)
        except OSError:
            return True


def _stored(cost: Decimal | None) -> int | None:
    if cost is None:
        return None
    return min(math.ceil(cost * PICODOLLARS), MAX_REQUEST)


def _dollars(picodollars: int) -> Decimal:
    return Decimal(picodollars) / PICODOLLARS
