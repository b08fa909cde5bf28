"""Carries a repository's ledger, history and sessions along when its folder is moved or renamed."""

import fcntl
import os
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.session.errors import SessionError
from sentinel_tui.session.workspace import Workspace


def follow_move(now: Workspace) -> str | None:
    """Returns what to tell the person. The place is updated last, so the next call finishes one that was killed."""
    place = now.place_file
    if place is None or not os.path.islink(place) or place.readlink() == now.repository:
        return None
    try:
        with (now.state / "places.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if (old := place.readlink()) == now.repository:
                return None
            left = _carry(replace(now, root=old, repository=old), replace(now, root=now.repository))
            draft = place.with_suffix(".new")
            draft.unlink(missing_ok=True)
            draft.symlink_to(now.repository)
            draft.replace(place)
    except OSError as error:
        raise SessionError(
            f"This repository has moved, and its rules cannot follow: {error.strerror}. "
            f"Check the free space and permissions of {now.state}."
        ) from error
    rest = f"This stays behind: {', '.join(map(str, left))}." if left else "Its rules and checkpoints came along."
    return f"This repository was at {old}. {rest}"


def _carry(old: Workspace, new: Workspace) -> list[Path]:
    """Returns what could not come. Nothing is overwritten, nor taken from a repository that is now at the old path."""
    from sentinel_tui.checkpoints.durable import write_atomically
    from sentinel_tui.session.records.journal import Journal

    left = []
    is_vacant = not os.path.exists(old.root / ".git")
    if old.ledger_file.exists():
        if new.ledger_file.exists():
            left.append(old.ledger_file)
        elif is_vacant:
            old.ledger_file.rename(new.ledger_file)
        else:
            write_atomically(new.ledger_file, old.ledger_file.read_bytes())
    if old.history_folder.exists():
        if is_vacant and not new.history_folder.exists():
            old.history_folder.rename(new.history_folder)
        else:
            left.append(old.history_folder)
    if is_vacant and not left and new.journal_file.exists():
        with closing(Journal(new.journal_file)) as journal:
            journal.move_sessions(old.root, new.root)
    return left
