"""A working tree, and where Sentinel keeps what it knows about it."""

import os
import re
import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import own_git_folder, top_of
from sentinel_tui.workspace.repo_identity import RepoIdentity


class Workspace(Struct, frozen=True):
    """The paths that a session works with, and the environment that it was started in."""

    root: Path
    cwd: Path
    repository: Path
    """The main working tree, which all of a repository's worktrees have in common."""
    state: Path
    config: Path
    environment: Mapping[str, str]

    @classmethod
    def find(cls, cwd: Path, environment: Mapping[str, str]) -> "Workspace":
        """Outside git, `cwd` itself is the tree."""
        cwd = cwd.resolve()
        root = top_of(cwd) or cwd
        if own_home := environment.get("SENTINEL_HOME"):
            state = config = Path(own_home).expanduser().resolve()
        else:
            import platformdirs

            state = platformdirs.user_data_path("sentinel").resolve()
            config = platformdirs.user_config_path("sentinel").resolve()
        return cls(root=root, cwd=cwd, repository=_main_tree(root), state=state, config=config, environment=environment)

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home()).resolve()

    @property
    def temp_folders(self) -> tuple[Path, ...]:
        named = self.environment.get("TMPDIR")
        # macOS always sets TMPDIR, and programs there use /tmp as well.
        folders = [named or "/tmp"]
        if sys.platform == "darwin":
            folders.append("/tmp")
        return tuple(Path(folder).resolve() for folder in folders)

    @property
    def journal_file(self) -> Path:
        return self.state / "journal.sqlite3"

    @property
    def ledger_file(self) -> Path:
        return self.state / "ledgers" / f"{_folder_key(self.repository)}.toml"

    @property
    def user_ledger_file(self) -> Path:
        return self.config / "ledger.toml"

    @property
    def trust_folder(self) -> Path:
        return self.state / "trust" / _folder_key(self.repository)

    @property
    def history_folder(self) -> Path:
        return self.state / "histories" / _folder_key(self.root)

    @property
    def prompts_file(self) -> Path:
        return self.state / "prompts" / f"{_folder_key(self.repository)}.jsonl"

    def prepare(self) -> None:
        """Makes the state folder, for this user alone, and notes where this tree is."""
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.state.stat().st_mode & 0o077 and self.state.stat().st_uid == os.getuid():
                self.state.chmod(self.state.stat().st_mode & 0o700)
            for folder in {self.repository, self.root}:
                RepoIdentity.of(folder).record(self.state)
        except OSError as error:
            raise SessionError(
                f"Cannot use the state folder {self.state}: {error.strerror}. Fix that, or set SENTINEL_HOME."
            ) from error


def _folder_key(folder: Path) -> str:
    readable = re.sub(r"[^A-Za-z0-9._-]+", "_", folder.name)[:40]
    return f"{readable}-{sha256(os.fsencode(folder)).hexdigest()[:12]}"


def _main_tree(root: Path) -> Path:
    try:
        own = Path(own_git_folder(root / ".git"))
        # Only the main repository's pointer back proves it: a downloaded `.git` file must not borrow a ledger.
        if (own / (own / "gitdir").read_text().strip()).resolve() != root / ".git":
            return root
    except (OSError, ValueError):
        return root
    common = own.parent.parent
    if own.parent.name != "worktrees":
        return root
    if common.name == ".git":
        return common.parent
    return common
