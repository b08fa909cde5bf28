"""The loopback and the process table that a session's commands share, and the way into them."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.sandbox.advice import how_to_install, why_bubblewrap_failed
from sentinel_tui.sandbox.mount_table import MountTable, Option
from sentinel_tui.sandbox.sockets import has_abstract_sockets

SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
TIMEOUT_SECONDS = 30


class NoSandbox(Exception):
    """Says why, and how to get one."""


def find_program(name: str, search_path: str, is_trusted: Callable[[str], bool]) -> str | None:
    """The system's own comes first. A folder that a command could write to never counts."""
    for folder in filter(os.path.isabs, (*SYSTEM_FOLDERS, *search_path.split(os.pathsep))):
        found = shutil.which(name, path=folder)
        if found and is_trusted(os.path.realpath(folder)) and is_trusted(os.path.realpath(found)):
            return os.path.join(os.path.realpath(folder), name)
    return None


def need_program(find: Callable[[str], str | None], name: str, package: str) -> str:
    found = find(name)
    if not found:
        raise NoSandbox(f"{name} is not installed. Install it: {how_to_install(package)}")
    return found


def script(name: str) -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", str(Path(__file__).parent / name)]


class Namespaces:
    """The user, process, network and IPC namespaces of one session, which an init process keeps alive."""

    def __init__(self, find: Callable[[str], str | None]) -> None:
        if sys.platform != "linux":
            raise NoSandbox("bubblewrap needs Linux.")
        self._bwrap = need_program(find, "bwrap", "bubblewrap")
        self._nsenter = need_program(find, "nsenter", "util-linux")
        self.bash = need_program(find, "bash", "bash")
        self._asking = threading.Lock()
        self._start()

    def revive(self) -> None:
        if self._process.poll() is not None:
            self.close()
            self._start()

    def end_processes(self) -> None:
        """Returns once all inside have ended. Any thread may call it, and `revive` starts afresh."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._process.wait()

    def is_empty(self) -> bool:
        """Whether only the init process runs inside. False when that cannot be told."""
        try:
            return [name for name in os.listdir(f"/proc/{self.pid}/root/proc") if name.isdecimal()] == ["1"]
        except OSError:
            return False

    def entrance(self, mounts: MountTable, cwd: str, *, network: bool) -> list[Option]:
        """More of bubblewrap's options may follow, then `--` and a program.

        Each command gets a user namespace of its own: it can signal the others, but not read their memory,
        environment or mounts.
        """
        words = [
            *(self._nsenter, f"--target={self.pid}", "--user", "--preserve-credentials", "--mount", "--pid", "--ipc"),
            *([] if network else ["--net"]),
            *(self._bwrap, "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--chdir", cwd),
        ]
        return [Option(words), *mounts.options()]

    def shell(self, *, network: bool) -> list[str]:
        """The host's abstract Unix sockets come with its network, and no mount covers them."""
        return [*(script("abstract_socket_block.py") if network and has_abstract_sockets() else []), self.bash]

    def socket(self, family: socket.AddressFamily) -> socket.socket:
        """A new TCP socket on the session's side."""
        with self._asking:
            self._control.send(bytes([family]))
            _, handles, _, _ = socket.recv_fds(self._control, 1, 1)
        if not handles:
            raise OSError(f"the sandbox has no {family.name}")
        os.set_inheritable(handles[0], False)
        return socket.socket(fileno=handles[0])

    def close(self) -> None:
        """Returns once every process inside has ended."""
        self._control.close()
        self._process.communicate()

    def _start(self) -> None:
        self._control, far_end = socket.socketpair()
        self._control.settimeout(TIMEOUT_SECONDS)
        spaces = ("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--as-pid-1")
        init = script("init.py")
        with far_end:
            self._process = subprocess.Popen(
                [self._bwrap, *spaces, "--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", "/proc", *init],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        if not self._control.recv(1):
            self._control.close()
            raise NoSandbox(why_bubblewrap_failed(self._process.communicate()[1].decode(errors="replace")))
        import psutil  # It would hold up the first frame.

        self.pid: int = psutil.Process(self._process.pid).children()[0].pid
