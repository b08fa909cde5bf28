"""The file system that sealed commands see. It is mounted once in the session's namespace, and each command binds it.

It starts as an empty folder, so all that is not listed is absent.
"""

import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.repo.paths import Locations, Stamp, stamp_of, upwards, within, within_any
from sentinel_tui.sandbox.cache_layer import CacheLayer
from sentinel_tui.sandbox.mount_table import Access, MountTable
from sentinel_tui.sandbox.namespaces import TIMEOUT_SECONDS, script
from sentinel_tui.sandbox.path_index import list_folder
from sentinel_tui.sandbox.settings_copy import without_credentials
from sentinel_tui.sandbox.toolchains import Toolchains, read_text

MAX_LATE_COVERS = 12
"""So many private temp files that came later are covered by each command, which is quicker than adding to the view."""


class SealedView:
    """What is mounted where, and the folders of the session's own that lie behind that."""

    def __init__(
        self, folder: Path, locations: Locations, environment: Mapping[str, str], found: Toolchains, layer: CacheLayer
    ) -> None:
        self._folder = folder
        self._locations = locations
        self.root = self._new_folder("root")
        self._access: dict[str, Access] = {"/": "absent"}
        self._sources = {"/": self.root}
        """What is mounted at each path. For a cache, that is its layer."""
        self._copies: dict[str, Stamp] = {}
        """Each settings file, as it was when it was copied."""
        self._mounted: set[str] = set()
        self._layer = layer
        self._in_layer: set[str] = set()
        self._outdated: list[str] = []
        """The mounts to take away before any is made."""
        self._covers: set[str] = set()
        """Other programs' private temp files and folders."""
        self._session_pid = 0
        self.variables = {"UV_LINK_MODE": environment.get("UV_LINK_MODE", "copy")}
        """No hard link can join a cache and the tree, and tools must be told so."""
        self._pnpm_settings = ""
        self._pnpm_store = ""
        self._add_system(found)
        for path in dict.fromkeys((locations.home, found.account_home, "/tmp", "/var/tmp")):
            self._add(path, "scratch", self._new_folder(f"scratch{len(self._access)}"))
        for path in locations.temp:
            if path != locations.home:
                self._add(path, "write", path)
        self.home = self._sources[locations.home]
        self._keep_pnpm_store(found, environment)
        self._add_caches(found, environment)
        for path in sorted(found.shown):
            if self.access(path) not in ("read", "cache"):
                self._add(path, "read", path)
        for path in sorted(found.settings):
            self._add_copy(path)
        self._links = {link: to for link, to in found.links.items() if self._backing(link) and link not in self._access}

    def access(self, path: str) -> Access:
        return self._access[self._mount_of(path)]

    def table(self) -> MountTable:
        mounts = MountTable(self.root, {path: self._access[path] for path in self._mounted})
        for path in self._access.keys() - self._mounted:
            mounts.cover_temp(path, self._access[path], self._sources[path])
        return mounts

    def paths(self, *kinds: Access) -> list[str]:
        return [path for path, access in self._access.items() if access in kinds]

    def own_entries(self) -> set[str]:
        """The mount points and links that are part of the view."""
        return {*self._access, *self._links}

    def renew_caches(self) -> None:
        """For when the layer has moved. The next `refresh` mounts the caches again, and all that lies in them."""
        for path in list(self._in_layer):
            self._add_in_layer(path, self._access[path])
        self._outdated = sorted(self._mounted & self._in_layer, reverse=True)
        self._mounted = {path for path in self._mounted if not within_any(path, self._in_layer)}

    def refresh(self, session_pid: int, private_temp: Iterable[str]) -> None:
        """Mounts what is not mounted yet, which is seldom anything, and copies changed settings again."""
        if session_pid != self._session_pid:
            self._mounted.clear()
        self._cover(session_pid, set(private_temp))
        for path, stamp in self._copies.items():
            if stamp != stamp_of(path):
                self._write_copy(path)
        pending = sorted(self._access.keys() - self._mounted)
        if not self._covers.issuperset(pending):
            self._make_skeleton()
        elif len(pending) <= MAX_LATE_COVERS:
            return
        words = [word for path in self._outdated for word in ("unmount", "", path)]
        for path in pending:
            self.make_mount_point(path, is_folder=os.path.isdir(self._sources[path]))
            words += [self._access[path], self._sources[path], path]
        ran = subprocess.run(
            [*script("mounter.py"), str(session_pid), self.root],
            input=b"".join(os.fsencode(word) + b"\0" for word in words),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        if ran.returncode:
            raise OSError(f"the command cannot be sealed: {os.fsdecode(ran.stderr).strip().rpartition(chr(10))[2]}")
        self._mounted.update(pending)
        self._outdated = []
        self._session_pid = session_pid

    def make_mount_point(self, path: str, *, is_folder: bool) -> list[str]:
        """Returns the paths that it made. Commands can write in scratch folders, so no link there is followed."""
        if path == "/" or not self._backing(path):
            return []
        top = self._mount_of(os.path.dirname(path))
        made = []
        parent = os.open(self._sources[top], os.O_PATH)
        try:
            for each in reversed(list(upwards(path, top))[:-1]):
                name, wants_folder = os.path.basename(each), is_folder or each != path
                if _make_entry(parent, name, is_folder=wants_folder):
                    made.append(each)
                inner = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
                os.close(parent)
                parent = inner
        finally:
            os.close(parent)
        return made

    def remove_mount_point(self, path: str) -> None:
        """Left in place, it would pass for an empty file or folder."""
        stub = self._backing(path)
        with suppress(OSError):
            if not stub or os.path.realpath(stub) != stub:
                return
            if os.path.isdir(stub):
                os.rmdir(stub)
            elif not os.path.getsize(stub):
                os.unlink(stub)

    def _mount_of(self, path: str) -> str:
        return next(each for each in upwards(path) if each in self._access)

    def _backing(self, path: str) -> str:
        """Where the path's name is kept, if that is in a folder of the session's own. Otherwise ''."""
        top = self._mount_of(os.path.dirname(path))
        if self._access[top] not in ("absent", "scratch"):
            return ""
        return os.path.join(self._sources[top], os.path.relpath(path, top))

    def _new_folder(self, name: str) -> str:
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        return os.path.realpath(self._folder / name)

    def _add(self, path: str, access: Access, source: str) -> None:
        if path != "/":
            self._in_layer.discard(path)
            self._access[path] = access
            self._sources[path] = source

    def _add_in_layer(self, path: str, access: Access) -> None:
        folder = self._layer.folder_for(path)
        self._add(path, access, folder if access == "cache" else f"{folder}/upper")
        self._in_layer.add(path)

    def _add_system(self, found: Toolchains) -> None:
        for path in sorted(found.system):
            if self.access(path) != "read":
                self._add(path, "read", path)
        beside = os.path.dirname(self._locations.root)
        for path in private_in_system(self._locations.root):
            if self.access(path) != "read" and path != beside:
                continue
            if os.path.isdir(path):
                self._add(path, "absent", self._new_folder(f"empty{len(self._access)}"))
            else:
                self._add(path, "hidden", os.devnull)

    def _add_caches(self, found: Toolchains, environment: Mapping[str, str]) -> None:
        home = self._locations.home
        for path in {f"{home}/.cache", os.path.realpath(environment.get("XDG_CACHE_HOME") or f"{home}/.cache")}:
            if self.access(path) != "write" and not within(home, path) and not within(path, self._locations.root):
                self._add_in_layer(path, "scratch")
        for path in sorted(found.caches):
            # A missing cache is worth a mount only where its tool has a folder.
            parent = os.path.dirname(path)
            is_used = (parent != home and os.path.isdir(parent)) or self.access(path) == "absent"
            is_in_layer = self._mount_of(path) in self._in_layer
            if os.path.isdir(path) and self.access(path) != "cache":
                self._add_in_layer(path, "cache")
            elif is_used and not is_in_layer and self.access(path) in ("absent", "scratch"):
                self._add_in_layer(path, "scratch")

    def _keep_pnpm_store(self, found: Toolchains, environment: Mapping[str, str]) -> None:
        """pnpm moves to another store where it cannot link to its own, and then refuses the tree's node_modules."""
        home = self._locations.home
        data = environment.get("XDG_DATA_HOME") or f"{home}/.local/share"
        store = (environment.get("PNPM_HOME") or f"{data}/pnpm") + "/store"
        modules = read_text(f"{self._locations.root}/node_modules/.modules.yaml")
        used = re.search(r"""storeDir"?: ["']?(/.*store)/(v\d+)\b""", modules)
        if used and os.path.isdir(f"{used[1]}/{used[2]}/files"):
            store = used[1]
        if any(re.search(r"store-dir|storeDir", read_text(path)) for path in found.settings) and not used:
            return
        found.add_cache(store)
        self.variables["pnpm_config_store_dir"] = environment.get("pnpm_config_store_dir", store)
        self._pnpm_store = store
        self._pnpm_settings = os.path.realpath((environment.get("XDG_CONFIG_HOME") or f"{home}/.config") + "/pnpm/rc")
        if self._backing(self._pnpm_settings):
            found.settings.add(self._pnpm_settings)

    def _add_copy(self, path: str) -> None:
        text = read_text(path)
        if self.access(path) == "hidden" or (self.access(path) == "read" and without_credentials(text) == text):
            return
        self._add(path, "copy", f"{self._new_folder('settings')}/{len(self._copies)}")
        self._write_copy(path)

    def _write_copy(self, path: str) -> None:
        self._copies[path] = stamp_of(path)
        text = without_credentials(read_text(path))
        if path == self._pnpm_settings:
            text = f"store-dir={self._pnpm_store}\n{text}"
        Path(self._sources[path]).write_bytes(os.fsencode(text))

    def _cover(self, session_pid: int, private: set[str]) -> None:
        """A private folder is covered by a scratch one, since a tool such as pytest uses the same name each time."""
        for path in list(self._covers):
            if not self._is_covered(session_pid, path):
                del self._access[path]
                self._covers.remove(path)
                self._mounted.discard(path)
        for path in sorted(private - self._access.keys()):
            if self.access(path) != "write" or not os.path.lexists(path):
                continue
            self._covers.add(path)
            if os.path.isdir(path):
                self._add(path, "scratch", self._new_folder(uuid4().hex))
            else:
                self._add(path, "hidden", os.devnull)

    def _is_covered(self, session_pid: int, path: str) -> bool:
        """The kernel drops a mount whose mount point is removed."""
        if path not in self._mounted:
            return os.path.lexists(path) and os.path.isdir(path) == (self._access[path] == "scratch")
        with suppress(OSError):
            return os.path.samefile(f"/proc/{session_pid}/root{self.root}{path}", self._sources[path])
        return False

    def _make_skeleton(self) -> None:
        for path in ("/dev", "/proc", "/run", self._locations.root):
            self.make_mount_point(path, is_folder=True)
        for link, target in self._links.items():
            if self._backing(link) and not any(within(path, link) for path in self._access):
                self.make_mount_point(os.path.dirname(link), is_folder=True)
                with suppress(FileExistsError):
                    os.symlink(target, self._backing(link))


def private_in_system(root: str) -> list[str]:
    """What lies in the system's folders and is no part of the system."""
    # Projects are kept in such places too, beside this one or on their own.
    beside = os.path.dirname(root)
    others = [entry.path for entry in list_folder("/opt") if os.path.lexists(f"{entry.path}/.git")]
    if within_any(beside, ("/opt", "/usr/src", "/usr/local/src")):
        others.append(beside)
    return sorted({*others, *_private_in(os.path.realpath("/etc"), depth=3), *_private_in("/opt", depth=1)})


def _make_entry(parent: int, name: str, *, is_folder: bool) -> bool:
    """Returns whether it had to be made. A link or a file that is in its way is removed."""
    with suppress(FileNotFoundError):
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode) or (stat.S_ISREG(mode) and not is_folder):
            return False
        os.unlink(name, dir_fd=parent)
    if is_folder:
        os.mkdir(name, dir_fd=parent)
    else:
        # With no permissions, it cannot pass for an empty file where nothing is mounted on it.
        os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0, dir_fd=parent))
    return True


def _private_in(folder: str, depth: int) -> Iterator[str]:
    """What this user can read and others cannot, which for root is much."""
    for entry in list_folder(folder):
        if entry.is_symlink():
            continue
        with suppress(OSError):
            status = entry.stat()
            if not status.st_mode & stat.S_IROTH:
                if status.st_size and os.access(entry.path, os.R_OK):
                    yield entry.path
            elif depth > 1 and entry.is_dir():
                yield from _private_in(entry.path, depth - 1)
