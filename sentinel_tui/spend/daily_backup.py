"""A copy of today's spend outside the journal, so that a daily limit holds when a damaged journal is replaced."""

import shutil
from contextlib import suppress

import msgspec

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.spend.store import SpendStore, today

_TABLES = ("days", "work")
_Rows = dict[str, list[list[str | int | float]]]


def copy_out(spend_store: SpendStore, session: str) -> None:
    """The journal is the record, so a copy that cannot be written stops nothing."""
    query = "SELECT * FROM {} WHERE day = ? AND session = ?"
    rows = {table: spend_store.run(query.format(table), (today(), session)) for table in _TABLES}
    folder = spend_store.folder / "spent" / today()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"{session}.json", msgspec.json.encode(rows), durable=False)


def carry_over(spend_store: SpendStore) -> None:
    """Takes in today's sessions that the journal does not know, and drops the copies of earlier days."""
    for folder in spend_store.folder.glob("spent/*"):
        if folder.name < today():
            shutil.rmtree(folder, ignore_errors=True)
    for copy in spend_store.folder.glob(f"spent/{today()}/*.json"):
        if spend_store.run("SELECT 1 FROM sessions WHERE id = ?", (copy.stem,)):
            continue
        # Whatever damaged the journal may have damaged a copy too.
        with suppress(OSError, msgspec.DecodeError, SessionError):
            rows = msgspec.json.decode(copy.read_bytes(), type=_Rows)
            for table in _TABLES:
                for row in rows.get(table, ()):
                    spend_store.run(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
