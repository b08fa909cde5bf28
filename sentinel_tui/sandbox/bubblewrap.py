"""The back end for Linux: each command runs in bubblewrap, inside namespaces that the session shares."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from sentinel_tui.sandbox.backend import Feature, Launch, Network, Surroundings
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.launcher import write_launcher
from sentinel_tui.sandbox.lineage import Lineage, mark_of, mark_option, marks_inside, starts_in_namespace
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.session_network import SessionNetwork
from sentinel_tui.sandbox.seal import Seal
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.sockets import HostSockets
from sentinel_tui.sandbox.walls import Wall


class Bubblewrap:
    name: BackendName = "bubblewrap"
    walls: frozenset[Wall] = frozenset(get_args(Wall))
    features: frozenset[Feature] = frozenset(get_args(Feature))
    covers_files = True

    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._namespaces = Namespaces(around.find)
        self._sockets = HostSockets()
        self.lineage = Lineage(around.locations, mark_of, partial(starts_in_namespace, around.tracer.starts_of))
        self.network: Network = SessionNetwork(
            self._namespaces, self.lineage, around.tracer, around.environment, around.on_connection, around.on_servers
        )

    def seal(self, settings: SealSettings, folder: Path, layer: Path) -> Seal:
        around = self._around
        return Seal(around.locations, around.environment, settings, folder, layer, lambda: self._namespaces.pid)

    def host_sockets(self) -> Collection[str]:
        return self._sockets.paths(self._namespaces.pid)

    def inside(self, path: Path, name: str) -> str:
        # The sandbox has a /dev of its own, so a mount point there leaves nothing behind.
        return f"/dev/{name}"

    def launcher(self, launch: Launch) -> tuple[Sequence[str], str]:
        network, traced = launch.profile.network, launch.traced
        return write_launcher(
            stem=self._around.folder / launch.mark,
            options=[*self._namespaces.entrance(launch.mounts, launch.cwd, network=network), mark_option(launch.mark)],
            shell=self._namespaces.shell(network=network),
            command=launch.command,
            kept=launch.kept,
            added=launch.added,
            prefix=traced.prefix() if traced else (),
            late_filter=traced.late_filter if traced else None,
            limits=launch.limits,
        )

    def in_known_words(self, output: str, mounts: MountTable) -> str:
        return output

    def release(self, mark: str) -> None:
        """Its mount goes with its last process."""

    def revive(self) -> None:
        self._namespaces.revive()

    def end_processes(self) -> None:
        self._namespaces.end_processes()

    def is_empty(self) -> bool:
        return self._namespaces.is_empty()

    def has_process(self, mark: str) -> bool:
        return mark in marks_inside(self._namespaces.pid)

    def close(self) -> None:
        self._namespaces.close()
