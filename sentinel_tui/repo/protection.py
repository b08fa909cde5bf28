"""Which paths other programs run or obey on their own, so that every write to one is asked about.

Most are known by name (`classify.py`). The rest have ordinary names, and are found from what points at them:
git's settings, a link with a protected name, or a hook that hands on to a script.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.classify import GIT_HOOK, GIT_OWN, SHELL_STARTUP, why_protected_name
from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.git_config import config_of, path_in_setting
from sentinel_tui.repo.links import Link, links_in, tracked_links
from sentinel_tui.repo.paths import Locations, Stamp, folded, stamp_of, within

RUN_BY_GIT = "git's settings or hooks run"
MAX_SCRIPT = 65_536
MAX_SCRIPTS = 200
_COMMAND_SETTINGS = (
    r"core\.(fsmonitor|editor|pager|sshcommand|askpass|gitproxy)|sequence\.editor|diff\.external|pager\..*"
    r"|filter\..*\.(clean|smudge|process)|diff\..*\.(textconv|command)|merge\..*\.driver|(diff|merge)tool\..*\.cmd"
    r"|gpg\.(.*\.)?program|credential\.(.*\.)?helper|hook\..*\.command|interactive\.difffilter"
)
_HOOK_NAME = (
    r"(pre|post)-[a-z-]+|(prepare-)?commit-msg|applypatch-msg|update|reference-transaction|push-to-checkout"
    r"|fsmonitor-watchman|sendemail-validate"
)
_NIX_FILES = ("flake.nix", "shell.nix", "default.nix", "devenv.nix")


class Protection:
    """Looks at each repository once, when first asked about it. Make a new one to see later changes."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._searches: dict[str, tuple[_Search, ...]] = {}

    def why(self, path: str, *, is_replaced: bool = False) -> str:
        """Completes a sentence about the absolute `path`, or is '' for an ordinary one.

        With `is_replaced` the path is moved, removed or linked as a whole, so that what lies beneath it counts too.
        """
        why = _by_name(path, self._locations, is_folder=is_replaced)
        if why:
            return why
        folder, name = os.path.split(path)
        spelling = folded(path)
        is_replaced = is_replaced and within(folder, self._locations.root)
        for search in self._searches_for(folder):
            for target, why in search.by_folded_path.items():
                if within(spelling, target):
                    return why
                if is_replaced and within(target, spelling):
                    return f"holds a file that {why}"
            if folder in search.shared_hook_folders and re.fullmatch(_HOOK_NAME, folded(name)):
                return GIT_HOOK
        return ""

    def _searches_for(self, folder: str) -> tuple["_Search", ...]:
        """One for the tree, and one for each nested repository that holds the folder."""
        root = self._locations.root
        if not within(folder, root):
            folder = root
        if folder not in self._searches:
            if folder != root:
                searches = self._searches_for(os.path.dirname(folder))
            else:
                searches = ()
            if folder == root or os.path.lexists(f"{folder}/.git"):
                searches += (_search(folder, self._locations),)
            self._searches[folder] = searches
        return self._searches[folder]


def indirectly_protected(top: str, locations: Locations) -> list[str]:
    """The protected paths with ordinary names that belong to the working tree at `top`."""
    return list(_search(top, locations).found)


def _by_name(path: str, locations: Locations, *, is_folder: bool) -> str:
    # A tree that itself lies in an agent's folder, as its worktrees do, is still an ordinary tree.
    if within(path, locations.root):
        path = f"/./{path[len(locations.root) + 1 :]}"
    return why_protected_name(path) or (why_protected_name(f"{path}/") if is_folder else "")


class _Search:
    """One look for the protected paths of a working tree. It holds until something that it read changes."""

    def __init__(self, top: str, locations: Locations) -> None:
        self._top = top
        self._locations = locations
        self._config = config_of(top, locations.home)
        self._tracked_links = tracked_links(top)
        self._stamps: dict[str, Stamp] = {}
        self._scripts: set[str] = set()
        self.found: dict[str, str] = {}
        self.shared_hook_folders: set[str] = set()
        """Hooks lie among the project's own files here, so that only a hook's name is protected."""
        self._find_git_programs()
        self._find_link_targets()
        self._follow_script(f"{top}/.envrc", SHELL_STARTUP)
        self.by_folded_path = {folded(path): why for path, why in self.found.items()}

    def is_current(self) -> bool:
        if self._config is not config_of(self._top, self._locations.home):
            return False
        if self._tracked_links != tracked_links(self._top):
            return False
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def _find_git_programs(self) -> None:
        top, home, config = self._top, self._locations.home, self._config
        folders = git_folders(f"{top}/.git")
        for path in (*folders, *config.stamps):
            self._add(path, GIT_OWN)
        hook_folders = [path_in_setting(value, top, home) for value in config.values(r"core\.hookspath") if value]
        for folder in (*hook_folders, *(f"{each}/hooks" for each in folders[-1:]), f"{top}/.husky"):
            self._add_hooks(os.path.realpath(folder))
            self._add(folder, GIT_HOOK)
        shell_aliases = [value for value in config.values(r"alias\..*") if value.startswith("!")]
        for command in (*config.values(_COMMAND_SETTINGS), *shell_aliases):
            for path in self._files_named(command):
                self._add(path, RUN_BY_GIT)
                self._follow_script(path, RUN_BY_GIT)

    def _add_hooks(self, folder: str) -> None:
        is_shared = within(self._top, folder)
        if is_shared:
            self.shared_hook_folders.add(folder)
        self._stamps[folder] = stamp_of(folder)
        for hook in Path(folder).glob("*"):
            if hook.suffix != ".sample" and (not is_shared or re.fullmatch(_HOOK_NAME, hook.name)):
                self._add(str(hook), GIT_HOOK)
                self._follow_script(str(hook), RUN_BY_GIT)

    def _find_link_targets(self) -> None:
        top, home = self._top, self._locations.home
        links = [*self._tracked_links, *self._links_in(top)]
        for folder in Path(top).glob(".*"):
            if folder.name != ".git" and _by_name(str(folder), self._locations, is_folder=True):
                links += self._links_in(str(folder))
        # A repository of dotfiles holds the files that the home folder's names lead to.
        links += [*self._links_in(home), *self._links_in(f"{home}/.config")]
        for link, target in links:
            why = _by_name(link, self._locations, is_folder=os.path.isdir(target))
            if why:
                self._add(link, why)

    def _links_in(self, folder: str) -> tuple[Link, ...]:
        self._stamps[folder] = stamp_of(folder)
        return links_in(folder)

    def _follow_script(self, script: str, why: str) -> None:
        """Protects the shell scripts that this one names. Other code, such as the tests that a hook runs, is not."""
        if script in self._scripts or len(self._scripts) >= MAX_SCRIPTS or not os.path.isfile(script):
            return
        self._scripts.add(script)
        self._stamps[script] = stamp_of(script)
        with suppress(OSError), open(script, encoding="utf-8", errors="replace") as file:
            text = re.sub(r"(?m)^\s*#.*", "", file.read(MAX_SCRIPT))
            for path in self._files_named(text, os.path.dirname(os.path.realpath(script))):
                if Path(path).suffix in (".sh", ".bash", ".zsh") or _is_program(path):
                    self._add(path, why)
                    self._follow_script(path, why)
            if re.search(r"\buse[ _](flake|nix|devenv)\b", text):
                for name in _NIX_FILES:
                    self._add(f"{self._top}/{name}", why)

    def _files_named(self, text: str, *other_folders: str) -> set[str]:
        """The files of the tree that shell text names, from its top or from after a variable."""
        words = set(re.findall(r"[\w.@+/-]+", text))
        names = {*words, *(word.lstrip("/") for word in words), *(word.partition("/")[2] for word in words)}
        paths = {os.path.normpath(os.path.join(each, name)) for each in (self._top, *other_folders) for name in names}
        return {path for path in paths if within(path, self._top) and os.path.isfile(path)}

    def _add(self, path: str, why: str) -> None:
        """Both ends of a link count: replacing the link changes what runs as surely as editing its target."""
        for each in (path, os.path.realpath(path)):
            is_above_tree = within(self._locations.root, each) or within(self._top, each)
            is_known = _by_name(each, self._locations, is_folder=not os.path.isfile(each))
            if not is_above_tree and not is_known and each != os.devnull:
                self.found.setdefault(each, why)


_latest: dict[tuple[str, str, str], _Search] = {}


def _search(top: str, locations: Locations) -> _Search:
    key = (top, locations.root, locations.home)
    if key not in _latest or not _latest[key].is_current():
        _latest[key] = _Search(top, locations)
    return _latest[key]


def _is_program(path: str) -> bool:
    return not Path(path).suffix and os.access(path, os.X_OK)
