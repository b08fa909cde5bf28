"""What is stored about each worktree that Sentinel made. Any process finds it, from any tree of the repository."""

from contextlib import closing, suppress
from pathlib import Path

import msgspec

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import Journal, SessionRecord
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.workspace.workspace import Workspace


class Worktree(msgspec.Struct, frozen=True):
    """The record is in the state folder, so no agent can change it."""

    name: str
    root: Path
    branch: str
    git_folder: Path
    """Where git keeps its HEAD and index. Use this, and never the `.git` file in the tree."""
    origin: Path
    origin_branch: str
    """'' if the origin's HEAD was detached."""
    start: str
    """The commit that the branch was made at."""
    made: float
    port: int = 0
    copied: dict[str, str] = {}
    """The digest of each ignored file and submodule that came from the origin."""
    is_set_up: bool = False

    def save(self, workspace: Workspace) -> None:
        file = record_file(workspace, self.name)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, msgspec.json.encode(self, enc_hook=str))

    def sessions(self, workspace: Workspace) -> list[SessionRecord]:
        """Those that got a prompt there, newest first."""
        with closing(Journal(workspace.journal_file)) as journal:
            return journal.sessions(self.root, -1)


def record_file(workspace: Workspace, name: str) -> Path:
    return workspace.state / "worktrees" / workspace.ledger_file.stem / f"{name}.json"


def worktrees_of(workspace: Workspace) -> list[Worktree]:
    """All of the repository's, newest first. A folder may have been deleted by hand."""
    found = []
    for file in record_file(workspace, "any").parent.glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            found.append(msgspec.json.decode(file.read_bytes(), type=Worktree, dec_hook=lambda _, text: Path(text)))
    return sorted(found, key=lambda each: each.made, reverse=True)


def worktree_at(workspace: Workspace, root: Path) -> Worktree | None:
    return next((each for each in worktrees_of(workspace) if each.root == root), None)


def find_worktree(workspace: Workspace, prefix: str = "") -> Worktree:
    """By the start of its name or of a session's id. With neither: this tree if it is one, or else the latest."""
    every = worktrees_of(workspace)
    if not prefix:
        if not every:
            raise SessionError("This repository has no worktree of Sentinel's. `sentinel --worktree` makes one.")
        return next((each for each in every if each.root == workspace.root), every[0])
    with closing(Journal(workspace.journal_file)) as journal:
        roots = {record.root for record in journal.sessions(None, -1, prefix)}
    found = [each for each in every if each.name.startswith(prefix) or each.root in roots]
    if not found:
        raise SessionError(f"No worktree here belongs to {prefix!r}. `sentinel worktrees` lists them.")
    if len(found) > 1:
        raise SessionError(f"Several worktrees match {prefix!r}. Give more of the id.")
    return found[0]


def sessions_from(workspace: Workspace, journal: Journal) -> list[SessionRecord]:
    """The sessions of this tree and of the worktrees that were made from it, newest first."""
    roots = [workspace.root, *(each.root for each in worktrees_of(workspace) if each.origin == workspace.root)]
    records = [record for root in roots for record in journal.sessions(root, -1)]
    return sorted(records, key=lambda record: record.updated, reverse=True)


def latest_conversation(workspace: Workspace) -> str:
    """The id of the newest such session that is no loop, or '' if there is none."""
    with closing(Journal(workspace.journal_file)) as journal:
        return next((each.id for each in sessions_from(workspace, journal) if not each.options.loop), "")


def workspace_to_resume(workspace: Workspace, prefix: str) -> Workspace:
    """The worktree of that session if it has one, or else `workspace`."""
    with closing(Journal(workspace.journal_file)) as journal:
        if prefix:
            found = journal.sessions(None, 2, prefix)
        else:
            found = sessions_from(workspace, journal)[:1]
    if len(found) != 1 or found[0].root == workspace.root:
        return workspace
    record = found[0]
    if not record.root.is_dir():
        raise SessionError(f"Session {record.id} worked in {record.root}, which is gone. Start a new session.")
    if worktree_at(workspace, record.root):
        return Workspace.find(record.root, workspace.environment)
    return workspace
