"""Notices that a folder was moved, copied or replaced, and brings its rules and history along.

State is stored by path. Each start records the folder's identity, and a new identity is compared with the recorded
ones. If exactly one is provably this folder at an old path, everything moves. If one only may be, just its deny and
ask rules are copied, since they can only tighten. If another project was at this path, its approvals are set aside.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.repo.files import open_locked
from sentinel_tui.repo.git import own_git_folder
from sentinel_tui.workspace.repo_identity import RepoIdentity, recorded_identities
from sentinel_tui.workspace.workspace import Workspace


def follow_move(now: Workspace) -> str | None:
    """Returns what to tell the person. The identity is recorded last, so a killed call is finished by the next."""
    _require_linked(now)
    messages = []
    for folder in dict.fromkeys((now.repository, now.root)):
        here = RepoIdentity.of(folder)
        if not here.file(now.state).exists() and _related(here, now):
            with _locked(now):
                if not here.file(now.state).exists():
                    messages += _migrate(here, replace(now, root=folder))
                    here.record(now.state)
    return "\n".join(filter(None, messages)) or None


def declare_move(old: Path, now: Workspace) -> str:
    """Moves the state of `old` here, on the person's word. Returns what to tell them."""
    if old in (now.root, now.repository):
        raise UsageError(f"{old} is still part of this repository. Name the folder where this one was before.")
    if not _has_records(old, now):
        raise SessionError(f"Sentinel has no rules or checkpoints for {old}. Name the folder where this one was.")
    with _locked(now):
        messages = _moved(old, now)
        now.prepare()
    return messages


def _require_linked(now: Workspace) -> None:
    """A worktree that has lost its repository would start with an empty ledger."""
    with suppress(OSError, ValueError):
        is_unlinked = now.repository == now.root and Path(own_git_folder(now.root / ".git")).parent.name == "worktrees"
        if is_unlinked and not now.ledger_file.exists() and any(now.ledger_file.parent.glob("*.toml")):
            raise SessionError(
                "This worktree or its repository was moved or copied, so its rules cannot be found. "
                f"In the repository, run: git worktree repair {shlex.quote(str(now.root))}"
            )


def _related(here: RepoIdentity, now: Workspace) -> list[RepoIdentity]:
    """The recorded identities that may be of this folder, or whose path it has taken."""
    seen = recorded_identities(now.state)
    if any((old.place, old.made) == (here.place, here.made) for old in seen if old.made):
        return []  # It was recorded here before it got a remote or a commit.

    def is_related(old: RepoIdentity) -> bool:
        if old.place == here.place:
            return bool(old.made and here.made) and old.made != here.made
        if (here.exact and old.exact == here.exact) or old.is_same_clone(here):
            return True
        is_alike = old.folder.name == here.folder.name or (here.inode and old.inode == here.inode)
        return bool(is_alike) and here.folder == now.repository and not os.path.lexists(old.place)

    return [old for old in seen if is_related(old) and _has_records(old.folder, now)]


def _migrate(here: RepoIdentity, now: Workspace) -> list[str]:
    from sentinel_tui.workspace import state_migration

    related = _related(here, now)
    before = [old for old in related if old.place == here.place]
    elsewhere = [old for old in related if old.place != here.place]
    messages = []
    if before and not any(map(here.is_same_project, before)):
        messages.append(state_migration.set_approvals_aside(now))
    renamed = {old.folder for old in elsewhere if old.exact == here.exact != ""}
    clones = {old.folder for old in elsewhere if old.is_same_clone(here)}
    moved = renamed or {folder for folder in clones if not os.path.lexists(folder)}
    if len(moved) == 1:
        return [*messages, _moved(moved.pop(), now, here)]
    for folder in sorted({old.folder for old in elsewhere}):
        if folder in clones:
            likeness = f"is a copy of {folder}"
        else:
            likeness = f"may be the one that was at {folder}"
        copied = ""
        if state_migration.copy_restrictions(_at(folder, now), now):
            copied = " Its deny and ask rules hold here too."
        command = f"sentinel moved {shlex.quote(str(folder))}"
        advice = f"If you moved it, `{command}` brings its approvals and history."
        messages.append(f"This folder {likeness}.{copied} {advice}")
    return messages


def _moved(old: Path, now: Workspace, here: RepoIdentity | None = None) -> str:
    from sentinel_tui.workspace.state_migration import move_all

    messages = move_all(_at(old, now), now)
    for each in recorded_identities(now.state):
        if each.folder == old and (not os.path.lexists(old) or (here and each.exact == here.exact)):
            each.file(now.state).unlink(missing_ok=True)
    kind = "worktree"
    if now.root == now.repository:
        kind = "repository"
    return f"This {kind} was at {old}. {messages}"


def _at(folder: Path, now: Workspace) -> Workspace:
    return replace(now, root=folder, repository=folder)


def _has_records(folder: Path, now: Workspace) -> bool:
    there = _at(folder, now)
    return any(map(os.path.exists, (there.ledger_file, there.history_folder, there.trust_folder)))


@contextmanager
def _locked(now: Workspace) -> Iterator[None]:
    try:
        with open_locked(now.state / "seen.lock"):
            yield
    except OSError as error:
        raise SessionError(
            f"This repository has moved, and its rules cannot follow: {error.strerror}. "
            f"Check the free space and permissions of {now.state}."
        ) from error
