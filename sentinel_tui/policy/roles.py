"""Sub-agent roles, which are data: the built-in ones, and the user's own."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from sentinel_tui.repo.user_files import read_tables


class RoleError(Exception):
    """Names the file and the key."""


class Role(Struct, frozen=True, forbid_unknown_fields=True):
    """How much a kind of sub-agent may write and run."""

    about: str = ""
    aliases: tuple[str, ...] = ()
    writes: Literal["none", "named", "asked", "all"] = "none"
    """'named' prefers the files that the task names to their folders. 'asked' adds nothing to the request."""
    runs: Literal["none", "checks", "asked", "all"] = "none"


UNLISTED = Role(writes="asked", runs="asked")


def load_roles(own_file: Path | None = None) -> dict[str, Role]:
    roles = _read(Path(__file__).with_suffix(".toml"))
    if own_file:
        return roles | _read(own_file)
    return roles


def role_named(roles: dict[str, Role], name: str) -> Role | None:
    name = name.strip().lower()
    return roles.get(name) or next((role for role in roles.values() if name in map(str.lower, role.aliases)), None)


def _read(path: Path) -> dict[str, Role]:
    roles = {}
    for name, table in read_tables(path, RoleError).items():
        try:
            roles[name.lower()] = msgspec.convert(table, Role)
        except msgspec.ValidationError as error:
            raise RoleError(f"{path}, [{name}]: {error}.") from error
    return roles
