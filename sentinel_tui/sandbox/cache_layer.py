"""Where a repository's sealed commands write in place of the real tool caches."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sentinel_tui.sandbox.session_tmp import locked, remove_tree


class CacheLayer:
    """It starts as a layer that ends with the session. The repository's lasting one serves one session at a time."""

    def __init__(self, lasting: Path, temporary: Path, max_bytes: int) -> None:
        self._lasting = lasting
        self._max_bytes = max_bytes
        self._lock: int | None = None
        self.folder = temporary

    def take_lasting(self) -> bool:
        """Returns False if another session has it."""
        self._lasting.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(OSError):
            self._lock = locked(self._lasting)
            self.folder = self._lasting
        return self._lock is not None

    def folder_for(self, cache: str) -> str:
        """It holds `upper`, which has what was written, and the kernel's `work`."""
        folder = self.folder / sha256(os.fsencode(cache)).hexdigest()[:16]
        for name in ("upper", "work"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        return str(folder)

    def close(self) -> None:
        if self._lock is None:
            return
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
