"""Programs that come as npm packages: how to install one, and which version is installed."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec


class _Manifest(msgspec.Struct):
    name: str
    version: str


def npm_install(package: str) -> str:
    """The command. npm installs beside Node, which is root's folder where Node came with the system."""
    node = shutil.which("node")
    is_own = node and os.access(Path(os.path.realpath(node)).parents[1], os.W_OK)
    return f"npm install -g {'' if is_own else '--prefix ~/.local '}{package}"


def npm_version(program: str | None, package: str) -> str:
    """Read from the manifest, so that nothing is run. '' where the program is no part of that package."""
    for folder in Path(program).resolve().parents if program else ():
        with suppress(OSError, msgspec.DecodeError):
            manifest = msgspec.json.decode((folder / "package.json").read_bytes(), type=_Manifest)
            if manifest.name == package:
                return manifest.version
    return ""


def version_numbers(text: str) -> tuple[int, ...]:
    """Those of the first version in the text, for comparing."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()
