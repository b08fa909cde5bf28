"""Sorts the ignored paths that a step wrote into build output, dependencies and data."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.files import is_real_folder
from sentinel_tui.checkpoints.saved_items import Role
from sentinel_tui.repo.build_output import (
    DEPENDENCY_CACHES,
    FolderKind,
    is_compiled,
    kind_in_place,
    marked_folders,
    not_built,
)
from sentinel_tui.repo.classify import CACHES
from sentinel_tui.repo.paths import parents
from sentinel_tui.repo.write_log import Before

_INSTALLS = {
    "node_modules": {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install",
        "bun.lock": "bun install --frozen-lockfile",
        "bun.lockb": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci",
        "package.json": "npm install",
    },
    "vendor": {"composer.lock": "composer install", "Gemfile.lock": "bundle install", "go.sum": "go mod vendor"},
    "deps": {"mix.lock": "mix deps.get"},
    "Pods": {"Podfile.lock": "pod install"},
    ".yarn": {"yarn.lock": "yarn install"},
    ".terraform": {".terraform.lock.hcl": "terraform init"},
    "bower_components": {"bower.json": "bower install"},
}
_PYTHON_INSTALLS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry sync",
    "pdm.lock": "pdm sync --clean",
    "Pipfile.lock": "pipenv sync",
    "requirements.lock": "pip install -r requirements.lock",
    "requirements.txt": "pip install -r requirements.txt",
}


class Generated(NamedTuple):
    role: Role
    top: str
    """The folder that stands for the path."""


def is_cache_name(name: str) -> bool:
    return name in CACHES or name in DEPENDENCY_CACHES


def install_command(root: Path, folder: str) -> str:
    """What fills this dependency folder again, going by the lock file beside it. Empty if there is none."""
    location = root / folder
    for lock_file, command in _INSTALLS.get(location.name, _PYTHON_INSTALLS).items():
        if (location.parent / lock_file).is_file():
            return command
    return ""


def find_generated(root: Path, ignored: Mapping[str, Before]) -> dict[str, Generated]:
    """Those of these ignored paths that a tool can make again. What the tracer saved is always kept as data."""
    tops = _Tops(root, marked=marked_folders(path for path, before in ignored.items() if before.kind == "file"))
    found: dict[str, Generated] = {}
    doubtful: dict[str, list[str]] = {}
    for path, before in ignored.items():
        if before.kind == "folder" or is_real_folder(f"{root}/{path}"):
            kind, top = tops.of(path)
        else:
            kind, top = tops.of(path.rpartition("/")[0])
        if kind == "ambiguous":
            doubtful.setdefault(top, []).append(path)
        elif kind != "data":
            found[path] = Generated(kind, top)
    # A dependency folder is saved where a command names it, and must then come back whole.
    saved_tops = {found[path].top for path, before in ignored.items() if before.saved and path in found}
    for path, (role, top) in list(found.items()):
        if role == "built" and ignored[path].saved:
            found[path] = Generated("data", top)
        elif ignored[path].saved or (role == "dependencies" and top in saved_tops):
            found[path] = Generated("data", "")
    for top, paths in doubtful.items():
        found.update(_in_ambiguous_folder(root, top, {path: ignored[path] for path in paths}))
    return found


def _in_ambiguous_folder(root: Path, top: str, written: Mapping[str, Before]) -> dict[str, Generated]:
    """Only what is plainly compiled goes unsaved. The rest of a bundle is saved, and shown as its folder."""
    folders = {path for path, before in written.items() if before.kind == "folder" or is_real_folder(f"{root}/{path}")}
    files = [path for path in written if path not in folders]
    data = set(not_built([f"{root}/{path}" for path in files]))
    found = {}
    for path in files:
        location, before = f"{root}/{path}", written[path]
        is_gone_unsaved = before.kind == "file" and not os.path.lexists(location)
        if not before.saved and (is_gone_unsaved or is_compiled(location)):
            found[path] = Generated("built", top)
        elif location not in data:
            found[path] = Generated("data", top)
    if files and len(found) == len(files):
        role: Role = "data"
        if all(each.role == "built" for each in found.values()):
            role = "built"
        found.update(dict.fromkeys(folders, Generated(role, top)))
    return found


class _Tops:
    """Finds the kind of each folder, and the highest folder that gives it that kind."""

    def __init__(self, root: Path, marked: Collection[str]) -> None:
        """`marked` are the folders that held a build tool's marker before the step, which may have removed it."""
        self._root = str(root)
        self._marked = marked
        self._known: dict[str, tuple[FolderKind, str]] = {"": ("data", "")}

    def of(self, folder: str) -> tuple[FolderKind, str]:
        if folder not in self._known:
            for each in [*reversed(parents(folder)), folder]:
                if each not in self._known:
                    self._known[each] = self._classify(each)
        return self._known[folder]

    def _classify(self, folder: str) -> tuple[FolderKind, str]:
        parent, name = os.path.split(folder)
        above = self._known[parent]
        if above[0] == "dependencies" and is_cache_name(name):
            return "built", folder
        if above[0] in ("built", "dependencies"):
            return above
        kind = kind_in_place(f"{self._root}/{folder}", self._root, str(Path.home()))
        if kind != "dependencies" and folder in self._marked:
            kind = "built"
        if kind == above[0]:
            return above
        return kind, folder
