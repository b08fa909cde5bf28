"""A copy of today's spend outside the journal, so that a daily limit holds when a damaged journal is replaced."""

import shutil
from contextlib import suppress

import msgspec

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.spend.clock import today
from sentinel_tui.spend.store import ALLOWANCES, SpendStore

_TABLES = {"days": "days", "work": "work", "requests": ALLOWANCES}
"""Each with the rows of it that are copied."""
_Rows = dict[str, list[list[str | int | float]]]


def back_up(store: SpendStore, session: str) -> None:
    """Copies a session's spend of today to a file. A failure stops nothing, since the journal is the record."""
    query = "SELECT * FROM {} WHERE day = ? AND session = ?"
    rows = {table: store.run(query.format(copied), (today(), session)) for table, copied in _TABLES.items()}
    folder = store.folder / "spent" / today()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"{session}.json", msgspec.json.encode(rows), durable=False)


def restore_backups(store: SpendStore) -> None:
    """Takes in today's sessions that the journal does not know, and drops the copies of earlier days."""
    for folder in store.folder.glob("spent/*"):
        if folder.name < today():
            shutil.rmtree(folder, ignore_errors=True)
    for copy in store.folder.glob(f"spent/{today()}/*.json"):
        if store.run("SELECT 1 FROM sessions WHERE id = ?", (copy.stem,)):
            continue
        # Whatever damaged the journal may have damaged a copy too.
        with suppress(OSError, msgspec.DecodeError, SessionError):
            rows = msgspec.json.decode(copy.read_bytes(), type=_Rows)
            for table in _TABLES:
                for row in rows.get(table, ()):
                    store.run(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
