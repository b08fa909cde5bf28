"""Runs each command through the library, which uses Seatbelt on macOS and bubblewrap on Linux."""

import json
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from shlex import quote
from typing import get_args

from sentinel_tui.repo.process_marks import MARKS_FOLDER, marks_text
from sentinel_tui.repo.process_tree import end_family
from sentinel_tui.sandbox.backend import Feature, Launch, Network, Surroundings
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.launcher import following_cd, reporting_cd
from sentinel_tui.sandbox.lineage import Lineage
from sentinel_tui.sandbox.mount_plan import CACHE_VARIABLES
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.namespaces import need_program, script
from sentinel_tui.sandbox.portable.commands import Commands
from sentinel_tui.sandbox.portable.library import Library
from sentinel_tui.sandbox.portable.network import PROXY_SOCKET, RELAY_PORT, PortableNetwork
from sentinel_tui.sandbox.portable.path_rules import path_rules
from sentinel_tui.sandbox.portable.seal import PortableSeal
from sentinel_tui.sandbox.portable.start import REAL_STDERR, REAL_STDOUT
from sentinel_tui.sandbox.portable.wording import in_known_words
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.session_tmp import remove_tree
from sentinel_tui.sandbox.sockets import HostSockets, has_abstract_sockets, is_socket, listening_ports
from sentinel_tui.sandbox.walls import Wall

_SCRIPT = "SENTINEL_SCRIPT"
"""The command travels in this variable, since the library would quote it three times over."""
_TAKE_OUTPUT = f"exec >&{REAL_STDOUT} 2>&{REAL_STDERR} {REAL_STDOUT}>&- {REAL_STDERR}>&-"
_READ_BY_BASH = ("BASH_ENV", "SHELLOPTS", "BASHOPTS")
"""The library's own shells would obey these."""
_MAC_DEVICES = ("/dev/null", "/dev/zero", "/dev/fd", "/dev/stdout", "/dev/stderr", "/dev/dtracehelper")
_KEYCHAINS = "/Library/Keychains"
_WAIT_FOR_RELAY = "for _ in {{1..400}}; do [[ $(</proc/net/tcp) == *':{port:04X} '* ]] && break; sleep 0.005; done; "


class Portable:
    name: BackendName = "portable"
    walls: frozenset[Wall] = frozenset(get_args(Wall))
    features: frozenset[Feature] = frozenset()
    covers_files = False

    def __init__(self, around: Surroundings, platform: str = sys.platform) -> None:
        self._around = around
        self._is_mac = platform == "darwin"
        self._bwrap = "" if self._is_mac else need_program(around.find, "bwrap", "bubblewrap")
        self._bash = need_program(around.find, "bash", "bash")
        self._socat = "" if self._is_mac else need_program(around.find, "socat", "socat")
        self._sockets = None if self._is_mac else HostSockets()
        self._folder = Path(os.path.realpath(around.folder), "commands")
        self._commands = Commands(around.environment.get(MARKS_FOLDER, ""), self._bwrap)
        self.lineage = Lineage(around.locations, self._commands.mark_of, self._commands.starts_of)
        self._network = PortableNetwork(
            self._commands, self.lineage, around.environment, around.on_connection, self._folder, platform
        )
        self.network: Network = self._network
        self._library = Library(around.find, platform)
        # Its path is short, so that programs can make Unix sockets in it.
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="sentinel-", dir="/tmp"))
        os.mkdir(f"{self._scratch}/tmp")

    def seal(self, settings: SealSettings, folder: Path, layer: Path) -> PortableSeal:
        return PortableSeal(self._around.locations, self._around.environment, settings, folder, layer, self._scratch)

    def host_sockets(self) -> Collection[str]:
        """On macOS the library refuses all that are not listed."""
        return self._sockets.paths() if self._sockets else ()

    def inside(self, path: Path, name: str) -> str:
        return os.path.realpath(path)

    def launcher(self, launch: Launch) -> tuple[Sequence[str], str]:
        mark, mounts = launch.mark, launch.mounts
        stem, folder = self._around.folder / mark, self._folder / mark
        folder.mkdir(parents=True, exist_ok=True)
        mounts.shared = {path: path for path in (*mounts.shared, str(folder))}
        mounts.allow(self._scratch)
        if self._is_mac:
            # The library leaves the Keychain's service open. The home folder's keychains are secrets already.
            mounts.hide(_KEYCHAINS)
        added = {**launch.added, "TMPDIR": f"{self._scratch}/tmp"}
        if mounts.overlays:
            # No layer can keep its changes apart, so the real caches are read-only and tools get others.
            added |= {name: f"{self._scratch}/{name}" for name in CACHE_VARIABLES}
            for cache in mounts.overlays:
                mounts.protect(cache)
        report = f"{self._scratch}/{mark}"
        stem.with_suffix(".cwd").symlink_to(report)
        options = self._library.command_line(self._settings(launch), folder)
        prelude = f"{_TAKE_OUTPUT}; {launch.limits}cd -- {quote(launch.cwd)} || exit; unset OLDPWD {_SCRIPT}; "
        start = f"{prelude}exec {quote(self._bash)} -p -c"
        plan = {
            "options": options,
            "errors_file": str(stem.with_suffix(".errors")),
            "status_file": "" if self._is_mac else str(stem.with_suffix(".status")),
            "marks_folder": self._around.environment.get(MARKS_FOLDER, ""),
            "marks": marks_text(added),
            "folder": str(folder),
            "pid_file": str(stem.with_suffix(".pid")),
            "kept": [name for name in ("PATH", *launch.kept) if name not in _READ_BY_BASH],
            "added": added,
            "script_variable": _SCRIPT,
            "script": f"{start} {quote(launch.command)}",
            "reporting_script": f"{start} {quote(reporting_cd(report))} bash {quote(launch.command)}",
        }
        if "\0" in launch.command:
            raise ValueError("the command holds a null byte")
        stem.with_suffix(".json").write_text(json.dumps(plan))
        self._commands.begin(mark, stem.with_suffix(".pid"))
        argv = [*script("portable/start.py"), str(stem.with_suffix(".json"))]
        return argv, following_cd(argv, report)

    def in_known_words(self, output: str, mounts: MountTable) -> str:
        return in_known_words(output, mounts.stand_in, is_seatbelt=self._is_mac)

    def release(self, mark: str) -> None:
        self._commands.end(mark)

    def revive(self) -> None:
        """The library's process is started again when it is needed."""

    def end_processes(self) -> None:
        end_family(self._commands.owns, os.getsid(0), grace_seconds=0)

    def is_empty(self) -> bool:
        return self._commands.is_empty()

    def has_process(self, mark: str) -> bool:
        return self._commands.has_process(mark)

    def close(self) -> None:
        self.end_processes()
        self._library.close()
        remove_tree(Path(self._scratch))

    def _settings(self, launch: Launch) -> dict[str, object]:
        rules = path_rules(launch.mounts, self._around.locations.root)
        if self._is_mac:
            rules = rules.as_patterns()
            rules.allow_write.extend(_MAC_DEVICES)
        return {
            "binShell": self._bash,
            "command": f'{quote(self._bash)} -p -c "${_SCRIPT}"',
            "readConfig": {"denyOnly": rules.deny_read, "allowWithinDeny": rules.allow_read},
            "writeConfig": {"allowOnly": rules.allow_write, "denyWithinAllow": rules.deny_write},
        } | (self._mac_settings(launch) if self._is_mac else self._linux_settings(launch))

    def _mac_settings(self, launch: Launch) -> dict[str, object]:
        profile, mounts = launch.profile, launch.mounts
        revealed = [path for path in mounts.entries() if is_socket(path) and not mounts.is_unreadable(path)]
        settings: dict[str, object] = {
            "needsNetworkRestriction": True,
            "httpProxyPort": self._network.port_of(launch.mark),
            "allowUnixSockets": [self._scratch, *filter(os.path.isdir, mounts.shared), *revealed],
            "allowLocalBinding": profile.network,
            # The service that checks certificates, which Go programs need, can also fetch addresses.
            "enableWeakerNetworkIsolation": profile.network,
        }
        if profile.host_ports:
            # The library has room for one more port, which it takes for a second proxy.
            settings["socksProxyPort"] = min(profile.host_ports)
        return settings

    def _linux_settings(self, launch: Launch) -> dict[str, object]:
        settings: dict[str, object] = {
            "needsNetworkRestriction": not launch.profile.network,
            # The table hides the host's. The library's own way would also break those that a command makes.
            "allowAllUnixSockets": True,
            "httpSocketPath": PROXY_SOCKET,
            "socksSocketPath": PROXY_SOCKET,
            "bwrapPath": self._bwrap,
            "socatPath": self._socat,
            "ripgrepConfig": {"command": "true"},  # It would search the command's folder.
        }
        run = f'{quote(self._bash)} -p -c "${_SCRIPT}"'
        if launch.profile.network:
            block = script("abstract_socket_block.py") if has_abstract_sockets() else []
            return settings | {"command": " ".join([*map(quote, block), run])}
        granted = sorted(launch.profile.host_ports & listening_ports("self") - {RELAY_PORT})
        relays = [
            f"{quote(self._socat)} TCP-LISTEN:{port},fork PROXY:127.0.0.1:localhost:{port},proxyport={RELAY_PORT} "
            ">/dev/null 2>&1 & "
            for port in granted
        ]
        waits = [_WAIT_FOR_RELAY.format(port=port) for port in (RELAY_PORT, *granted)]
        return settings | {"command": "".join([*relays, "trap 'kill $(jobs -p) 2>/dev/null' EXIT; ", *waits, run])}
