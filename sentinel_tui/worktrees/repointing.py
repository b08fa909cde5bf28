"""Makes a cloned dependency folder use the worktree's code, where it named the origin's by absolute path."""

import os
import re
import stat
from pathlib import Path

from sentinel_tui.repo.files import write_atomically

_SCRIPT_FOLDERS = ("bin", ".bin")
_NAMES_PATHS = re.compile(
    r".*\.(pth|egg-link)|_.*editable.*\.py|direct_url\.json|pyvenv\.cfg|\.modules\.yaml|\.pnpm-workspace-state.*\.json"
)


def repoint(folder: Path, origin: Path, root: Path) -> None:
    """Rewrites links, scripts and the files of editable installs."""
    for parent, folders, files in os.walk(folder):
        holds_scripts = os.path.basename(parent) in _SCRIPT_FOLDERS
        for name in (*folders, *files):
            path = os.path.join(parent, name)
            if os.path.islink(path):
                _repoint_link(Path(path), origin, root)
            elif (holds_scripts or _NAMES_PATHS.fullmatch(name)) and os.path.isfile(path):
                _repoint_text(Path(path), origin, root)


def _repoint_link(link: Path, origin: Path, root: Path) -> None:
    target = link.readlink()
    if target.is_relative_to(origin):
        link.unlink()
        link.symlink_to(root / target.relative_to(origin))


def _repoint_text(file: Path, origin: Path, root: Path) -> None:
    with file.open("rb") as stream:
        if b"\0" in stream.read(1024):
            return
    whole_path = re.escape(os.fsencode(origin)) + rb"""(?=[/"':\r\n]|$)"""
    content, count = re.subn(whole_path, lambda _: os.fsencode(root), file.read_bytes())
    if count:
        write_atomically(file, content, durable=False, mode=stat.S_IMODE(file.stat().st_mode))
