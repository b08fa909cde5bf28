"""The SQLite file that holds every session's events and spend. Many processes share it."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any

import msgspec

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Decided, Stored
from sentinel_tui.journal.options import Options
from sentinel_tui.repo.files import open_locked
from sentinel_tui.spend import store as spend_store

if TYPE_CHECKING:
    from sentinel_tui.journal.redaction import Redactor
    from sentinel_tui.repo.live_secrets import LiveSecrets

VERSION = 1
LOCK_TIMEOUT = 30
"""Seconds that a write waits for another process."""
_NOT_DAMAGE = tuple(f"SQLITE_{each}" for each in "BUSY LOCKED READONLY IOERR FULL CANTOPEN PERM NOMEM TOOBIG".split())

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    id TEXT PRIMARY KEY, root BLOB NOT NULL, title TEXT NOT NULL, options BLOB NOT NULL,
    started REAL NOT NULL, updated REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS sessions_by_root ON sessions (root, updated);
CREATE TABLE IF NOT EXISTS conversations (session TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY, session TEXT NOT NULL, type TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_session ON events (session, number);
{spend_store.SCHEMA}
PRAGMA user_version = {VERSION};
COMMIT;
"""


class SessionRecord(msgspec.Struct, frozen=True):
    """One row of the sessions table."""

    id: str
    root: Path
    title: str
    options: Options
    started: float
    updated: float


def _connect(path: Path) -> sqlite3.Connection:
    if path.exists() and not os.access(path.parent, os.W_OK):
        # SQLite cannot make the files of a write-ahead log there, but it can read those that a kill left.
        how = "immutable=1"
        if os.path.exists(f"{path}-wal"):
            how = "mode=ro"
        return sqlite3.connect(f"{path.as_uri()}?{how}", uri=True, isolation_level=None, check_same_thread=False)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    return sqlite3.connect(path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)


class Journal:
    """Reads and writes the journal. Each thread has its own connection, so no read waits behind a blocked write."""

    def __init__(self, path: Path, redactor: "Redactor | None" = None) -> None:
        """A journal that is only read needs no redactor."""
        self.path = path
        self._redactor = redactor
        self.blank: Callable[[str], str] = redactor or str
        """Redacts JSON text."""
        self.spend = spend_store.SpendStore(self._run, path.parent)
        self._connections: dict[int, sqlite3.Connection] = {}
        self._is_closed = False
        try:
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise SessionError(f"The journal {path} is from a newer Sentinel (format {version}). Upgrade Sentinel.")
            if version == 0:
                self._create()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            raise self._error(error) from error

    def close(self) -> None:
        self._is_closed = True
        for connection in list(self._connections.values()):
            connection.close()
        self.spend.close()

    def transaction(self) -> AbstractContextManager[None]:
        return self.spend.transaction()

    def begin(self, session: str, root: Path, options: Options) -> None:
        """Adds a session, or stores the changed options of one that is there."""
        self._run(
            "INSERT INTO sessions VALUES (?, ?, '', ?, ?, ?) ON CONFLICT (id) DO UPDATE SET options = excluded.options",
            (session, os.fsencode(root), self._encode(options), time(), time()),
        )

    def touch(self, session: str, prompt: str) -> None:
        """Marks a session as used now. Its first prompt is its title."""
        title = self.redacted(" ".join(prompt[:2000].split()))[:200]
        self._run(
            "UPDATE sessions SET updated = ?, title = CASE title WHEN '' THEN ? ELSE title END WHERE id = ?",
            (time(), title, session),
        )

    def move_sessions(self, old: Path, new: Path) -> None:
        self._run("UPDATE sessions SET root = ? WHERE root = ?", (os.fsencode(new), os.fsencode(old)))

    def sessions(
        self, root: Path | None, limit: int = 20, prefix: str = "", *, with_unprompted: bool = False
    ) -> list[SessionRecord]:
        """The sessions that got a prompt, or all, newest first."""
        rows = self._run(
            "SELECT * FROM sessions WHERE (:all OR title != '') AND (:root IS NULL OR root = :root)"
            " AND substr(id, 1, length(:prefix)) = :prefix ORDER BY updated DESC LIMIT :limit",
            {"root": root and os.fsencode(root), "prefix": prefix, "limit": limit, "all": with_unprompted},
        )
        return [
            SessionRecord(name, Path(os.fsdecode(tree)), title, self._decode(options, Options), started, updated)
            for name, tree, title, options, started, updated in rows
        ]

    def find(self, root: Path, prefix: str, *, with_unprompted: bool = False) -> SessionRecord:
        """The session whose id starts with `prefix`, or with none the latest in `root`."""
        if prefix:
            found = self.sessions(None, 2, prefix, with_unprompted=with_unprompted)
        else:
            found = self.sessions(root, 1, with_unprompted=with_unprompted)
        if not found:
            if prefix:
                what = f"with the id {prefix!r}"
            else:
                what = f"in {root} yet"
            raise SessionError(f"There is no session {what}. `sentinel log --sessions` lists them.")
        if len(found) > 1:
            raise SessionError(f"Several sessions start with {prefix!r}. Give more of the id.")
        return found[0]

    def mentions(self, session: str, word: str) -> bool:
        """Whether a prompt, a reply or a call holds `word`. ASCII letters match in either case."""
        query = (
            "SELECT 1 FROM events WHERE session = ? AND type IN ('Prompted', 'Interjected', 'Said', 'Called')"
            " AND instr(lower("
            "coalesce(json_extract(CAST(body AS TEXT), '$.text'), json_extract(CAST(body AS TEXT), '$.summary'))"
            "), lower(?)) LIMIT 1"
        )
        return bool(self._run(query, (session, word.encode(errors="replace").decode())))

    def append(self, session: str, event: Stored) -> None:
        row = (session, type(event).__name__, self._encode(event))
        self._run("INSERT INTO events (session, type, body) VALUES (?, ?, ?)", row)

    def events(
        self, session: str, since_last: type[Stored] | None = None, only: type[Stored] | None = None
    ) -> list[Stored]:
        """All of a session's events, those from the last one of a type onwards, or those of one type."""
        last = "SELECT number FROM events WHERE session = :session AND type = :type ORDER BY number DESC LIMIT 1"
        rows = self._run(
            f"SELECT body FROM events WHERE session = :session AND number >= coalesce(({last}), 0)"
            " AND type = coalesce(:only, type) ORDER BY number",
            {"session": session, "type": since_last and since_last.__name__, "only": only and only.__name__},
        )
        events: list[Stored] = self._decode(b"[%b]" % b",".join(body for (body,) in rows), list[Stored])
        return events

    def decisions(self, session: str) -> Iterator[Decided]:
        query = "SELECT body FROM events WHERE session = ? AND type = 'Decided' ORDER BY number"
        return (self._decode(body, Decided) for (body,) in self._run(query, (session,)))

    def remember(self, session: str, conversation: bytes) -> None:
        body = conversation
        if self._redactor:
            body = self._redactor.again(conversation.decode()).encode()
        self._run("REPLACE INTO conversations VALUES (?, ?)", (session, body))

    def forget(self, session: str) -> None:
        self._run("DELETE FROM conversations WHERE session = ?", (session,))

    def conversation(self, session: str) -> bytes | None:
        rows = self._run("SELECT body FROM conversations WHERE session = ?", (session,))
        if not rows:
            return None
        return bytes(rows[0][0])

    @property
    def secrets(self) -> "LiveSecrets":
        """The secrets that are blanked in what is stored."""
        assert self._redactor, "A journal that is only read knows no secrets."
        return self._redactor.secrets

    def redacted(self, text: str) -> str:
        """`text` as the journal would store it, for what is kept elsewhere."""
        return str(json.loads(self._encode(text)))

    @property
    def _database(self) -> sqlite3.Connection:
        """The calling thread's connection."""
        if self._is_closed:
            raise sqlite3.ProgrammingError("it is closed")
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = _connect(self.path)
            self._connections[thread].execute("PRAGMA synchronous = NORMAL")
        return self._connections[thread]

    def _create(self) -> None:
        # SQLite does not wait for a busy file when it changes the journal mode, so first starts take turns.
        with open_locked(self.path.with_suffix(".lock")):
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.executescript(_SCHEMA)

    def _encode(self, value: object) -> bytes:
        # File names may hold bytes that are not UTF-8, which JSON cannot carry.
        return self.blank(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode(errors="replace")

    def _decode(self, body: bytes, kind: Any) -> Any:
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            raise self._error(error) from error

    def _run(self, statement: str, values: Sequence[object] | dict[str, object]) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            raise self._error(error) from error

    def _error(self, error: Exception) -> SessionError:
        code = getattr(error, "sqlite_errorname", "")
        damaged = not (isinstance(error, OSError | sqlite3.ProgrammingError) or code.startswith(_NOT_DAMAGE))
        step = "Check its folder's free space and permissions"
        if damaged:
            step = "Move it aside to start a new one"
        return SessionError(f"Cannot use the journal {self.path}: {error}. {step}.")
