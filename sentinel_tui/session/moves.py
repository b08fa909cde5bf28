"""Notices that a repository's folder was moved or copied, so that its rules are not lost."""

import fcntl
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.session.errors import SessionError, UsageError
from sentinel_tui.session.workspace import Workspace


def follow_move(now: Workspace) -> str | None:
    """Returns what to tell the person. The marks are updated last, so the next call finishes one that was killed."""
    if not (_renamed_from(now) or _likenesses(now)):
        return None
    with _turn(now):
        if old := _renamed_from(now):
            return _moved(old, now)
        likenesses = _likenesses(now)
        gone = [old for old, is_same in likenesses if is_same and not os.path.lexists(old)]
        if len(gone) == 1:
            return _moved(gone[0], now)
        news = [_alike(old, now, is_same) for old, is_same in likenesses]
        now.prepare()
    return "\n".join(filter(None, news)) or None


def declare_move(old: Path, now: Workspace) -> str:
    """For a move that only the person can vouch for."""
    if old == now.repository:
        raise UsageError("That is where this repository is now. Name the folder where it was before.")
    if not _has_records(_at(old, now)):
        raise SessionError(f"Sentinel has no rules or checkpoints for {old}. Name the folder where this one was.")
    with _turn(now):
        return _moved(old, now)


def _renamed_from(now: Workspace) -> Path | None:
    place = now.place_file
    return old if place and os.path.islink(place) and (old := place.readlink()) != now.repository else None


def _likenesses(now: Workspace) -> list[tuple[Path, bool]]:
    """For a folder not seen before: those that it may be, and whether each is surely the same repository."""
    own = now.trace_file
    if os.path.islink(own) or not os.access(own.parent, os.R_OK):
        return []
    _, birth, inode = own.name.split("+")
    found: dict[Path, bool] = {}
    for trace in own.parent.glob("*+*+*"):
        old, (*_, old_birth, old_inode) = trace.readlink(), trace.name.split("+")
        if birth and birth == old_birth:
            found[old] = True
        elif not os.path.lexists(old) and (old.name == now.repository.name or (inode and inode == old_inode)):
            found.setdefault(old, False)
    return [(old, is_same) for old, is_same in found.items() if old != now.repository and _has_records(_at(old, now))]


def _moved(old: Path, now: Workspace) -> str:
    from sentinel_tui.session.carrying import carry_all

    news = carry_all(_at(old, now), _at(now.repository, now))
    for trace in (now.state / "traces").glob("*+*+*"):
        if trace.readlink() == old and not os.path.lexists(old):
            trace.unlink()
    now.prepare()
    if place := now.place_file:
        draft = place.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.symlink_to(now.repository)
        draft.replace(place)
    return f"This repository was at {old}. {news}"


def _alike(old: Path, now: Workspace, is_same: bool) -> str:
    from sentinel_tui.session.carrying import carry_denials

    denials = " Its deny rules hold here too." if carry_denials(_at(old, now), now) else ""
    likeness = f"is a copy of {old}" if is_same else f"may be the one that was at {old}"
    command = f"sentinel moved {shlex.quote(str(old))}"
    return f"This folder {likeness}.{denials} If you moved it, `{command}` brings its approvals and checkpoints."


def _at(folder: Path, now: Workspace) -> Workspace:
    return replace(now, root=folder, repository=folder)


def _has_records(workspace: Workspace) -> bool:
    return os.path.exists(workspace.ledger_file) or os.path.exists(workspace.history_folder)


@contextmanager
def _turn(now: Workspace) -> Iterator[None]:
    try:
        with (now.state / "places.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise SessionError(
            f"This repository has moved, and its rules cannot follow: {error.strerror}. "
            f"Check the free space and permissions of {now.state}."
        ) from error
