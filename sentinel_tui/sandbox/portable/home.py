"""A stand-in for the home folder of sealed commands, made of links, since nothing can be mounted on the real one."""

import os
import re
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path

from sentinel_tui.repo.paths import Stamp, parents, stamp_of, within, within_any
from sentinel_tui.sandbox.cache_layer import CacheLayer
from sentinel_tui.sandbox.path_index import list_folder
from sentinel_tui.sandbox.scratch_home import ScratchHome
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.session_tmp import remove_tree
from sentinel_tui.sandbox.settings_copy import without_credentials
from sentinel_tui.sandbox.toolchains import Toolchains, read_text

STAND_IN_PATTERN = "/stand-in-[0-9a-f]{8}"
"""How each `top` ends."""


class StandInHome:
    """Under `top`, each real path has its stand-in: a link to a toolchain, a copy of settings or a cache of its own.

    `top` is the same in each session, since tools write such paths into the tree.
    """

    def __init__(self, home: str, opened: Collection[str], found: Toolchains, layer: CacheLayer) -> None:
        """`opened` are the real paths that its commands may use beside the toolchains, such as the tree."""
        name = sha256(os.fsencode("\0".join(sorted(opened)))).hexdigest()[:8]
        self.top = os.path.realpath(layer.folder / f"stand-in-{name}")
        remove_tree(Path(self.top))
        self._own_home = self.top + home
        os.makedirs(self._own_home)
        self._copies: dict[str, Stamp] = {path: None for path in found.settings if not within_any(path, opened)}
        caches = {path for path in found.caches if not within_any(os.path.dirname(path), found.caches)}
        self.caches = {path: os.path.realpath(layer.folder_for(f"alone:{path}") + "/upper") for path in caches}
        """Each starts empty, and lasts as long as the layer."""
        self._replaced = {*self._copies, *self.caches}
        self._links: set[str] = set()
        self._writes = ScratchHome(self._own_home, home)
        self.refresh()
        for path, own in self.caches.items():
            self._link(path, own)
        for path in sorted({*found.shown, *opened}):
            if within(path, home) or self._holds_replaced(path):
                self._show(path)
        for link in sorted(found.links):
            target = os.path.realpath(link)
            if within(link, home):
                self._link(link, self.top + target if self._holds_replaced(target) else target)

    @property
    def copies(self) -> list[str]:
        """No command may change these."""
        return [self.top + path for path in self._copies]

    def refresh(self) -> None:
        """Copies the settings that have changed, without their credentials."""
        for path, stamp in self._copies.items():
            copy = Path(self.top + path)
            if stamp != stamp_of(path) and copy.resolve() == copy:
                self._copies[path] = stamp_of(path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(os.fsencode(without_credentials(read_text(path))))

    def review(self) -> list[str]:
        """Returns a note for the agent, if a command wrote here what it may have meant for the real home folder."""
        return self._writes.review({*self._links, *self._copies})

    def variables(self, environment: Mapping[str, str], settings: SealSettings) -> dict[str, str]:
        """Those that lead tools to the stand-ins."""
        named = re.findall(r"\$(\w+)", " ".join((*settings.settings, *settings.caches, "$XDG_CACHE_HOME")))
        paths = {
            name: os.path.realpath(environment[name]) for name in named if os.path.isabs(environment.get(name, ""))
        }
        variables = {name: self.top + path for name, path in paths.items() if self._holds_replaced(path)}
        # The JVM's tools ask the system for the home folder.
        for name in ("MAVEN_OPTS", "GRADLE_OPTS"):
            variables[name] = f"{environment.get(name, '')} -Duser.home={self._own_home}".strip()
        return variables | {"HOME": self._own_home}

    def _holds_replaced(self, path: str) -> bool:
        return any(within(each, path) for each in self._replaced)

    def _show(self, path: str) -> None:
        if not self._holds_replaced(path):
            self._link(path, path)
        elif path not in self._replaced:
            for entry in list_folder(path):
                self._show(entry.path)

    def _link(self, path: str, target: str) -> None:
        if not os.path.lexists(self.top + path) and self._links.isdisjoint(parents(path)):
            os.makedirs(os.path.dirname(self.top + path), exist_ok=True)
            os.symlink(target, self.top + path)
            self._links.add(path)
