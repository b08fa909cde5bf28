"""Lists a repository's sessions and loops with their status, again and again at little cost."""

from msgspec import Struct

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.meter import stored_meter
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.event_tail import EventTail, LivenessLocks, is_held
from sentinel_tui.overview.status import TELLING_EVENTS, Status, StatusFold
from sentinel_tui.workspace.export import search
from sentinel_tui.workspace.session_lock import opened_at
from sentinel_tui.workspace.workspace import Workspace


class Row(Struct, frozen=True):
    """One session or loop."""

    record: SessionRecord
    status: Status
    meter: Metered


class _Known(Struct):
    """What has been read of one session."""

    fold: StatusFold
    last_seen: int = 0
    row: Row | None = None


class Survey:
    """Each `read` takes in only the events that are new. It blocks, and raises SessionError."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._event_tail = EventTail(workspace)
        self._known: dict[str, _Known] = {}
        self._last_seen = self._event_tail.end()

    def close(self) -> None:
        self._event_tail.close()

    def read(self, words: str = "") -> list[Row]:
        """Those that are open come first, and then the newest. With `words`, only those that hold them all."""
        end = self._event_tail.end()
        for session in self._event_tail.changed_since(self._last_seen) & self._known.keys():
            self._known[session].row = None
        self._last_seen = end
        rows = [self._row(record) for record in search(self._workspace, words)]
        return sorted(rows, key=lambda row: (not row.status.is_open, -row.record.started))

    def _row(self, record: SessionRecord) -> Row:
        if record.id not in self._known:
            self._known[record.id] = _Known(StatusFold(has_check=bool(record.options.until)))
        known = self._known[record.id]
        # The locks are tested before the events are read, so that one which ends meanwhile is not taken for killed.
        since = opened_at(self._workspace, record.id)
        if known.row and since is None and not known.row.status.is_open:
            return known.row
        is_loop_running = is_held(LivenessLocks(self._workspace, record.id).running)
        events, known.last_seen = self._event_tail.after(record.id, known.last_seen, *TELLING_EVENTS)
        for event in events:
            known.fold.add(event)
        status = known.fold.status(since, is_loop_running=is_loop_running)
        known.row = Row(record, status, stored_meter(self._event_tail, record.id, record.options))
        return known.row
