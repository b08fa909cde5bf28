"""A working tree, and where Sentinel keeps what it knows about it."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from sentinel_tui.session.errors import SessionError


class Workspace(Struct, frozen=True):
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
        root = next((folder for folder in (cwd, *cwd.parents) if os.path.exists(folder / ".git")), cwd)
        if own_home := environment.get("SENTINEL_HOME"):
            state = config = Path(own_home).expanduser().resolve()
        else:
            import platformdirs

            state = platformdirs.user_data_path("sentinel").resolve()
            config = platformdirs.user_config_path("sentinel").resolve()
        return cls(root, cwd, _main_tree(root), state, config, environment)

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home()).resolve()

    @property
    def temp_folders(self) -> tuple[Path, ...]:
        named = self.environment.get("TMPDIR")
        # macOS always sets TMPDIR, and programs there use /tmp as well.
        folders = [named or "/tmp", *(["/tmp"] if sys.platform == "darwin" else [])]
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
    def history_folder(self) -> Path:
        return self.state / "histories" / _folder_key(self.root)

    @property
    def prompts_file(self) -> Path:
        return self.state / "prompts" / f"{_folder_key(self.repository)}.jsonl"

    @property
    def trace_file(self) -> Path:
        """A link to this repository, named by what outlasts a move to another disk, or outside git a rename."""
        git, birth, inode = self.repository / ".git", "", ""
        with suppress(OSError):
            if os.path.exists(git):
                birth = _birth(git)
            else:
                inode = f"{(status := self.repository.stat()).st_dev}-{status.st_ino}"
        return self.state / "traces" / f"{_folder_key(self.repository)}+{birth}+{inode}"

    @property
    def place_file(self) -> Path | None:
        """A link to where this repository was last seen. Its name outlasts a rename, and no copy can have the same."""
        try:
            made_once = (self.repository / ".git" / "description").lstat()
        except OSError:
            return None
        if (self.repository / ".git").is_symlink():
            return None
        return self.state / "places" / f"{made_once.st_ino}-{made_once.st_ctime_ns}"

    def prepare(self) -> None:
        """Makes the state folder, for this user alone."""
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.state.stat().st_mode & 0o077 and self.state.stat().st_uid == os.getuid():
                self.state.chmod(self.state.stat().st_mode & 0o700)
            for mark in (self.place_file, self.trace_file):
                if mark and not mark.is_symlink():
                    mark.parent.mkdir(mode=0o700, exist_ok=True)
                    with suppress(FileExistsError):
                        mark.symlink_to(self.repository)
        except OSError as error:
            raise SessionError(
                f"Cannot use the state folder {self.state}: {error.strerror}. Fix that, or set SENTINEL_HOME."
            ) from error


def _folder_key(folder: Path) -> str:
    readable = re.sub(r"[^A-Za-z0-9._-]+", "_", folder.name)[:40]
    return f"{readable}-{sha256(os.fsencode(folder)).hexdigest()[:12]}"


def _birth(git: Path) -> str:
    """Tells one clone from all others: when git made it, and from where. A whole second is too coarse for that."""
    made = (git / "description").lstat().st_mtime_ns
    origin = re.search(rb"url *=.*|\Z", (git / "config").read_bytes())
    return sha256(b"%d %b" % (made, origin[0])).hexdigest()[:24] if origin and made % 10**9 else ""


def _main_tree(root: Path) -> Path:
    try:
        own = (root / (root / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
        # Only the main repository's pointer back proves it: a downloaded `.git` file must not borrow a ledger.
        if (own / (own / "gitdir").read_text().strip()).resolve() != root / ".git":
            return root
    except (OSError, ValueError):
        return root
    common = own.parent.parent
    if own.parent.name != "worktrees":
        return root
    return common.parent if common.name == ".git" else common
