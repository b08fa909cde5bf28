"""What the sandbox denied a command."""

from typing import Literal

from msgspec import Struct


class Denial(Struct, frozen=True):
    kind: Literal["network", "port", "secret", "write", "git", "unsaved", "dependency", "other"]
    target: str = ""
    """A port's number, a secret's absolute path or `$NAME`, the absolute path to open for a write, or plain words.

    'git' and 'unsaved' are writes to a git folder, and to what no checkpoint holds.
    'dependency' is a write to a dependency folder by a command that is no install.
    """
