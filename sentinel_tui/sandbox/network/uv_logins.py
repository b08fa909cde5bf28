"""Finds the person's logins for uv's indexes. The proxy adds them to uv's own requests, so no command holds one.

`uv run` starts code that could read uv's variables, files and memory, so uv itself cannot be given a login.
"""

import netrc
import os
import re
import tomllib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Struct, convert

from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.sandbox.network.addresses import valid_host
from sentinel_tui.sandbox.network.index_tls import IndexTls
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.toolchains import read_text

_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_PORTS = {"https": 443, "http": 80}


class IndexLogin(NamedTuple):
    host: str
    port: int
    has_tls: bool
    path: str
    authorization: bytes
    """The header's value."""


class Logins(NamedTuple):
    """What the proxy has for one command."""

    indexes: Sequence[IndexLogin] = ()
    tls: IndexTls | None = None

    def at(self, host: str, port: int, *, has_tls: bool) -> "Logins":
        return self._replace(indexes=[each for each in self.indexes if each[:3] == (host, port, has_tls)])

    def authorization(self, path: str) -> bytes:
        """One host may serve several indexes, each with a login of its own."""
        nearest = max(self.indexes, key=lambda each: len(os.path.commonpath([f"/{each.path}", f"/{path}"])))
        return nearest.authorization


class _Index(Struct):
    url: str
    name: str = ""


class _Settings(Struct, rename="kebab"):
    index: list[_Index] = []
    index_url: str = ""
    extra_index_url: list[str] = []


class UvLogins:
    """For one session, whose own `folder` holds the certificates."""

    def __init__(self, locations: Locations, environment: Mapping[str, str], folder: Path) -> None:
        self._locations = locations
        self._environment = environment
        self._folder = folder
        self._tls: dict[frozenset[str], IndexTls] = {}

    def for_command(self, profile: SandboxProfile, cwd: str) -> Logins:
        """Those that it is not given itself."""
        if all(program.words[0] not in ("uv", "uvx") for program in profile.programs):
            return Logins()
        found = find_logins(cwd, self._locations, self._environment)
        indexes = [login for place, login in found if place not in profile.revealed]
        hosts = frozenset(each.host for each in indexes if each.has_tls)
        if hosts and hosts not in self._tls:
            try:
                self._tls[hosts] = IndexTls(hosts, self._environment, self._folder / f"trusted-{len(self._tls)}")
            except OSError:
                return Logins()
        return Logins(indexes, self._tls.get(hosts))


def find_logins(cwd: str, locations: Locations, environment: Mapping[str, str]) -> Iterator[tuple[str, IndexLogin]]:
    """Each with the variable (`$NAME`) or file that holds it."""
    names = set()
    for place, index in _indexes(cwd, locations, environment):
        # As in uv, a name belongs to the first index that has it.
        name = "" if index.name in names else index.name
        names.add(name)
        with suppress(ValueError, KeyError):
            url = urlsplit(index.url)
            user, password = unquote(url.username or ""), unquote(url.password or "")
            variable = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}"
            if name and f"{variable}_PASSWORD" in environment:
                place, password = f"${variable}_PASSWORD", environment[f"{variable}_PASSWORD"]
                user = environment.get(f"{variable}_USERNAME", user)
            elif not password and (entry := _netrc_entry(url.hostname or "", locations.home, environment)):
                place, user, password = entry
            elif not url.username or within(place, locations.root):
                continue  # It has none, or the command can read it.
            authorization = b"Basic " + b64encode(os.fsencode(f"{user}:{password}"))
            host, port = valid_host(url.hostname or ""), url.port or _PORTS[url.scheme]
            yield place, IndexLogin(host, port, url.scheme == "https", url.path, authorization)


def _indexes(cwd: str, locations: Locations, environment: Mapping[str, str]) -> Iterator[tuple[str, _Index]]:
    """Each with the variable or file that names it, strongest first."""
    for variable in _VARIABLES:
        for name, url in re.findall(r"(?:([\w.-]+)=)?(https?://\S+)", environment.get(variable, "")):
            yield f"${variable}", _Index(url, name)
    config = environment.get("XDG_CONFIG_HOME") or f"{locations.home}/.config"
    files = [f"{folder}/{name}" for folder in upwards(cwd, locations.root) for name in ("uv.toml", "pyproject.toml")]
    files += [f"{config}/uv/uv.toml", "/etc/uv/uv.toml"]
    files += sorted(glob(f"{escape(locations.root)}/*/pyproject.toml"))  # The command may begin with a `cd`.
    for file in files:
        try:
            table = tomllib.loads(read_text(file))
            settings = convert(table["tool"]["uv"] if file.endswith("/pyproject.toml") else table, _Settings)
        except (ValueError, KeyError, TypeError):
            continue
        unnamed = map(_Index, filter(None, (settings.index_url, *settings.extra_index_url)))
        yield from ((file, index) for index in (*settings.index, *unnamed))


def _netrc_entry(host: str, home: str, environment: Mapping[str, str]) -> tuple[str, str, str] | None:
    """The file, the user and the password."""
    file = environment.get("NETRC") or f"{home}/.netrc"
    with suppress(OSError, KeyError, netrc.NetrcParseError):
        user, _, password = netrc.netrc(file).hosts[host]
        return file, user, password
    return None
