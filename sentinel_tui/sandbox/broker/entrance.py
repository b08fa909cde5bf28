"""How contained git reaches the broker: a folder with the shim and a socket, and the variables that point git there."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import Kind
from sentinel_tui.sandbox.broker.signing import PROGRAM_SETTINGS
from sentinel_tui.sandbox.git_support import with_settings
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.sockets import listen_at

_ASKS_FOR_LOGINS = ("git-remote-http", "git-remote-https", "git-lfs")


class Entrance:
    """Makes the folder, and listens on its socket until `close`."""

    def __init__(self, folder: Path, inside: str) -> None:
        """`inside` is where commands find the folder."""
        folder.mkdir()
        shutil.copyfile(Path(__file__).with_name("shim.py"), folder / "shim.py")
        for kind in get_args(Kind):
            words = [os.path.realpath(sys.executable), *_shim_arguments(inside), f"{inside}/socket", kind]
            (folder / kind).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            (folder / kind).chmod(0o700)
        self.listener = listen_at(folder / "socket")
        self.listener.setblocking(False)

    def close(self) -> None:
        self.listener.close()


def variables_for_git(environment: Mapping[str, str], host: Host, inside: str) -> dict[str, str]:
    """What to add to a command's `environment`, which must have no GIT_SSH_COMMAND."""
    settings = {names[0]: f"{inside}/{kind}" for kind, names in PROGRAM_SETTINGS.items()}
    settings["core.sshCommand"] = _for_shell(f"{inside}/ssh")
    settings["credential.helper"] = ""  # This empties the list of helpers.
    if host.setting("gpg.format") == "ssh" and not host.setting("user.signingkey"):
        # git would ask the key agent for a default. The broker does that.
        settings["user.signingKey"] = "key::default"
    added = with_settings(environment, settings)
    added |= with_settings(added, {"credential.helper": _for_shell(f"{inside}/credential")})
    return added | {"GIT_SSH": f"{inside}/ssh", "GIT_SSH_VARIANT": "ssh"}


def _for_shell(path: str) -> str:
    """git takes a helper that starts with a quote for a name, not a path."""
    return re.sub(r"[^\w/.-]", r"\\\g<0>", path)


def _shim_arguments(inside: str) -> tuple[str, ...]:
    return "-I", "-S", f"{inside}/shim.py"


def before_shim(inside: str, starts: Sequence[Start]) -> Sequence[Start]:
    """The part of a caller's history that tells who started the shim."""
    for number, start in enumerate(starts):
        earlier = starts[:number]
        if _is_shim(start, inside) or _is_shell_for_login(start, earlier, inside):
            return earlier
    return starts


def _is_shim(start: Start, inside: str) -> bool:
    if os.path.dirname(start.path) == inside:
        return True
    return start.path == os.path.realpath(sys.executable) and start.arguments[:3] == _shim_arguments(inside)


def _is_shell_for_login(start: Start, earlier: Sequence[Start], inside: str) -> bool:
    """git starts a credential helper through a shell. So does `rebase --exec`, which must get no login."""
    is_shell = os.path.realpath(start.path) == os.path.realpath("/bin/sh")
    if not is_shell or start.arguments[:2] != ("-c", _for_shell(f"{inside}/credential") + " get"):
        return False
    return any(os.path.basename(each.path) in _ASKS_FOR_LOGINS for each in earlier)
