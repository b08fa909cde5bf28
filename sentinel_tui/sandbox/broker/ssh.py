"""Checks the ssh command line that git or git-lfs made, and builds the one that runs on the host."""

import shlex
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import Refused

SSH_PORT = 22
_DESTINATION = lazy(r"(?:\w[\w.+@-]*@)?(?:\w[\w.-]*|[0-9a-fA-F:]+)")
_PORT = lazy(r"[0-9]{1,5}")
_PATH = lazy(r"[^-\0\n][^\0\n]*")
_LFS_PATH = lazy(r"[\w/~.][\w/~.@+%:-]*")
_LFS_CONNECTION_SHARING = ("-oControlMaster=", "-oControlPath=")
_SEND_PROTOCOL = "SendEnv=GIT_PROTOCOL"
_NO_FORWARDING = ("-oForwardAgent=no", "-oForwardX11=no", "-oClearAllForwardings=yes", "-oRequestTTY=no")


class SshCall(Struct, frozen=True):
    """One of git's services on one host."""

    options: tuple[str, ...]
    destination: str
    service: str
    """The command for the far side, quoted."""
    port: int
    changes_remote: bool
    asks_for_protocol: bool
    """git wants version 2 of its protocol."""


def checked_call(arguments: Sequence[str]) -> SshCall:
    """Raises Refused for all that git itself would not ask."""
    if len(arguments) < 2 or not _DESTINATION.fullmatch(arguments[-2]):
        raise Refused("ssh was given no host's name.")
    *given, destination, command = arguments
    options, port = [], SSH_PORT
    words = iter(given)
    for word in words:
        if word in ("-4", "-6"):
            options.append(word)
        elif word in ("-o", "-p"):
            value = next(words, "")
            if word == "-p" and _PORT.fullmatch(value):
                port = int(value)
            elif (word, value) != ("-o", _SEND_PROTOCOL):
                raise Refused(f"git's ssh does not take {word} {value}.")
            options += [word, value]
        elif word != "--" and not word.startswith(_LFS_CONNECTION_SHARING):
            raise Refused(f"git's ssh does not take {word}.")
    service, changes_remote = _checked_service(command)
    return SshCall(tuple(options), destination, service, port, changes_remote, _SEND_PROTOCOL in options)


def _checked_service(command: str) -> tuple[str, bool]:
    """The command quoted afresh, and whether it changes the remote."""
    match shlex.split(command):
        case ["git-upload-pack" | "git-upload-archive" | "git-receive-pack" as name, path] if _PATH.fullmatch(path):
            # git-shell takes only git's own way of quoting.
            quoted = path.replace("'", r"'\''").replace("!", r"'\!'")
            return f"{name} '{quoted}'", name == "git-receive-pack"
        case ["git-lfs-authenticate" | "git-lfs-transfer" as name, path, "download" | "upload" as action]:
            if _LFS_PATH.fullmatch(path):
                return f"{name} {path} {action}", action == "upload"
    raise Refused("Only git's own services run over ssh.")


async def real_address(call: SshCall, host: Host) -> tuple[str, int]:
    """The host and port that ssh will dial, once it has read the person's settings."""
    # Making a name canonical looks it up, and a look-up carries data out.
    listed = await host.run([*_program(host), "-G", "-oCanonicalizeHostname=no", *call.options, call.destination])
    values = dict(line.partition(" ")[::2] for line in listed.output.splitlines())
    name = values.get("hostname") or call.destination.rpartition("@")[2]
    return name.lower(), int(values.get("port") or call.port)


def command_line(call: SshCall, host: Host) -> list[str]:
    argv = [*_program(host), *_NO_FORWARDING, *call.options, call.destination, call.service]
    if call.asks_for_protocol:
        return [host.program("env"), "GIT_PROTOCOL=version=2", *argv]
    return argv


def _program(host: Host) -> list[str]:
    """Chosen as git chooses it."""
    command = host.environment.get("GIT_SSH_COMMAND") or host.setting("core.sshcommand")
    if command:
        return [host.program("sh"), "-c", f'{command} "$@"', "ssh"]
    return [host.program(host.environment.get("GIT_SSH") or "ssh")]
