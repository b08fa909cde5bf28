"""Gets the login for one https host from the person's credential helpers, or from their `.netrc`."""

import netrc
import os
from contextlib import suppress

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import Refused, Reply

_PORTS = {"https": 443, "http": 80}
_ADDRESS = lazy(r"(?:(\w[\w.-]*)|\[([0-9a-fA-F:]+)\])(?::([0-9]{1,5}))?")
_ASKED = ("protocol", "host", "path", "username")
_ANSWERED = ("username=", "password=")


class Login(Struct, frozen=True):
    """The login that git is looking for."""

    host: str
    port: int
    description: str
    """As `git credential` reads it."""


def checked_login(description: str) -> Login:
    """Keeps only the fields that are checked, since a `url` field would override the host."""
    given = dict(line.partition("=")[::2] for line in description.split("\n"))
    fields = {name: given[name] for name in _ASKED if name in given}
    address = _ADDRESS.fullmatch(fields.get("host", ""))
    if not address or fields.get("protocol") not in _PORTS or not all(map(str.isprintable, fields.values())):
        raise Refused("Logins are given only for http and https hosts.")
    return Login(
        host=(address[1] or address[2]).lower(),
        port=int(address[3] or _PORTS[fields["protocol"]]),
        description="".join(f"{name}={value}\n" for name, value in fields.items()),
    )


async def fill(login: Login, host: Host) -> Reply:
    """With no login to be had, git goes on as if it had no helper."""
    # The repository's own helpers come from the settings that were read before the command began.
    settings = ["-c", "credential.helper="]
    for name, value in host.settings:
        if name.startswith("credential."):
            settings += ["-c", f"{name}={value}"]
    git = [host.program("git"), f"--git-dir={os.devnull}", *settings]
    filled = await host.run([*git, "credential", "fill"], login.description)
    if not filled.code:
        return Reply(0, "".join(f"{line}\n" for line in filled.output.split("\n") if line.startswith(_ANSWERED)))
    with suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc(f"{host.home}/.netrc").hosts.get(login.host):
            return Reply(0, f"username={found[0]}\npassword={found[2]}\n")
    return Reply(0)
