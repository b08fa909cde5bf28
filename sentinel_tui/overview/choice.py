"""Chooses what `sentinel watch` opens."""

from contextlib import closing

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import Journal, SessionRecord
from sentinel_tui.loop.event_tail import LivenessLocks, is_held
from sentinel_tui.workspace.export import search
from sentinel_tui.workspace.session_lock import opened_at
from sentinel_tui.workspace.workspace import Workspace


def record_to_watch(workspace: Workspace, prefix: str = "") -> SessionRecord | None:
    """With no id: the loop that runs, or else the session that is open, or else the latest loop.

    None stands for the overview: several of them run, or nothing does and no session is a loop.
    """
    if prefix:
        with closing(Journal(workspace.journal_file)) as journal:
            return journal.find(workspace.root, prefix, with_unprompted=True)
    records = search(workspace, with_unprompted=True)
    running = [record for record in records if _runs_as_loop(workspace, record)]
    live = running or [record for record in records if opened_at(workspace, record.id)]
    if live:
        return live[0] if len(live) == 1 else None
    prompted = [record for record in records if record.title]
    if not prompted:
        raise SessionError(
            f"There is no loop or session in {workspace.root} yet. `sentinel run` starts a loop, `sentinel` a session."
        )
    loops = [record for record in prompted if record.options.loop]
    return min(loops, key=lambda record: record.root != workspace.root, default=None)


def is_watched_as_loop(workspace: Workspace, record: SessionRecord) -> bool:
    """False for a loop that a person has taken over and has open."""
    return _runs_as_loop(workspace, record) or bool(record.options.loop and not opened_at(workspace, record.id))


def _runs_as_loop(workspace: Workspace, record: SessionRecord) -> bool:
    return bool(record.options.loop) and is_held(LivenessLocks(workspace, record.id).running)
