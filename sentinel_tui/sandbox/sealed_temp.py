"""Sealed commands' temp files, on either back end: the session's own, and other programs' private ones."""

import os
from collections.abc import Collection
from pathlib import Path

from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.temp_files import PrivateTempFiles, TempOwnership


class SealedTemp:
    def __init__(self, locations: Locations, folder: Path, shown: Collection[str]) -> None:
        """`folder` ends with the session. The `shown` folders are never searched for private files."""
        self.markers = folder / "own-temp"
        self.markers.mkdir(parents=True, exist_ok=True)
        self.ownership = TempOwnership(str(self.markers), locations.temp)
        kept = {locations.root, locations.home, *locations.own, *locations.temp, *shown}
        self.private = PrivateTempFiles(self.ownership, kept)
        self._shared: set[str] = set()

    def share(self, path: str) -> None:
        """Makes what the agent's file tools wrote the session's own."""
        self.ownership.claim(path)
        self._shared.add(path)

    def allow_shared(self, mounts: MountTable) -> None:
        for path in sorted(self._shared):
            if mounts.access(path) != "write" and os.path.realpath(path) == path:
                mounts.allow(path)
