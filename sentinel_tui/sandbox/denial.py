"""What the sandbox denied a command."""

from typing import Literal

from msgspec import Struct


class Denial(Struct, frozen=True, omit_defaults=True):
    kind: Literal["network", "port", "secret", "read", "write", "git", "unsaved", "dependency", "other"]
    target: str = ""
    """A port's number, a secret's absolute path or `$NAME`, the absolute path to open for a write, or plain words.

    'read' is a path that the seal keeps out of sight.
    'git' and 'unsaved' are writes to a git folder, and to what no checkpoint holds.
    'dependency' is a write to a dependency folder by a command that is no install.
    """
    is_only_opened: bool = False
    """The program was given the file for reading alone, and may never have tried to change it."""
