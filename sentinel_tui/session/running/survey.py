"""Knows where the secrets, protected files and special folders are, without a walk for each command."""

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sentinel_tui.policy.gates import gates_of
from sentinel_tui.repo.classify import has_secret_name, is_secret, why_protected
from sentinel_tui.repo.gitignore import Rules
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.sandbox.sockets import is_socket
from sentinel_tui.sandbox.walls import upwards

SELF_IGNORING = frozenset({".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
DEPENDENCIES = frozenset({"node_modules", "bower_components", ".venv", "venv", "site-packages", "vendor"})
_NEVER_ENTERED = SELF_IGNORING | {"__pycache__", "node_modules", "site-packages", ".tox", ".nox"}
BUILDS_BESIDE = {
    "package.json": "dist build out coverage .next .nuxt .svelte-kit .turbo .cache .parcel-cache test-results",
    "pyproject.toml": "build dist htmlcov .tox .nox",
    "setup.py": "build dist htmlcov .tox .nox",
    "Cargo.toml": "target",
    "pom.xml": "target",
    "build.gradle": "build .gradle",
    "build.gradle.kts": "build .gradle",
    "go.mod": "bin dist",
    "mix.exs": "_build",
    "Makefile": "build dist out obj bin",
    "CMakeLists.txt": "build",
}
"""The folders that a build makes next to each kind of project file."""
BUILDS = SELF_IGNORING | {"__pycache__", *" ".join(BUILDS_BESIDE.values()).split()}
MOST_POLLED = 500
MOST_GATED_APART = 50
"""With more gated files than this a folder is walled off whole, since each costs the sandbox a mount."""
HOME_DEPTH = 4
MOST_HOME_ENTRIES = 20_000
_HOME_SECRETS = (
    ".ssh .aws .azure .gnupg .kube .password-store .oci .config/gcloud .config/gh .config/op .config/doctl"
    " .config/rclone .config/sops .config/hub .docker/config.json .codex/auth.json .pi/agent/auth.json"
    " .gemini/oauth_creds.json .claude.json .claude/.credentials.json .local/share/opencode/auth.json .m2/settings.xml"
    " .gradle/gradle.properties .terraform.d/credentials.tfrc.json .local/share/keyrings .cargo/credentials.toml"
    " .cargo/credentials .config/git/credentials .gem/credentials .cache/huggingface/token .mozilla .pki"
    " .config/google-chrome .config/chromium .config/BraveSoftware .config/github-copilot .Xauthority"
).split()
_NO_PROJECTS = (
    _NEVER_ENTERED | DEPENDENCIES | {".git", ".cache", ".npm", ".rustup", ".pyenv", ".nvm", "registry", "pkg"}
)
_Ignores = tuple[tuple[str, Rules], ...]


class Findings(Struct):
    """What lies directly in one folder."""

    stamp: int
    ignores: _Ignores
    is_ignored: bool
    folders: set[str] = set()
    secrets: set[str] = set()
    protected: set[str] = set()
    gated: set[str] = set()
    ignored: set[str] = set()
    """Folders that git ignores."""
    builds: set[str] = set()
    """Ignored build and cache folders, whether or not they exist yet."""
    repositories: set[str] = set()
    """The `.git` folder or file."""


class Survey:
    """Checkpoints say which folders changed. They do not cover ignored ones, so the highest folders are polled too."""

    def __init__(self, places: Places, excludes: Iterable[str]) -> None:
        self._root = places.root
        self._own = places.own
        self._gates = gates_of(places)
        self._base = tuple((places.root, Rules.read(Path(path))) for path in excludes)
        self._folders: dict[str, Findings] = {}
        self._notable: dict[str, Findings] = {}
        self._polled: list[str] = []
        self._walk(self._root)

    def all(self, kind: str) -> list[str]:
        return sorted(path for findings in self._notable.values() for path in getattr(findings, kind))

    def refresh(self, changed: Iterable[str]) -> None:
        """`changed` are absolute paths."""
        known = self._folders
        stale = {next((up for up in upwards(os.path.dirname(path)) if up in known), self._root) for path in changed}
        stale.update(folder for folder in self._polled if _stamp(folder) != known[folder].stamp)
        for folder in sorted(stale):
            if folder in known:
                self._walk(folder)

    def _walk(self, top: str) -> None:
        pending, is_reshaped = deque([top]), False
        while pending:
            folder = pending.popleft()
            old = self._folders.get(folder)
            new = self._folders[folder] = self._look(folder)
            # A change to the ignore rules does not put a folder's old content in a checkpoint.
            new.ignored |= old.ignored & new.folders if old else set()
            self._notable.pop(folder, None)
            if new.secrets or new.protected or new.gated or new.ignored or new.builds or new.repositories:
                self._notable[folder] = new
            before = old.folders if old else set()
            pending += new.folders - before
            is_reshaped |= not old or new.folders != before
            for gone in before - new.folders:
                self._forget(gone)
        if is_reshaped:
            self._polled = sorted(self._folders, key=lambda path: path.count("/"))[:MOST_POLLED]

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            self._notable.pop(folder := pending.pop(), None)
            pending += self._folders.pop(folder).folders

    def _look(self, folder: str) -> Findings:
        above = self._folders.get(os.path.dirname(folder)) if folder != self._root else None
        is_ignored = bool(above and (above.is_ignored or folder in above.ignored))
        found = Findings(_stamp(folder), above.ignores if above else self._base, is_ignored)
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if folder != self._root and not os.access(folder, os.R_OK | os.X_OK):
            # A command could unlock it, and nobody knows what it holds.
            found.secrets.add(folder)
            return found
        if ".gitignore" in names and not is_ignored:
            found.ignores += ((folder, Rules.read(Path(folder, ".gitignore"))),)
        for entry in entries:
            self._sort(entry, found)
        if len(found.gated) > MOST_GATED_APART and folder != self._root:
            found.gated = {folder}
        if not is_ignored:
            made = " ".join(BUILDS_BESIDE[name] for name in names & BUILDS_BESIDE.keys()).split()
            paths = {f"{folder}/{name}" for name in {*made, *(names & BUILDS)} - {"__pycache__"}}
            found.builds = {path for path in paths if _is_ignored(path, found.ignores)}
            found.builds |= {f"{folder}/{name}" for name in names & SELF_IGNORING}
        return found

    def _sort(self, entry: os.DirEntry[str], found: Findings) -> None:
        path, name = entry.path, entry.name
        relative = path[len(self._root) :]
        is_folder = entry.is_dir(follow_symlinks=False)
        if name == ".git":
            found.repositories.add(path)
            return
        # Most paths cannot match the slower patterns.
        is_marked = "/." in relative or name.endswith((".yml", ".yaml", ".json", ".jsonc"))
        if has_secret_name(path) or (is_marked and is_secret(path) and is_secret(f"/.{relative}")):
            found.secrets.add(path)
            return
        is_tree = is_folder or (entry.is_symlink() and os.path.isdir(path))
        if is_marked and why_protected(f"/.{relative}{'/' * is_tree}"):
            found.protected.add(path)
        if self._gates.on(relative, is_tree) and not self._gates.on(os.path.dirname(relative), is_folder=True):
            found.gated.add(path)
        if is_folder and path not in self._own:
            if not found.is_ignored and _is_ignored(path, found.ignores):
                found.ignored.add(path)
            if name not in _NEVER_ENTERED:
                found.folders.add(path)


class HomeSurvey:
    """The well-known places and the top of the home folder are checked for each command, the rest once."""

    def __init__(self, places: Places) -> None:
        self._home = places.home
        self._found: set[str] = set()
        self._top: tuple[int, list[str]] = (-1, [])
        pending, count = deque([(places.home, 1)] if places.home != "/" else []), 0
        while pending and count < MOST_HOME_ENTRIES:
            folder, depth = pending.popleft()
            for entry in _entries(folder):
                count += 1
                if within(entry.path, places.root) or entry.path in places.own:
                    continue
                if is_secret(entry.path) or (not entry.is_file() and is_socket(entry.path)):
                    self._found.add(entry.path)
                elif depth < HOME_DEPTH and entry.name not in _NO_PROJECTS and entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, depth + 1))

    def secrets(self) -> set[str]:
        if (stamp := _stamp(self._home)) != self._top[0]:
            self._top = stamp, [entry.path for entry in _entries(self._home) if is_secret(entry.path)]
        paths = (*self._found, *self._top[1], *(f"{self._home}/{name}" for name in _HOME_SECRETS))
        system = (entry.path for entry in _entries("/etc/ssh") if entry.name.endswith("_key"))
        readable = (path for path in ("/etc/shadow", "/etc/gshadow", *system) if os.access(path, os.R_OK))
        return {*filter(os.path.exists, paths), *readable}


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _stamp(folder: str) -> int:
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return 0


def _is_ignored(folder: str, ignores: _Ignores) -> bool:
    verdicts = (rules.verdict(f"{folder[len(top) + 1 :]}/") for top, rules in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
