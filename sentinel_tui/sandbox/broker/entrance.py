"""How contained git reaches the broker: a folder with the shim and a socket, and the variables that point git there."""

import os
import shlex
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import Kind
from sentinel_tui.sandbox.broker.signing import PROGRAM_SETTINGS
from sentinel_tui.sandbox.git_support import with_settings
from sentinel_tui.sandbox.mount_table import Option
from sentinel_tui.sandbox.processes import Start

INSIDE = "/dev/git-broker"
_SHIM_ARGUMENTS = ("-I", "-S", f"{INSIDE}/shim.py")
_ASKS_FOR_LOGINS = ("git-remote-http", "git-remote-https", "git-lfs")


class Entrance:
    """Makes the folder, and listens on its socket until `close`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        shutil.copyfile(Path(__file__).with_name("shim.py"), folder / "shim.py")
        for kind in get_args(Kind):
            words = [os.path.realpath(sys.executable), *_SHIM_ARGUMENTS, f"{INSIDE}/socket", kind]
            (folder / kind).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (folder / kind).chmod(0o700)
        self.mount = Option(["--ro-bind", str(folder), INSIDE])
        # The folder's own path may be too long for a socket's address.
        self._folder = os.open(folder, os.O_PATH)
        self.listener = socket.create_server(f"/proc/{os.getpid()}/fd/{self._folder}/socket", family=socket.AF_UNIX)
        self.listener.setblocking(False)

    def close(self) -> None:
        self.listener.close()
        os.close(self._folder)


def variables_for_git(environment: Mapping[str, str], host: Host) -> dict[str, str]:
    """What to add to a command's `environment`, which must have no GIT_SSH_COMMAND."""
    settings = {names[0]: f"{INSIDE}/{kind}" for kind, names in PROGRAM_SETTINGS.items()}
    settings["core.sshCommand"] = f"{INSIDE}/ssh"
    settings["credential.helper"] = ""  # This empties the list of helpers.
    if host.setting("gpg.format") == "ssh" and not host.setting("user.signingkey"):
        # git would ask the key agent for a default. The broker does that.
        settings["user.signingKey"] = "key::default"
    added = with_settings(environment, settings)
    added |= with_settings(added, {"credential.helper": f"{INSIDE}/credential"})
    return added | {"GIT_SSH": f"{INSIDE}/ssh", "GIT_SSH_VARIANT": "ssh"}


def before_shim(starts: Sequence[Start]) -> Sequence[Start]:
    """The part of a caller's history that tells who started the shim."""
    for number, start in enumerate(starts):
        earlier = starts[:number]
        if _is_shim(start) or _is_shell_for_login(start, earlier):
            return earlier
    return starts


def _is_shim(start: Start) -> bool:
    if os.path.dirname(start.path) == INSIDE:
        return True
    return start.path == os.path.realpath(sys.executable) and start.arguments[:3] == _SHIM_ARGUMENTS


def _is_shell_for_login(start: Start, earlier: Sequence[Start]) -> bool:
    """git starts a credential helper through a shell. So does `rebase --exec`, which must get no login."""
    is_shell = os.path.realpath(start.path) == os.path.realpath("/bin/sh")
    if not is_shell or start.arguments[:2] != ("-c", f"{INSIDE}/credential get"):
        return False
    return any(os.path.basename(each.path) in _ASKS_FOR_LOGINS for each in earlier)
