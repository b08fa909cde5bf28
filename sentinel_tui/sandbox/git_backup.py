"""A backup of a git folder, for a command in which other code runs beside git and so can write there too."""

import os
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.git_config import config_of
from sentinel_tui.sandbox.gitdirs import has_hooks

FOLDER = "sentinel-backup"
"""Inside the git folder, where hard links to its objects cost no space."""
ABANDONED_SECONDS = 7 * 24 * 3600


def runs_hooks(root: str, home: str, git_folders: Iterable[str]) -> bool:
    return bool(config_of(root, home).values(r"core\.hookspath")) or any(map(has_hooks, git_folders))


class GitBackup:
    """Copies the folder when it is made. `finish` compares the two, and removes the copy."""

    def __init__(self, git_folder: str, name: str, *, may_prune: bool, kept_refs: tuple[str, ...]) -> None:
        """`kept_refs` start the names of the refs that the command has no reason to delete."""
        self._may_prune = may_prune
        self._kept_refs = kept_refs
        self._folder = Path(git_folder)
        self.top = self._folder / FOLDER
        self._copy = self.top / name
        self._files: list[str] = []
        for old in self.top.glob("*"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(old)
        self._copy.mkdir(parents=True)
        for current, below, names in os.walk(git_folder):
            below[:] = [each for each in below if each not in (FOLDER, "hooks")]
            relative = os.path.relpath(current, git_folder)
            (self._copy / relative).mkdir(exist_ok=True)
            for file in (os.path.normpath(f"{relative}/{each}") for each in names if not each.endswith(".lock")):
                with suppress(FileNotFoundError):  # git is at work beside us
                    if (self._folder / file).is_file():
                        _duplicate(self._folder / file, self._copy / file, is_object=_is_object(file))
                        self._files.append(file)

    def finish(self) -> list[str]:
        """Puts back what is gone, if it went in a way that git would not take it. Returns a warning if so."""
        gone = [file for file in self._files if _size(self._folder / file) == 0 < _size(self._copy / file)]
        warnings = []
        refs = {name: sha for name, sha in _refs(self._copy).items() if name.startswith(self._kept_refs)}
        if refs.keys() - _refs(self._folder).keys() or any(map(self._is_damage, gone)):
            try:
                self._restore(gone, refs)
            except OSError as error:
                return [f"A command damaged {self._folder}. Its backup is in {self._copy}, and is not back: {error}."]
            warnings.append(f"A command removed part of {self._folder}. It has been put back.")
        shutil.rmtree(self._copy, ignore_errors=True)
        with suppress(OSError):
            self.top.rmdir()
        return warnings

    def _is_damage(self, file: str) -> bool:
        if _is_object(file):
            packs = file[: file.rindex("objects/")] + "objects/pack"
            is_repacked = any(not (self._copy / packs / each.name).exists() for each in self._folder.glob(f"{packs}/*"))
            return not (self._may_prune or is_repacked or "objects/info/" in file)
        if file.startswith(("refs/heads/", "refs/stash")):
            # git takes a ref's log away with it, or else has packed the ref.
            return (self._folder / "logs" / file).exists() and file not in _refs(self._folder)
        return file in ("HEAD", "packed-refs", "logs/HEAD") or not (self._folder / "refs").is_dir()

    def _restore(self, files: list[str], refs: dict[str, bytes]) -> None:
        for file in files:
            _duplicate(self._copy / file, self._cleared(file), is_object=_is_object(file))
        for name in refs.keys() - _refs(self._folder).keys():
            self._cleared(name).write_bytes(refs[name] + b"\n")
        for name in ("objects", "refs"):
            if (self._copy / name).is_dir():
                (self._folder / name).mkdir(exist_ok=True)

    def _cleared(self, file: str) -> Path:
        target = self._folder / file
        if target.resolve() != target:
            raise OSError(f"{target} is behind a link")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        return target


def _refs(folder: Path) -> dict[str, bytes]:
    """The branches and the stash, read without git, since the folder may be too damaged for it."""
    refs = {}
    with suppress(OSError):
        if (packed := folder / "packed-refs").is_file():
            for sha, name in re.findall(rb"(?m)^(\w+) (refs/(?:heads/.+|stash))$", packed.read_bytes()):
                refs[os.fsdecode(name)] = sha
    for file in (folder / "refs/stash", *folder.glob("refs/heads/**/*")):
        with suppress(OSError):
            if file.is_file() and file.suffix != ".lock" and (sha := file.read_bytes().strip()):
                refs[str(file.relative_to(folder))] = sha
    return refs


def _is_object(file: str) -> bool:
    """git never changes one in place."""
    return "/objects/" in f"/{file}" and not file.startswith(("refs/", "logs/"))


def _duplicate(source: Path, target: Path, *, is_object: bool) -> None:
    if is_object:
        with suppress(OSError):  # another user's file cannot be linked
            os.link(source, target, follow_symlinks=False)
            return
    shutil.copy2(source, target, follow_symlinks=False)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_size
    return 0
