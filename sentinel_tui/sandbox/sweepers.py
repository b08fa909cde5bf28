"""Tells a tool that opens every file of a tree from a program that wants one file's content."""

import os
from pathlib import Path

PLACEHOLDER = b"# Sentinel hides this file from commands.\n"
"""What such a tool finds in a hidden `.env` file."""
_SWEEPERS = frozenset(
    """
    git grep egrep fgrep rg ag ack ugrep tar bsdtar zip 7z cpio cp rsync diff file wc cloc tokei scc
    md5sum sha1sum sha256sum shasum prettier biome dprint black ruff codespell typos editorconfig-checker
    """.split()
)
_INTERPRETERS = ("python", "node", "perl")


def open_placeholder() -> int:
    descriptor = os.memfd_create("placeholder")
    os.pwrite(descriptor, PLACEHOLDER, 0)
    return descriptor


def sweeper_name(pid: int, path: str) -> str:
    """The tool's name, or '' for any other process and for a tool that was given this very file.

    A process can call itself what it likes, but all that it gains by that is the placeholder.
    """
    try:
        words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
    except OSError:
        return ""
    names = [os.path.basename(word) for word in words]
    if names[0].startswith(_INTERPRETERS):
        names = [name for name in names[1:] if not name.startswith("-")] or [""]
    program = names[0].partition(".")[0]
    is_given = os.path.basename(path) in names[1:]
    if program == "git" or (program in _SWEEPERS and not is_given):
        return program
    return ""
