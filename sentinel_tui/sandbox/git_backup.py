"""A backup of a git folder, for a command in which other code runs beside git and so can write there too."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

FOLDER = "sentinel-backup"
"""Inside the git folder, where hard links to its objects cost no space."""
ABANDONED_SECONDS = 7 * 24 * 3600


class GitBackup:
    def __init__(self, git_folder: str, name: str) -> None:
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

    def finish(self, *, may_prune: bool) -> list[str]:
        """Puts back what is gone, if it went in a way that git would not take it. Returns a warning if so."""
        gone = [file for file in self._files if _size(self._folder / file) == 0 < _size(self._copy / file)]
        warnings = []
        if any(self._is_damage(file, may_prune) for file in gone):
            try:
                self._restore(gone)
            except OSError as error:
                return [f"A command damaged {self._folder}. Its backup is in {self._copy}, and is not back: {error}."]
            warnings.append(f"A command removed {len(gone)} of git's files in {self._folder}. They are back.")
        shutil.rmtree(self._copy, ignore_errors=True)
        with suppress(OSError):
            self.top.rmdir()
        return warnings

    def _is_damage(self, file: str, may_prune: bool) -> bool:
        if _is_object(file):
            packs = file[: file.rindex("objects/")] + "objects/pack"
            is_repacked = any(not (self._copy / packs / each.name).exists() for each in self._folder.glob(f"{packs}/*"))
            return not (may_prune or is_repacked or "objects/info/" in file)
        if file.startswith(("refs/heads/", "refs/stash")):
            # git takes a ref's log away with it, or else has packed the ref.
            packed = self._folder / "packed-refs"
            is_packed = packed.is_file() and os.fsencode(f" {file}\n") in packed.read_bytes()
            return not is_packed and (self._folder / "logs" / file).exists()
        return file in ("HEAD", "packed-refs", "logs/HEAD") or not (self._folder / "refs").is_dir()

    def _restore(self, files: list[str]) -> None:
        for file in files:
            target = self._folder / file
            if target.resolve() != target:
                raise OSError(f"{target} is behind a link")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            _duplicate(self._copy / file, target, is_object=_is_object(file))
        for name in ("objects", "refs"):
            if (self._copy / name).is_dir():
                (self._folder / name).mkdir(exist_ok=True)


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
