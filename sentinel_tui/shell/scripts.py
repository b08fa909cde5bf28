"""Finds what a script that is run by name holds, so that a rule can be tied to it."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from glob import glob
from hashlib import file_digest
from typing import Any

from msgspec import structs

from sentinel_tui.repo.build_output import EXECUTABLE_STARTS
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.shell.files import resolve
from sentinel_tui.shell.syntax import TooLarge
from sentinel_tui.shell.tables import Runner
from sentinel_tui.shell.types import Definition

INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare", "postprepare")
MAX_SHOWN = 200_000
MAX_FILES = 50
MAX_BYTES = 20_000_000

_FILE_NAMES: dict[Runner, tuple[str, ...]] = {
    "package": ("package.json",),
    "packages": ("package.json",),
    "dependencies": ("package.json",),
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile", "JUSTFILE"),
    "mise": ("mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".config/mise.toml", "mise/config.toml"),
    "deno": ("deno.json", "deno.jsonc"),
    "compose": tuple(
        f"{stem}{override}.{ending}"
        for stem in ("compose", "docker-compose")
        for override in ("", ".override")
        for ending in ("yaml", "yml")
    ),
    "rake": ("Rakefile", "rakefile"),
    "composer": ("composer.json",),
    "taskfile": ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml"),
}
_MISE_TASK_FOLDERS = ("mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks")
_CALLED_FILE = lazy(r"(?<![\w./$-])(?:\.{1,2}/[\w./-]*\w|\w[\w./-]*\.(?:sh|bash|zsh|mk|just)\b)")
_INCLUDE = lazy(r"""^[ \t]*(?:-?s?include|import\??|mod\??)[ \t]+(.+)""", re.MULTILINE)
_RECIPE = lazy(r"^@?([A-Za-z_][\w-]*)(?: [^:=\n$`]*)?:(?!=)[^\n$`=\\]*\n(?:(?:\t| {2,})[^\n]*(?<!\\)\n)*", re.M)


class _Gathered:
    """Collects the files that make up one definition."""

    def __init__(self, locations: Locations, is_secret: Callable[[str], bool], spend: Callable[[int], None]) -> None:
        self.locations = locations
        self.is_secret = is_secret
        self.spend = spend
        self.files: list[str] = []
        self.sections: list[str] = []
        self.sources: dict[str, str] = {}

    def read(self, path: str) -> str | None:
        """None for a missing file or a compiled program."""
        path = resolve(path, "/")
        self.files.append(path)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return None
        with open(path, "rb") as file:
            start = file.read(MAX_SHOWN + 1)
            self.spend(len(start))
            if start.startswith((*EXECUTABLE_STARTS, b"MZ\x90\x00")):
                return None
            if len(start) > MAX_SHOWN or self.is_secret(path):
                file.seek(0)
                return f"(not shown; its SHA-256 is {file_digest(file, 'sha256').hexdigest()})"
        return start.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n")

    def add(self, path: str, text: str | None, *, follow: bool = True) -> None:
        """Adds a file's part, and with `follow` the shell scripts that this part calls."""
        if not text:
            return
        self.sections.append(f"# {self.locations.shown(path)}\n{text.rstrip()}\n")
        if follow:
            for name in dict.fromkeys(_CALLED_FILE.findall(text)):
                for folder in dict.fromkeys((os.path.dirname(path), self.locations.root)):
                    called = resolve(name, folder)
                    if called not in self.files and len(self.files) < MAX_FILES and within(called, self.locations.root):
                        inner = self.read(called)
                        if inner and (inner.startswith("#!") or re.search(r"\.(sh|bash|zsh|mk|just)$", name)):
                            self.add(called, inner)
                            if name.endswith((".mk", ".just")) and re.search(
                                rf"(include|import).*{re.escape(name)}", text
                            ):
                                self.sources[called] = inner
                        elif not name.endswith("sh"):
                            self.files.pop()

    def definition(self, name: str) -> Definition:
        return Definition(name, "\n".join(self.sections), tuple(self.files), sources=tuple(self.sources.items()))


class Scripts:
    """Reads the scripts and task files that one command runs, each only once."""

    def __init__(self, locations: Locations, is_secret: Callable[[str], bool]) -> None:
        self._locations = locations
        self._is_secret = is_secret
        self._known: dict[tuple[object, ...], Definition] = {}
        self._bytes_left = MAX_BYTES

    def definition(self, runner: Runner, tasks: list[str], cwd: str, files: list[str]) -> Definition:
        """With no runner, the files are the script."""
        key = (runner, cwd, tuple(tasks), tuple(files))
        if key not in self._known:
            if runner:
                found = self._of_tasks(runner, tasks, cwd, files)
            else:
                found = self._of_files(files)
            self._known[key] = structs.replace(found, runner=runner, tasks=tuple(tasks), cwd=cwd)
        return self._known[key]

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLarge(f"the scripts that it runs hold more than {MAX_BYTES // 1_000_000} MB")

    def _of_files(self, paths: list[str]) -> Definition:
        gathered = _Gathered(self._locations, self._is_secret, self._spend)
        for path in paths:
            text = gathered.read(path)
            if text:
                gathered.sources[path] = text
            gathered.add(path, text, follow=bool(text and re.match(r"#!.*sh\b", text)) or path.endswith("sh"))
        return gathered.definition("")

    def _of_tasks(self, runner: Runner, tasks: list[str], cwd: str, given_files: list[str]) -> Definition:
        """The definition is named after its folder, where that is not the top of the tree."""
        gathered = _Gathered(self._locations, self._is_secret, self._spend)
        found = [(path, gathered.read(path) or "") for path in given_files] or self._nearest(runner, cwd, gathered)
        gathered.sources.update(found)
        for path, text in found:
            if runner in ("package", "packages", "dependencies"):
                _add_package(gathered, runner, path, text, tasks)
            elif runner in ("make", "just"):
                if runner == "make":
                    _add_recipes(gathered, path, text, tasks, cwd)
                else:
                    _add_recipes(gathered, path, text, tasks, os.path.dirname(path))
            elif runner == "composer" and "post-install-cmd" in tasks:
                gathered.add(path, _composer_scripts(text))
            else:
                if runner == "mise":
                    gathered.add(path, _mise_part(text, tasks))
                else:
                    gathered.add(path, text)
        if runner == "mise":
            _add_mise_files(gathered, tasks, dict.fromkeys((cwd, self._locations.root)))
        if found and not given_files:
            folder = os.path.dirname(found[0][0])
        else:
            folder = self._locations.root
        if folder == self._locations.root:
            return gathered.definition("")
        return gathered.definition(self._locations.shown(folder))

    def _nearest(self, runner: Runner, cwd: str, gathered: _Gathered) -> list[tuple[str, str]]:
        found: list[tuple[str, str]] = []
        for folder in upwards(cwd, self._locations.root):
            paths = (f"{folder}/{name}" for name in _FILE_NAMES[runner])
            found += [(path, text) for path in paths if (text := gathered.read(path)) is not None]
            # mise merges the files of every folder above; make looks in its own alone.
            if runner == "make" or (found and runner != "mise"):
                break
        return found


def _reached(parts: dict[str, str], start: Iterable[str], always: str = "") -> list[str]:
    """The parts named in `start`, and any whose name stands in the text of one that is reached."""
    reached = {name for name in start if name in parts}
    pending = [always, *(parts[name] for name in reached)]
    while pending:
        words = set(re.findall(r"[\w*][\w:.*/-]*(?<![:.])", pending.pop()))
        words |= {part for word in words for part in word.split(":", 1)}
        wild = [word for word in words if "*" in word and word.strip("*")]
        for name in parts.keys() - reached:
            bare = re.sub(r"^(pre|post)", "", name)
            if name in words or bare in words or any(fnmatchcase(name, pattern) for pattern in wild):
                reached.add(name)
                pending.append(parts[name])
    return [name for name in parts if name in reached]


def _add_package(gathered: _Gathered, runner: Runner, path: str, text: str, tasks: list[str]) -> None:
    folder = os.path.dirname(path)
    gathered.sources[path] = text
    try:
        manifest: dict[str, Any] = json.loads(text)
        scripts = {name: str(body) for name, body in manifest.get("scripts", {}).items()}
    except (ValueError, AttributeError, RecursionError):
        gathered.add(path, text, follow=False)
        return
    wanted = [prefix + task for task in tasks for prefix in ("pre", "", "post")]
    if runner == "dependencies":
        names = _reached(scripts, INSTALL_SCRIPTS)
    else:
        names = _reached(scripts, wanted)
    lines = [f"{name}: {scripts[name]}" for name in names]
    if runner == "dependencies":
        sections = (key for key in manifest if re.search(r"ependencies$|^(overrides|resolutions|pnpm)$", key))
        lines += [f"{key}: {json.dumps(manifest[key], indent=1)}" for key in sections]
    gathered.add(path, "\n".join(lines))
    fans_out = re.search(r"\b(turbo|lerna|nx)\b|--(filter|workspaces?|recursive|prefix)\b|pnpm -r", "\n".join(lines))
    if runner == "packages" or fans_out:
        words = [*tasks, *re.findall(r"[\w:-]+", "\n".join(lines))]
        for depth in ("*", "*/*", "*/*/*"):
            for member in sorted(_members(folder, depth)):
                if member not in gathered.files and (inner := gathered.read(member)):
                    _add_package(gathered, "package", member, inner, words)


def _members(folder: str, depth: str) -> Iterator[str]:
    first, _, rest = depth.partition("/")
    for name in glob(f"{first}/", root_dir=folder):
        if name.rstrip("/") not in ("node_modules", "target", "dist", "build", "vendor"):
            inner = os.path.join(folder, name.rstrip("/"))
            if rest:
                yield from _members(inner, rest)
            elif os.path.isfile(f"{inner}/package.json"):
                yield f"{inner}/package.json"


def _add_recipes(gathered: _Gathered, path: str, text: str, tasks: list[str], cwd: str) -> None:
    """All of a Makefile or justfile but the plain recipes that these tasks cannot reach."""
    gathered.sources[path] = text
    text = text.rstrip("\n") + "\n"
    includes = [name.strip("'\"") for line in _INCLUDE.findall(text) for name in line.split()]
    recipes: dict[str, str] = {}
    for recipe in _RECIPE.finditer(text):
        recipes[recipe[1]] = recipes.get(recipe[1], "") + recipe[0]
    if tasks and not includes and not re.search(r"RECIPEPREFIX|\\\n\S|^define\b", text, re.MULTILINE):
        others = re.sub(r"(?m)^(\.PHONY\b[\w :.-]*|#.*)\n", "", _RECIPE.sub("", text))
        kept = {*_reached(recipes, [*tasks, os.path.basename(path)], others)}
        text = _RECIPE.sub(
            lambda recipe: recipe[0] if recipe[1] in kept or "$(" in recipe[0].split("\n")[0] else "", text
        )
        text = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^(\.PHONY\b[\w :.-]*|#[^!\n\\]*)\n", "", text)).strip()
    gathered.add(path, text)
    for name in includes:
        for included in sorted(glob(name, root_dir=cwd)) or [name]:
            full = resolve(included, cwd)
            if full not in gathered.files and len(gathered.files) < MAX_FILES and (inner := gathered.read(full)):
                _add_recipes(gathered, full, inner, [], cwd)


def _composer_scripts(text: str) -> str:
    """Without the dependencies, which `composer require` changes each time."""
    try:
        scripts = json.loads(text).get("scripts")
    except (ValueError, AttributeError, RecursionError):
        return text
    if not scripts:
        return ""
    return json.dumps(scripts, indent=1)


def _mise_part(text: str, tasks: list[str]) -> str:
    try:
        document = tomllib.loads(text)
        parts = {name: json.dumps(body, default=str) for name, body in document.pop("tasks", {}).items()}
    except (ValueError, AttributeError):
        return text
    aliased = [name for name, body in parts.items() if '"alias"' in body and any(f'"{task}"' in body for task in tasks)]
    if tasks:
        names = _reached(parts, [*tasks, *aliased], " ".join(tasks))
    else:
        names = list(parts)
    lines = [f"{key}: {json.dumps(value, default=str)}" for key, value in document.items()]
    return "\n".join([*(f"task {name}: {parts[name]}" for name in names), *lines])


def _add_mise_files(gathered: _Gathered, tasks: list[str], folders: Iterable[str]) -> None:
    tops = [f"{folder}/{name}" for folder in folders for name in _MISE_TASK_FOLDERS]
    gathered.files += [f"{top}/{task.replace(':', '/')}" for top in tops for task in tasks]
    paths = {
        re.sub(r"(/_default)?(\.\w+)?$", "", name).replace("/", ":"): f"{top}/{name}"
        for top in tops
        if os.path.isdir(top)
        for name in sorted(glob("**", root_dir=top, recursive=True))
    }
    parts = {name: text for name, path in paths.items() if (text := gathered.read(path))}
    for name in _reached(parts, tasks, "\n".join(gathered.sections)):
        gathered.add(paths[name], parts[name])
        gathered.sources[paths[name]] = parts[name]
