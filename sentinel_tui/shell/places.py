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
    programs: tuple[str, ...] = ()
    """The folders on PATH."""
    exported: frozenset[str] = frozenset()
    """The names of the environment's variables."""

    def shown(self, path: str) -> str:
        """As a person would write it, and as rules store it."""
        if within(path, self.root):
            relative = path[len(self.root) :].lstrip("/") or "."
            return f"./{relative}" if relative[0] in "~$" else relative
        return "~" + path[len(self.home) :] if self.home != "/" and within(path, self.home) else path

    def absolute(self, shown: str) -> str:
        """The reverse of `shown`."""
        return os.path.normpath(os.path.join(self.root, self.home + shown[1:] if shown[:2] in ("~", "~/") else shown))

    def is_inside(self, path: str) -> bool:
        """In the tree or in scratch space. A home folder that lies in the temp folder is not scratch."""
        if within(path, self.root):
            return True
        return any(
            within(path, folder) and not (within(self.home, folder) and within(path, self.home)) for folder in self.temp
        )


def within(path: str, folder: str) -> bool:
    return path == folder or (path.startswith(folder) and (folder == "/" or path[len(folder)] == "/"))
