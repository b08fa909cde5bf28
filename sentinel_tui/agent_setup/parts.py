"""Reads a repository's set-up into memory once, so that what is shown, trusted and loaded is the same bytes."""

import os
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from msgspec import Struct, msgpack

from sentinel_tui.agent_setup.documents import MAX_FILE
from sentinel_tui.repo.classify import CACHES, DEPENDENCIES
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.repo.secret_files import is_secret

MAX_ENTRIES = 5_000
MAX_BYTES = 50_000_000
_NEVER_COPIED = CACHES | DEPENDENCIES | {".git", ".DS_Store"}


class File(Struct, frozen=True):
    path: str
    """Relative to the top of the tree."""
    content: bytes
    is_program: bool = False
    linked_to: str = ""
    """Where it really lies in the tree, if a link leads to it."""

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", errors="replace")


class Part(Struct, frozen=True):
    """What is trusted as one: a settings file, or one entry of a folder, such as a skill with its scripts."""

    path: str
    files: tuple[File, ...]

    @property
    def digest(self) -> str:
        return sha256(msgpack.encode(self)).hexdigest()


class TooLarge(Exception):
    """The set-up is past a limit, so none of it is loaded."""


class PartReader:
    """Follows links only within the tree, and never reads a secret. `skipped` says what it passed over."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries = 0
        self._bytes = 0
        self.skipped: list[str] = []

    def parts_in(self, place: str) -> Iterator[Part]:
        """A file is one part. So is each entry of a folder."""
        path = self._root / place
        if not os.path.lexists(path):
            return
        entries = [path]
        if os.path.isdir(path) and not self._why_skipped(path, ()):
            entries = self._listed(path)
        for entry in entries:
            if files := tuple(self._files(entry, ())):
                yield Part(self._relative(entry), files)

    def _files(self, path: Path, above: tuple[Path, ...]) -> Iterator[File]:
        self._entries += 1
        if self._entries > MAX_ENTRIES or self._bytes > MAX_BYTES:
            raise TooLarge(f"It has more than {MAX_ENTRIES:,} files or {MAX_BYTES // 1_000_000} MB.")
        real = Path(os.path.realpath(path))
        if why := self._why_skipped(path, above):
            self.skipped.append(f"{self._relative(path)} {why}.")
        elif real.is_dir():
            for entry in self._listed(path):
                yield from self._files(entry, (*above, real))
        else:
            content = read_plain_file(str(real), MAX_FILE)
            self._bytes += len(content)
            linked_to = self._relative(real) if real != path else ""
            yield File(self._relative(path), content, os.access(real, os.X_OK), linked_to)

    def _why_skipped(self, path: Path, above: tuple[Path, ...]) -> str:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._root) or ".git" in real.relative_to(self._root).parts:
            return "is a link that leads out of the working tree"
        if real in above or real in path.parents:
            return "is a link to a folder that holds it"
        if not f"{path.relative_to(self._root)}{real.relative_to(self._root)}".isprintable():
            return "has a name that cannot be shown"
        if not (os.path.isfile(real) or os.path.isdir(real)) or not os.access(real, os.R_OK):
            return "cannot be read"
        if is_secret(str(real)):
            return "holds secrets"
        if real.is_file() and real.stat().st_size > MAX_FILE:
            return f"is larger than {MAX_FILE // 1_000_000} MB"
        return ""

    def _listed(self, folder: Path) -> list[Path]:
        return sorted(entry for entry in folder.iterdir() if entry.name not in _NEVER_COPIED)

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self._root)).encode(errors="replace").decode()
