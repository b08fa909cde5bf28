"""Git's settings for a working tree. Git lists them once for each change of a file that holds them."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct

from sentinel_tui.repo.git import git_folders, run_git
from sentinel_tui.repo.paths import Stamp, stamp_of


class GitSetting(Struct, frozen=True):
    """One line of `git config --list`."""

    name: str
    value: str
    file: str
    """Where it is set, or '' for the environment."""


class GitConfig(Struct, frozen=True):
    """All the settings of a working tree, and the state of the files that they came from."""

    settings: tuple[GitSetting, ...]
    """Weakest first."""
    stamps: dict[str, Stamp]
    """Each file that git read, or would read if it were there."""

    def matching(self, pattern: str) -> list[GitSetting]:
        return [setting for setting in self.settings if re.fullmatch(pattern, setting.name)]

    def values(self, pattern: str) -> list[str]:
        return [setting.value for setting in self.matching(pattern)]


_latest: dict[tuple[str, str], GitConfig] = {}


def config_of(top: str, home: str) -> GitConfig:
    """The settings as they are now: the same object until they change. Empty outside git."""
    known = _latest.get((top, home))
    if known is None or any(stamp_of(path) != stamp for path, stamp in known.stamps.items()):
        known = _latest[top, home] = _read(top, home)
    return known


def user_config_folder(home: str) -> str:
    return os.path.join(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")


def path_in_setting(value: str, folder: str, home: str) -> str:
    """The absolute path that a value names. A relative one starts at `folder`."""
    if value.startswith("~/"):
        return os.path.normpath(os.path.join(folder, home + value[1:]))
    return os.path.normpath(os.path.join(folder, value))


def _read(top: str, home: str) -> GitConfig:
    folders = git_folders(f"{top}/.git")
    if not folders:
        return GitConfig((), {f"{top}/.git": stamp_of(f"{top}/.git")})
    files = [f"{home}/.gitconfig", f"{user_config_folder(home)}/config"]
    files += [f"{folders[-1]}/config", f"{folders[0]}/config.worktree"]
    stamps = {path: stamp_of(path) for path in files}
    settings = _list(top, {**os.environ, "HOME": home})
    for setting in settings:
        if setting.file:
            stamps.setdefault(setting.file, stamp_of(setting.file))
        if re.fullmatch(r"include(if\..*)?\.path", setting.name):
            included = path_in_setting(setting.value, os.path.dirname(setting.file), home)
            stamps.setdefault(included, stamp_of(included))
    return GitConfig(settings, stamps)


def _list(top: str, environment: Mapping[str, str]) -> tuple[GitSetting, ...]:
    words = ("config", "-z", "--list", "--show-origin")
    listed = run_git(f"{top}/.git", *words, user_config=True, environment=environment)
    fields = os.fsdecode(listed.stdout).split("\0")
    settings = []
    for origin, row in zip(fields[::2], fields[1::2], strict=False):
        name, _, value = row.partition("\n")
        if origin.startswith("file:"):
            file = os.path.normpath(origin.removeprefix("file:"))
        else:
            file = ""
        settings.append(GitSetting(name, value, file))
    return tuple(settings)
