"""Finds the manifests that are code, such as a Gemfile or a `build.rs`, which a command would run."""

import os
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from glob import glob
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from sentinel_tui.repo.classify import GENERATED
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.scripts import INSTALL_SCRIPTS, Scripts
from sentinel_tui.shell.tables import Runner
from sentinel_tui.shell.types import Definition

MAX_MEMBER_DEPTH = 4
MAX_NAMED = 50
SPELLED_LETTERS = 3

_NAMES_CODE = lazy(r"\bbuild\W{0,3}=|backend|build\.hooks|poetry\.build|cmdclass")
_CALLED_CODE = lazy(r"[\w./-]+\.(?:[cm]?[jt]s|py|rb|php)\b")
_CHOSEN_FILE = lazy(r"(?:_GEMFILE=|_BUNDLE_FILE=|--gemfile[= ]|bundle .*--file[= ])(\S+)")
_LOCAL_REQUIREMENT = lazy(r"(?m)^(?:-e +|--editable[= ]|\S+ @ )?((?:file:|\.|\w+/)\S*)")
_LOADED = lazy(r"""(?:eval_gemfile|require_relative|\bload|require_file|eval_file)[ (]*["']([\w./-]+)["']""")


class ManifestKind(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of manifests.toml, which describes the keys."""

    commands: str
    files: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    settings: str = ""
    named: bool = False
    runner: Runner = ""
    hooks: tuple[str, ...] = ()


@cache
def _data() -> str:
    return Path(__file__).with_suffix(".toml").read_text("utf-8")


@cache
def _kinds() -> list[ManifestKind]:
    return msgspec.convert(tomllib.loads(_data())["manifests"], list[ManifestKind])


@lru_cache(256)
def _kinds_naming(start: str) -> list[tuple[re.Pattern[str], ManifestKind]]:
    """The kinds whose pattern holds the start of a program's name. No other pattern needs compiling."""
    if start not in _data():
        return []
    return [(re.compile(kind.commands), kind) for kind in _kinds() if start in kind.commands]


def kinds_run_by(words: tuple[str, ...]) -> list[ManifestKind]:
    """The kinds of manifest that a call runs, from its segment's words."""
    said = " ".join(words)
    return [kind for pattern, kind in _kinds_naming(words[0][:SPELLED_LETTERS]) if pattern.match(said)]


class Manifests:
    """Finds and reads the manifests for the parts of one command."""

    def __init__(self, locations: Locations, scripts: Scripts, command: str, rewritten: set[str]) -> None:
        self._locations = locations
        self._scripts = scripts
        self._command = command
        self._rewritten = rewritten
        self._listings: dict[str, list[str]] = {}

    def hooks(self, kind: ManifestKind, cwd: str) -> Definition | None:
        """The scripts that a package manager runs by itself."""
        if not kind.runner:
            return None
        if "install" in kind.hooks:
            hooks = [*kind.hooks, *INSTALL_SCRIPTS]
        else:
            hooks = list(kind.hooks)
        own = self._scripts.definition(kind.runner, hooks, cwd, [])
        has_members = os.path.exists(f"{cwd}/pnpm-workspace.yaml") or any('"workspaces"' in t for _, t in own.sources)
        if has_members and kind.runner == "package":
            return self._scripts.definition("packages", hooks, cwd, [])
        return own

    def definition(self, kind: ManifestKind, cwd: str, arguments: list[str]) -> Definition:
        """Its `files` include those that the command itself writes."""
        named = self._named(cwd, arguments)
        lists = self._scripts.definition("", [], cwd, [path for path in named if path.endswith((".txt", ".in"))])
        for _, text in lists.sources:
            named += self._named(cwd, _LOCAL_REQUIREMENT.findall(text))
        paths = [path for path in named if any(fnmatchcase(os.path.basename(path), each) for each in kind.files)]
        chosen = _CHOSEN_FILE.findall(" ".join(arguments))
        paths += [resolve(name, cwd) for name in chosen]
        folders = [
            os.path.dirname(path) if os.path.isfile(path) else path for path in named if not path.endswith(".txt")
        ]
        if not kind.named:
            if within(cwd, self._locations.root):
                folders += upwards(cwd, self._locations.root)
            else:
                folders.append(cwd)
        for folder in dict.fromkeys(folders):
            paths += self._in_folder(kind, folder)
        hooks = self.hooks(kind, cwd)
        if hooks and hooks.sources:
            folder = os.path.dirname(hooks.sources[0][0])
            paths += [
                resolve(name, folder) for name in _CALLED_CODE.findall(hooks.text) if os.path.isfile(f"{folder}/{name}")
            ]
        found = self._scripts.definition("", [], cwd, sorted(set(paths)))
        for path, text in found.sources:
            for name in _LOADED.findall(text):
                paths += [resolve(name + ending, os.path.dirname(path)) for ending in ("", ".rb")]
        found = self._scripts.definition("", [], cwd, sorted(set(paths)))
        if hooks:
            return found.joined(hooks)
        return found

    def _named(self, cwd: str, arguments: list[str]) -> list[str]:
        """The files and folders that its arguments name, as in `-e .[dev]` or `--gemfile=ci/Gemfile`."""
        names = (
            re.sub(r"^(-[\w-]+=|-e(?=[./])|\w+=)?(file:(//)?)?|\[.*\]$", "", each) for each in arguments[:MAX_NAMED]
        )
        paths = (resolve(name, cwd) for name in names if name and len(name) < 256)
        is_made = {os.path.dirname(path) for path in self._rewritten} | self._rewritten
        return [path for path in paths if self._locations.is_inside(path) and (os.path.exists(path) or path in is_made)]

    def _in_folder(self, kind: ManifestKind, folder: str) -> Iterator[str]:
        for pattern in kind.files:
            yield from (f"{folder}/{name}" for name in glob(pattern, root_dir=folder, recursive=True))
        if kind.members:
            listed = self._listing(folder)
        else:
            listed = [f"{folder}/{kind.settings}"]
        written = [path for path in self._rewritten if within(path, folder)]
        for path in listed + written:
            name = os.path.basename(path)
            if any(fnmatchcase(name, pattern) for pattern in kind.members):
                yield path
            elif name == kind.settings:
                yield from _code_named_in(path)
                for member in _local_packages(path):
                    yield from (f"{member}/{each}" for each in kind.files)
                    yield from _code_named_in(f"{member}/{name}")
        for path in written:
            is_code = any(fnmatchcase(path[len(folder) + 1 :], each.replace("**/", "")) for each in kind.files)
            if is_code or (os.path.basename(path) == kind.settings and _NAMES_CODE.search(self._command)):
                yield path

    def _listing(self, top: str) -> list[str]:
        """The files of a project and of its members, without build output and dependencies."""
        if top not in self._listings:
            paths = self._listings[top] = []
            for folder, folders, names in os.walk(top):
                paths += [f"{folder}/{name}" for name in names]
                is_deep = folder[len(top) :].count("/") >= MAX_MEMBER_DEPTH or not self._locations.is_inside(folder)
                if is_deep:
                    folders[:] = []
                else:
                    folders[:] = [name for name in folders if _may_be_member(name)]
        return self._listings[top]


def _may_be_member(name: str) -> bool:
    return not (name.startswith(".") or name in ("src", "Pods") or name in GENERATED)


def _code_named_in(path: str) -> Iterator[str]:
    """A crate's build script, or a Python project's own build backend and build hooks."""
    settings, folder = _settings_in(path), os.path.dirname(path)
    for keys in (
        "package.build",
        "tool.poetry.build",
        "tool.poetry.build.script",
        "tool.hatch.build.hooks.custom.path",
    ):
        name = _setting(settings, keys)
        if isinstance(name, str):
            yield resolve(name, folder)
    backend_folders = _setting(settings, "build-system.backend-path")
    module = str(_setting(settings, "build-system.build-backend")).partition(":")[0].partition(".")[0]
    if isinstance(backend_folders, list):
        for backend_folder in backend_folders:
            top = resolve(str(backend_folder), folder)
            yield f"{top}/{module}.py"
            inner = "**/*.py"
            if top == folder:
                inner = f"{module}/**/*.py"
            yield from (f"{top}/{name}" for name in glob(inner, root_dir=top, recursive=True))


def _local_packages(path: str) -> list[str]:
    """The folders of a Python project's workspace members and path dependencies."""
    settings, folder = _settings_in(path), os.path.dirname(path)
    members = _setting(settings, "tool.uv.workspace.members")
    patterns = []
    if isinstance(members, list):
        patterns = [str(each) for each in members]
    for keys in ("tool.uv.sources", "tool.poetry.dependencies"):
        sources = _setting(settings, keys)
        if isinstance(sources, dict):
            patterns += [str(each["path"]) for each in sources.values() if _setting(each, "path")]
    return [resolve(name, folder) for pattern in patterns for name in glob(pattern, root_dir=folder)]


def _settings_in(path: str) -> dict[str, Any]:
    """Empty for a file that its own tool could not read either."""
    try:
        if not os.path.isfile(path):
            return {}
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


def _setting(settings: Any, keys: str) -> Any:
    for key in keys.split("."):
        if isinstance(settings, dict):
            settings = settings.get(key)
        else:
            settings = None
    return settings
