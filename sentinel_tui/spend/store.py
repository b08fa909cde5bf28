"""The journal's spend: every request, a roll-up by day, and the reservations of requests in flight.

Triggers keep the `days` table equal to the sum of the finished requests, so that a total never scans them. A
reservation is a request whose certainty is 'held', with a row in `holds`. Charging the request removes that row.

An allowance is what a dropped request may have taken beyond its charge. It is a further 'held' request, with no row in
`holds`, so no report counts it and nothing waits for it to end.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from time import time
from typing import IO, Any, Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import is_locked, open_locked
from sentinel_tui.spend.clock import BEAT_SECONDS, today
from sentinel_tui.spend.limits import RaiseKey, Unit
from sentinel_tui.spend.reservations import Charge
from sentinel_tui.spend.usage import Usage

PICODOLLARS = 10**12
"""Money is stored as a whole number of these, so that sums in SQL are exact."""
MAX_PICODOLLARS = 2 * 10**18
"""Above any budget, and within SQLite's integers, whatever a server reports."""
MAX_OUTPUT_RATE = 1_000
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
# Only a row that holds both real charges and equivalents has to look at its requests.
_EQUIVALENT_COST = """CASE days.equivalent WHEN 0 THEN 0 WHEN days.requests THEN days.picodollars ELSE (
    SELECT sum(request.picodollars) FROM requests AS request
    WHERE (request.session, request.day, request.model) = (days.session, days.day, days.model)
    AND request.equivalent AND request.certainty != 'held'
) END"""
SUMS = ", ".join(f"coalesce(sum({column}), 0)" for column in (*_ROLLED_UP, _EQUIVALENT_COST))
"""Selects from `days` what `Totals.of` takes."""


def _roll_up(row: str, sign: str) -> str:
    values = ", ".join(sign + value.format(row=row) for value in _ROLLED_UP.values())
    added = ", ".join(f"{name} = {name} + excluded.{name}" for name in _ROLLED_UP)
    return (
        f"INSERT INTO days SELECT {row}.day, {row}.session, {row}.model, {values} WHERE {row}.certainty != 'held'"
        f" AND {row}.input + {row}.output + {row}.cache_read + {row}.cache_write + {row}.cache_write_1h > 0"
        f" ON CONFLICT (day, session, model) DO UPDATE SET {added};"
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
_RESERVED = "holds CROSS JOIN requests USING (session, id)"
_ALLOWANCE_PREFIX = "allowance:"
ALLOWANCES = f"(SELECT * FROM requests WHERE id GLOB '{_ALLOWANCE_PREFIX}*')"


class Entry(Struct, frozen=True):
    """One model request, as it is charged or reserved."""

    request_id: str
    principal: str
    model: str
    charge: Charge
    certainty: Certainty
    is_equivalent: bool = False
    """A subscription pays, and the cost is what the API would have charged."""


class Totals(Struct, frozen=True):
    """Sums over some requests. The first four fields count requests."""

    requests: int = 0
    estimated: int = 0
    unpriced: int = 0
    equivalent: int = 0
    known_cost: Decimal = Decimal(0)
    usage: Usage = Usage()
    turns: int = 0
    seconds: float = 0
    equivalent_cost: Decimal = Decimal(0)
    """The part of `known_cost` that a subscription paid for."""

    @classmethod
    def of(cls, sums: Sequence[int], turns: int = 0, seconds: float = 0) -> "Totals":
        requests, estimated, unpriced, equivalent, cost, *counts, equivalent_cost = sums
        return cls(
            requests=requests,
            estimated=estimated,
            unpriced=unpriced,
            equivalent=equivalent,
            known_cost=_dollars(cost),
            usage=Usage(*counts),
            turns=turns,
            seconds=seconds,
            equivalent_cost=_dollars(equivalent_cost),
        )

    @property
    def charged_cost(self) -> Decimal:
        """The part of `known_cost` that is real money."""
        return self.known_cost - self.equivalent_cost

    @property
    def is_equivalent(self) -> bool:
        """Whether a subscription paid for every request."""
        return 0 < self.equivalent == self.requests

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
    """The spend tables. `run` executes one SQL statement, and raises SessionError if that fails."""

    def __init__(self, run: Callable[[str, Sequence[object]], list[Any]], folder: Path) -> None:
        self.run = run
        self.folder = folder
        self._holders = folder / "holders"
        self._liveness_locks: dict[str, IO[str]] = {}

    def close(self) -> None:
        for file in self._liveness_locks.values():
            with suppress(OSError):
                Path(file.name).unlink()
            file.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One transaction, during which no other process writes."""
        self.run("BEGIN IMMEDIATE", ())
        try:
            yield
            self.run("COMMIT", ())
        except BaseException:
            with suppress(SessionError):
                self.run("ROLLBACK", ())
            raise

    def charge(self, session: str, entry: Entry) -> None:
        """Stores a request. It counts once, on the day it began, at its latest figures.

        One that was ever reported as a real charge stays one.
        """
        row = (
            session,
            entry.request_id,
            time(),
            today(),
            entry.principal,
            entry.model,
            entry.certainty,
            entry.is_equivalent,
            _stored(entry.charge.cost),
        )
        changing = ("at", "principal", "model", "certainty", "picodollars", *_COUNTS)
        self.run(
            f"INSERT INTO requests VALUES ({', '.join('?' * (len(row) + len(_COUNTS)))})"
            f" ON CONFLICT (session, id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in changing)},"
            " equivalent = excluded.equivalent AND (equivalent OR certainty = 'held')",
            (*row, *astuple(entry.charge.usage)),
        )

    def charge_with_allowance(self, session: str, entry: Entry, allowance: Charge) -> None:
        """Stores both at once, so that no other process finds room between them."""
        held = replace(entry, request_id=_ALLOWANCE_PREFIX + entry.request_id, charge=allowance, certainty="held")
        with self.transaction():
            self.charge(session, entry)
            self.charge(session, held)

    def reserve(self, session: str, entry: Entry, *, prompt_cost: Decimal | None) -> None:
        """Stores a request's worst case. `prompt_cost` is the least that it is charged if its process dies."""
        self._lock_liveness(session)
        self.charge(session, entry)
        self.run("INSERT INTO holds VALUES (?, ?, ?, ?)", (session, entry.request_id, _stored(prompt_cost), time()))

    def reservations(self) -> list[tuple[str, Charge]]:
        """Of every session, each with the session's id."""
        rows = self.run(f"SELECT session, picodollars, input, output FROM {_RESERVED}", ())
        return [(session, Charge(Usage(*counts), cost and _dollars(cost))) for session, cost, *counts in rows]

    def charge_orphans(self, resumed: str = "") -> None:
        """Charges each dead process's request for its whole prompt, and all that it had the time to write."""
        query = f"SELECT session, id, seen - at, prompt_picodollars, picodollars, output FROM {_RESERVED}"
        for session, request, seconds, prompt, worst, cap in self.run(query, ()):
            if session == resumed or not self._is_alive(session):
                output = min(cap, math.ceil((max(seconds, 0) + 2 * BEAT_SECONDS) * MAX_OUTPUT_RATE))
                cost = worst
                if worst:
                    cost = prompt + (worst - prompt) * output // max(cap, 1)
                self.run(
                    "UPDATE requests SET certainty = 'estimated', picodollars = ?, output = ?"
                    " WHERE session = ? AND id = ? AND certainty = 'held'",
                    (cost, output, session, request),
                )

    def add_work(self, session: str, *, turns: int = 0, seconds: float = 0) -> None:
        """Adds to today's turns and time, and notes that the session's requests were still in flight now."""
        self.run(
            "INSERT INTO work VALUES (?, ?, ?, ?) ON CONFLICT (day, session)"
            " DO UPDATE SET turns = turns + excluded.turns, seconds = seconds + excluded.seconds",
            (today(), session, turns, seconds),
        )
        self.run("UPDATE holds SET seen = ? WHERE session = ?", (time(), session))

    def totals(self, by: Literal["session", "day"], key: str) -> Totals:
        """What a session or a day has spent. Reservations are not counted."""
        (sums,) = self.run(f"SELECT {SUMS} FROM days WHERE {by} = ?", (key,))
        (work,) = self.run(f"SELECT coalesce(sum(turns), 0), total(seconds) FROM work WHERE {by} = ?", (key,))
        return Totals.of(sums, *work)

    def allowances(self, by: Literal["session", "day"], key: str) -> Totals:
        """What a session's or a day's dropped requests may have taken beyond their charges."""
        ((cost, equivalent_cost, tokens),) = self.run(
            "SELECT coalesce(sum(picodollars), 0), coalesce(sum(picodollars * equivalent), 0), coalesce(sum(input), 0)"
            f" FROM {ALLOWANCES} WHERE {by} = ? AND session IN (SELECT session FROM days WHERE {by} = ?)",
            (key, key),
        )
        return Totals(known_cost=_dollars(cost), equivalent_cost=_dollars(equivalent_cost), usage=Usage(input=tokens))

    def costs(self, session: str) -> list[tuple[float, Decimal | None]]:
        """When each finished request ended and what it cost, oldest first."""
        query = "SELECT at, picodollars FROM requests WHERE session = ? AND certainty != 'held' ORDER BY at"
        return [(at, None if cost is None else _dollars(cost)) for at, cost in self.run(query, (session,))]

    def raises(self, session: str) -> dict[RaiseKey, Decimal]:
        """The limits that were raised for this session, or for today."""
        rows = self.run("SELECT scope, name, base, amount FROM raises WHERE scope IN (?, ?)", (session, today()))
        return {RaiseKey(scope, name, Decimal(base)): Decimal(amount) for scope, name, base, amount in rows}

    def save_raise(self, key: RaiseKey, amount: Decimal) -> None:
        row = (key.scope, key.name, str(key.base.normalize()), str(amount))
        self.run("REPLACE INTO raises VALUES (?, ?, ?, ?)", row)

    def meter(self, session: str) -> bytes | None:
        rows = self.run("SELECT body FROM meters WHERE session = ?", (session,))
        if not rows:
            return None
        return bytes(rows[0][0])

    def save_meter(self, session: str, body: bytes) -> None:
        self.run("REPLACE INTO meters VALUES (?, ?)", (session, body))

    def _lock_liveness(self, session: str) -> None:
        if session not in self._liveness_locks:
            try:
                self._holders.mkdir(exist_ok=True)
                self._liveness_locks[session] = open_locked(self._holders / session, shared=True)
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
    return min(math.ceil(cost * PICODOLLARS), MAX_PICODOLLARS)


def _dollars(picodollars: int) -> Decimal:
    return Decimal(picodollars) / PICODOLLARS
