"""The scopes that a review offers by name, and what each means for one session."""

from typing import Literal

from sentinel_tui.checkpoints.hunks import LAST_TURN, Scope
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.review.marks import Marks
from sentinel_tui.workspace.workspace import Workspace

ScopeName = Literal["turn", "session", "new", "branch"]
USUAL_BASES = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master", "refs/heads/trunk")


def scope_named(
    name: ScopeName,
    workspace: Workspace,
    session: str,
    *,
    turn: int = LAST_TURN,
    with_person: bool = False,
    origin_branch: str = "",
) -> Scope:
    """`origin_branch` is the branch that this worktree came from. Raises SessionError."""
    if name == "branch":
        return Scope(session, base=base_of(workspace, origin_branch))
    if name == "turn":
        return Scope(session, turn=turn, with_person=with_person)
    if name == "new":
        return Scope(session, since=Marks(workspace).last_review(session), with_person=with_person)
    return Scope(session, with_person=with_person)


def base_of(workspace: Workspace, origin_branch: str) -> str:
    """The branch that a worktree came from, or else the default branch. With neither, the last commit."""
    git_folder = own_git_folder(workspace.root / ".git")
    for ref in filter(None, (origin_branch, *USUAL_BASES, "HEAD")):
        found = run_git(git_folder, "rev-parse", "--verify", "--quiet", "--abbrev-ref", ref)
        if found.returncode == 0 and found.stdout.strip():
            return found.stdout.decode(errors="surrogateescape").strip()
    raise SessionError("There is no commit to compare this tree with.")
