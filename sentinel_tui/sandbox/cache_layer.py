"""Where a repository's sealed commands write in place of the real tool caches."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sentinel_tui.sandbox.session_tmp import locked, remove_tree


class CacheLayer:
    """It lasts from one session to the next. While one session has it, another gets a layer that ends with it."""

    def __init__(self, lasting: Path, temporary: Path, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self.folder = lasting
        lasting.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock = locked(lasting)
        except OSError:
            self.folder = temporary
            temporary.mkdir()
            self._lock = locked(temporary)

    def folder_for(self, cache: str) -> str:
        """It holds `upper`, which has what was written, and the kernel's `work`."""
        folder = self.folder / sha256(os.fsencode(cache)).hexdigest()[:16]
        for name in ("upper", "work"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        return str(folder)

    def close(self) -> None:
        if self._size() > self._max_bytes:
            remove_tree(self.folder)
        os.close(self._lock)

    def _size(self) -> int:
        size = 0
        for parent, folders, files in os.walk(self.folder):
            for name in (*folders, *files):
                with suppress(OSError):
                    size += os.lstat(f"{parent}/{name}").st_blocks * 512
        return size
