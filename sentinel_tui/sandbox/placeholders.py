"""A mount needs something to stand on: makes empty files and folders, and takes back those that stay unused."""

import os
from contextlib import suppress
from pathlib import Path

from sentinel_tui.sandbox.walls import upwards

# Any write moves a file's time on from this.
_UNTOUCHED = 1_000_000_000


class Placeholders:
    def __init__(self) -> None:
        self._users: dict[str, set[str]] = {}

    def make(self, path: str, user: str, *, is_file: bool = False) -> None:
        with suppress(OSError):
            for each in reversed(list(upwards(path))):
                if not os.path.lexists(each):
                    if is_file and each == path:
                        Path(each).touch(exist_ok=False)
                        os.utime(each, (_UNTOUCHED, _UNTOUCHED))
                    else:
                        os.mkdir(each)
                    self._users.setdefault(each, set())
                if each in self._users:
                    self._users[each].add(user)

    def release(self, user: str) -> list[str]:
        """Returns the folders that were put to use."""
        used = []
        for path in sorted(self._users, reverse=True):
            self._users[path].discard(user)
            if self._users[path]:
                continue
            del self._users[path]
            with suppress(OSError):
                if os.path.realpath(path) != path:
                    continue
                if not os.path.isdir(path):
                    if (status := os.stat(path)).st_size == 0 and status.st_mtime == _UNTOUCHED:
                        os.unlink(path)
                elif os.listdir(path):
                    used.append(path)
                else:
                    os.rmdir(path)
        return used
