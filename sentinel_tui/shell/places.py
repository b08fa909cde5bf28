"""The folders that decide what a path means."""

import os

from msgspec import Struct


class Places(Struct, frozen=True):
    """All absolute, with links resolved."""

    root: str
    cwd: str
    home: str
    temp: tuple[str, ...]
    own: tuple[str, ...] = ()
    """Sentinel's own state."""

    def shown(self, path: str) -> str:
        """As a person would write it, and as rules store it."""
        if within(path, self.root):
            return path[len(self.root) :].lstrip("/") or "."
        return "~" + path[len(self.home) :] if self.home != "/" and within(path, self.home) else path

    def resolved(self, path: str, cwd: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = self.home + path[1:]
        return os.path.realpath(os.path.join(cwd, path))


def within(path: str, folder: str) -> bool:
    return path == folder or (path.startswith(folder) and (folder == "/" or path[len(folder)] == "/"))
