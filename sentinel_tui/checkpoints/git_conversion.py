"""What git changes between a commit and the working tree: line endings and LFS pointers. It runs no filter."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from sentinel_tui.checkpoints.diffs import is_binary
from sentinel_tui.repo.git import run_git

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")
_TRUE = (b"true", b"yes", b"on", b"1")


def lfs_pointer(blob: bytes) -> tuple[str, int] | None:
    """The hash and size of the file that it stands for."""
    match = _LFS_POINTER.fullmatch(blob)
    if match is None:
        return None
    return match[1].decode(), int(match[2])


class LineEndings:
    """The settings and attributes that decide these files' line endings."""

    def __init__(self, root: Path, git_folder: str, paths: Collection[str]) -> None:
        self._autocrlf = run_git(git_folder, "config", "core.autocrlf", user_config=True).stdout.strip().lower()
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        arguments = ("check-attr", "-z", "--stdin", "text", "eol")
        fields = run_git(git_folder, *arguments, work_tree=root, user_config=True, stdin=names).stdout.split(b"\0")
        rows = zip(fields[0::3], fields[1::3], fields[2::3], strict=False)
        self._attributes = {(os.fsdecode(path), name): value for path, name, value in rows if value != b"unspecified"}

    def checked_out(self, path: str, blob: bytes, now: bytes | None) -> bytes:
        """A committed file with the endings that it has `now`, where git takes those for no change."""
        text, eol = self._attributes.get((path, b"text")), self._attributes.get((path, b"eol"))
        is_converted = text != b"unset" and (text or eol or self._autocrlf in (*_TRUE, b"input"))
        if not is_converted or b"\r" in blob or is_binary(blob):
            return blob
        if now and now.replace(b"\r\n", b"\n") == blob:
            return now
        if now:
            has_crlf = 2 * now.count(b"\r\n") > now.count(b"\n")
        else:
            has_crlf = eol == b"crlf" or (not eol and self._autocrlf in _TRUE)
        return blob.replace(b"\n", b"\r\n") if has_crlf else blob
