"""All that a session keeps for its sealed commands: their view of the machine, their temp files and their limits."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.paths import Locations, stamp_of
from sentinel_tui.sandbox.cache_layer import CacheLayer
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.scratch_home import ScratchHome
from sentinel_tui.sandbox.seal_settings import SealSettings, bytes_in
from sentinel_tui.sandbox.sealed_temp import SealedTemp
from sentinel_tui.sandbox.sealed_view import SealedView
from sentinel_tui.sandbox.toolchains import Toolchains
from sentinel_tui.sandbox.watchdog import PASSED_FILE_LIMIT, Watchdog, disk_message
from sentinel_tui.sandbox.write_rules import WriteRules


class Seal:
    """The seal of the bubblewrap back end. `backend.Seal` says what each method does."""

    def __init__(
        self,
        locations: Locations,
        environment: Mapping[str, str],
        settings: SealSettings,
        folder: Path,
        layer: Path,
        session_pid: Callable[[], int],
    ) -> None:
        self._locations = locations
        self._session_pid = session_pid
        self._max_processes = settings.limits.processes
        found = Toolchains(locations, environment, settings)
        self.temp = SealedTemp(locations, folder, found.shown)
        self._layer = CacheLayer(layer, folder / "layer", bytes_in(settings.limits.caches))
        self._view = SealedView(folder, locations, environment, found, self._layer)
        self.variables = self._view.variables
        self._home = ScratchHome(self._view.home, locations.home)
        self._watchdog = Watchdog(settings.limits, self._view.root, (locations.root, *locations.temp, str(folder)))
        self._made: set[str] = set()
        """The mount points that were made for single commands."""
        self._notes: list[str] = []
        self._is_in_use = False
        self._claim_earlier_temp_files(layer)

    def begin_use(self) -> None:
        if not self._is_in_use:
            if self._layer.take_lasting():
                self._view.renew_caches()
            self.temp.private.forget()  # The self-test's search may be long past.
            self._is_in_use = True

    def table(self) -> MountTable:
        private = [path for folder in self._locations.temp for path in self.temp.private.search(folder)]
        self._view.refresh(self._session_pid(), private)
        self._notes += self._review_home()
        mounts = self._view.table()
        self.temp.allow_shared(mounts)
        return mounts

    def start(self, mounts: MountTable, cwd: str) -> str:
        for path in (*mounts.added(), cwd):
            self._made.update(self._view.make_mount_point(path, is_folder=os.path.isdir(path)))
        if self._is_in_use:
            self._watchdog.start(self._session_pid())
        # These hold between the watchdog's looks. Root is exempt from the second.
        limits = f"ulimit -f {self._watchdog.max_disk >> 10}; ulimit -u {self._max_processes * 2};"
        return f"{{ {limits} }} 2>/dev/null; "  # It fails where the person's own limit is lower.

    def restrict(self, rules: WriteRules, mounts: MountTable) -> None:
        rules.temp = tuple(self._view.paths("write"))
        rules.temp_markers = str(self.temp.markers)
        rules.opened_in_temp = mounts.allowed
        rules.scratch = frozenset(self._view.paths("scratch", "cache"))
        rules.untrusted += tuple(rules.scratch)

    def limits_passed(self, output: str, running: Collection[str]) -> list[str]:
        messages = self._watchdog.take_messages(running)
        if not messages and PASSED_FILE_LIMIT.search(output):
            return [disk_message(self._watchdog.max_disk)]
        return messages

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes + self._review_home()

    def tidy(self) -> None:
        """Only for when nothing runs: a background job would lose its mounts with their mount points."""
        self.temp.ownership.forget_missing()
        for path in sorted(self._made, reverse=True):
            self._view.remove_mount_point(path)
        self._made.clear()

    def close(self) -> None:
        self._watchdog.close()
        stamps = {path: stamp_of(path) for path in self.temp.ownership.own_paths() if os.path.exists(path)}
        with suppress(OSError):
            (self._layer.folder / "temp.json").write_text(json.dumps(stamps))
        self._layer.close()

    def _review_home(self) -> list[str]:
        return self._home.review(self._view.own_entries() | self._made)

    def _claim_earlier_temp_files(self, layer: Path) -> None:
        """What the repository's last session left is this one's too, unless it has changed since."""
        with suppress(OSError, ValueError):
            for path, stamp in json.loads((layer / "temp.json").read_text()).items():
                if stamp_of(path) == tuple(stamp):
                    self.temp.ownership.claim(path)
