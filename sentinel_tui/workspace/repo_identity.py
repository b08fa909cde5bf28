"""Where each repository and worktree was seen, with the marks that tell it from others."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_tui.repo.files import write_atomically
from sentinel_tui.repo.git import own_git_folder


class RepoIdentity(Struct, frozen=True):
    """A folder's path, and the facts by which it can be recognised at another."""

    place: bytes
    exact: str = ""
    """The inode and change time of a file that git makes once. A rename keeps them, and no copy has them."""
    made: int = 0
    """When git made that file. A move to another disk keeps it, and so may a copy."""
    origin: str = ""
    """A hash of the first remote's address, which may hold a password."""
    first: str = ""
    """The first commit in its reflog, which tells apart two projects that have no remote."""
    inode: str = ""
    """For a folder outside git. A rename keeps it, but a new folder may get it too."""

    @classmethod
    def of(cls, folder: Path) -> "RepoIdentity":
        git, place = folder / ".git", os.fsencode(folder)
        with suppress(OSError, ValueError):
            if not os.path.lexists(git):
                status = folder.stat()
                return cls(place, inode=f"{status.st_dev}-{status.st_ino}")
            if git.is_symlink():
                return cls(place)
            is_linked = git.is_file()
            made_once = git / "description"
            if is_linked:
                made_once = Path(own_git_folder(git), "commondir")
            status = made_once.lstat()
            exact = f"{status.st_ino}-{status.st_ctime_ns}"
            if is_linked:
                return cls(place, exact)
            return cls(place, exact, status.st_mtime_ns, _origin(git), _first(git))
        return cls(place)

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.place))

    def is_same_clone(self, other: "RepoIdentity") -> bool:
        """A whole second, as an archive keeps, is too coarse to tell two clones apart."""
        return bool(self.made % 10**9) and (self.made, self.origin) == (other.made, other.origin)

    def is_same_project(self, other: "RepoIdentity") -> bool:
        return self.origin == other.origin != "" or self.first == other.first != ""

    def file(self, state: Path) -> Path:
        return state / "seen" / sha256(msgspec.json.encode(self)).hexdigest()[:32]

    def record(self, state: Path) -> None:
        file = self.file(state)
        if not file.exists():
            file.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(file, msgspec.json.encode(self), durable=False)


def recorded_identities(state: Path) -> list[RepoIdentity]:
    found = []
    for file in (state / "seen").glob("?" * 32):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            found.append(msgspec.json.decode(file.read_bytes(), type=RepoIdentity))
    return found


def _origin(git: Path) -> str:
    """The same for an address over ssh and over https."""
    found = re.search(
        rb"^\s*url *= *(?:\w+://)?(?:[^@/\s]*@)?(\S+?)(?:\.git)?/?\s*$", (git / "config").read_bytes(), re.M
    )
    if not found:
        return ""
    return sha256(found[1].replace(b":", b"/")).hexdigest()[:16]


def _first(git: Path) -> str:
    with suppress(OSError, IndexError), (git / "logs/HEAD").open("rb") as reflog:
        return reflog.read(200).split()[1].decode(errors="replace")
    return ""
