"""The seal where nothing can be mounted: all but the system and toolchains is denied, and HOME is a stand-in."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from sentinel_tui.repo.paths import Locations, upwards, within, within_any
from sentinel_tui.sandbox.cache_layer import CacheLayer
from sentinel_tui.sandbox.mount_table import Access, MountTable
from sentinel_tui.sandbox.path_index import list_folder
from sentinel_tui.sandbox.portable.home import StandInHome
from sentinel_tui.sandbox.portable.pnpm_store import record_store
from sentinel_tui.sandbox.seal_settings import SealSettings, bytes_in
from sentinel_tui.sandbox.sealed_temp import SealedTemp
from sentinel_tui.sandbox.sealed_view import private_in_system
from sentinel_tui.sandbox.session_tmp import remove_tree
from sentinel_tui.sandbox.settings_copy import without_credentials
from sentinel_tui.sandbox.toolchains import Toolchains, read_text
from sentinel_tui.sandbox.watchdog import PASSED_FILE_LIMIT, disk_message
from sentinel_tui.sandbox.write_rules import WriteRules

_OF_THE_SYSTEM = ("/dev", "/proc", "/System", "/Library", "/Applications", "/private")
"""Beside `toolchains.SYSTEM`. All but the first two are macOS's."""
MAX_PRIVATE_TEMP_FILES = 200
"""A temp folder with more is denied as a whole. The command's own TMPDIR is elsewhere."""


class PortableSeal:
    def __init__(
        self,
        locations: Locations,
        environment: Mapping[str, str],
        settings: SealSettings,
        folder: Path,
        layer: Path,
        scratch: str,
    ) -> None:
        """`scratch` is a temp folder of the session's own."""
        self._locations = locations
        found = Toolchains(locations, environment, settings)
        self.temp = SealedTemp(locations, folder, {scratch, *found.shown})
        passing = Path(scratch, "layer")
        if " " in str(layer):
            # As on macOS. Many tools fail with a space in HOME.
            layer = Path(locations.home, ".local/state/sentinel/cache-layers", layer.name)
        # Nothing can be writable in a hidden folder that lies in a writable one.
        if within_any(os.path.realpath(layer), (locations.root, *locations.temp)):
            layer = passing
        self._layer = CacheLayer(layer, passing, bytes_in(settings.limits.caches))
        self._max_file_bytes = bytes_in(settings.limits.disk)
        self._found, self._environment, self._settings = found, environment, settings
        self._homes: dict[frozenset[str], StandInHome] = {}
        self.variables: dict[str, str] = {}
        self._access = _access(locations, found)
        self._installed_in: set[str] = set()
        self._is_in_use = False

    def begin_use(self) -> None:
        if not self._is_in_use:
            self._layer.take_lasting()
            self._remove_homes()
            self.temp.private.forget()  # The self-test's search may be long past.
            self._is_in_use = True

    def table(self) -> MountTable:
        access = dict(self._access)
        for folder in self._locations.temp:
            private = list(self.temp.private.search(folder))
            access.update(dict.fromkeys(private if len(private) <= MAX_PRIVATE_TEMP_FILES else [folder], "absent"))
        mounts = MountTable(given=access)
        self.temp.allow_shared(mounts)
        return mounts

    def start(self, mounts: MountTable, cwd: str) -> str:
        home = self._home_for(mounts)
        home.refresh()
        mounts.stand_in = home.top
        self.variables = home.variables(self._environment, self._settings)
        # These lie in Sentinel's own folder, which the table hides last.
        for path in (home.top, *home.caches.values()):
            mounts.allow(path)
        for path in home.copies:
            mounts.protect(path)
        for modules in (f"{folder}/node_modules" for folder in upwards(cwd) if within(folder, self._locations.root)):
            if mounts.access(modules) == "write":
                record_store(modules, home.top)
                self._installed_in.add(modules)
        return f"ulimit -f {self._max_file_bytes >> 10} 2>/dev/null; "

    def restrict(self, rules: WriteRules, mounts: MountTable) -> None:
        """No command is traced."""

    def limits_passed(self, output: str, running: Collection[str]) -> list[str]:
        return [disk_message(self._max_file_bytes)] if PASSED_FILE_LIMIT.search(output) else []

    def take_notes(self) -> list[str]:
        return [note for home in self._homes.values() for note in home.review()]

    def tidy(self) -> None:
        self.temp.ownership.forget_missing()
        self._record_real_stores()

    def close(self) -> None:
        self._record_real_stores()
        self._remove_homes()
        self._layer.close()

    def _remove_homes(self) -> None:
        while self._homes:
            remove_tree(Path(self._homes.popitem()[1].top))

    def _record_real_stores(self) -> None:
        while self._installed_in:
            record_store(self._installed_in.pop())

    def _home_for(self, mounts: MountTable) -> StandInHome:
        """Commands can change a stand-in, so nothing is added to one. Each set of grants has its own."""
        opened = frozenset(
            path
            for path, access in mounts.entries().items()
            if access in ("read", "write")
            and self._access.get(path) != access
            and within(path, self._locations.home)
            and mounts.access(os.path.dirname(path)) == "absent"
        )
        if opened not in self._homes:
            self._homes[opened] = StandInHome(self._locations.home, opened, self._found, self._layer)
        return self._homes[opened]


def _access(locations: Locations, found: Toolchains) -> dict[str, Access]:
    """The library starts from a machine that can be read, so each folder at its top is denied by name."""
    system = {*found.system, *_OF_THE_SYSTEM}
    others = [entry.path for entry in list_folder("/") if not entry.is_symlink() and entry.path not in system]
    access: dict[str, Access] = dict.fromkeys(found.system, "read")
    denied = (*others, *private_in_system(locations.root), locations.home, found.account_home)
    access.update(dict.fromkeys((path for path in denied if path != "/"), "absent"))
    access.update(dict.fromkeys(filter(os.path.exists, (*found.shown, *found.caches)), "read"))
    # A link is a name of its own, which must be readable for a path through it to lead anywhere.
    access.update({link: "read" for link in found.links if within_any(os.path.realpath(link), found.shown)})
    for path in found.settings:
        text = read_text(path)
        access[path] = "read" if without_credentials(text) == text else "copy"
    access.update(dict.fromkeys((path for path in locations.temp if not within(locations.home, path)), "write"))
    return access
