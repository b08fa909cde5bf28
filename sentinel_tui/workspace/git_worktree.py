"""A git worktree and branch of its own, for a session whose repository is already in use."""

from contextlib import closing, suppress
from pathlib import Path
from secrets import token_hex

from msgspec import Struct

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import Journal
from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.workspace.workspace import Workspace


class GitWorktree(Struct, frozen=True):
    """A worktree that Sentinel added. `origin` is the tree that it was made from."""

    origin: Path
    workspace: Workspace
    branch: str
    start: str
    """The commit that the branch was made at."""

    @classmethod
    def add(cls, origin: Workspace) -> "GitWorktree":
        """Checks out the latest commit beside the repository. Raises SessionError."""
        try:
            start = _git(origin.root, "rev-parse", "--verify", "HEAD^{commit}")
        except SessionError as error:
            raise SessionError(
                "A second session needs a git worktree, and so a repository with a commit. Commit something first."
            ) from error
        name = token_hex(3)
        root, branch = origin.repository.parent / f"{origin.repository.name}-{name}", f"sentinel/{name}"
        _git(origin.root, "worktree", "add", "--quiet", "-b", branch, str(root), start)
        return cls(origin.root, Workspace.find(root, origin.environment), branch, start)

    def remove_if_unused(self) -> None:
        """Keeps a tree that got a prompt, a commit or any file, even one that git ignores. In doubt it is kept."""
        root = self.workspace.root
        with suppress(SessionError):
            # First, since git must not look into a tree where an agent may have planted a repository.
            with closing(Journal(self.workspace.journal_file)) as journal:
                if journal.sessions(root, 1):
                    return
            visited = set(_git(root, "log", "--walk-reflogs", "--format=%H", "HEAD").split())
            if visited | {_git(root, "rev-parse", "HEAD")} != {self.start}:
                return
            if not _git(root, f"--work-tree={root}", "status", "--porcelain", "--ignored", "--untracked-files=all"):
                _git(self.origin, "worktree", "remove", str(root))
                _git(self.origin, "update-ref", "-d", f"refs/heads/{self.branch}", self.start)


def _git(root: Path, *arguments: str) -> str:
    try:
        done = run_git(root / ".git", *arguments, user_config=True)
    except GitError as error:
        raise SessionError(str(error)) from error
    if done.returncode:
        raise SessionError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()
