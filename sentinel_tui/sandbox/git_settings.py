"""Lets contained git record a branch's upstream, and the few other settings that can run and redirect nothing.

git changes its settings by renaming `config.lock` over `config`. The tracer pauses that call and asks here.
"""

import os
import stat

from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.repo.lazy_re import lazy

MAX_CONFIG_BYTES = 1 << 20
_OF_A_BRANCH = lazy(r"branch\..+\.([^.]+)")
_OF_LFS = lazy(r"lfs\.(repositoryformatversion|.+\.(access|locksverify))")
_REMOTE_URL = lazy(r"remote\.(.+)\.url")
_PLAIN_BRANCH_VARIABLES = ("merge", "rebase", "description")
_Setting = tuple[str, str]


def harmless_new_config(draft: str, config: str) -> bytes | None:
    """The content of the file `draft`, if it differs from `config` in harmless settings alone."""
    try:
        content = _read(draft)
        old, new = _settings(_read(config)), _settings(content)
    except (OSError, ValueError, GitError):
        return None
    if _guarded(old) != _guarded(new):
        return None
    if all(_may_be_added(setting, old) for setting in set(new) - set(old)):
        return content
    return None


def write_in_place(config: str, content: bytes) -> None:
    """A new file under that name would not be read-only to the commands that are running."""
    with open(os.open(config, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
        file.write(content)
        file.truncate()


def _read(path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"{path} is no file of settings")
        return file.read(MAX_CONFIG_BYTES)


def _settings(content: bytes) -> list[_Setting]:
    listed = run_git(os.devnull, "config", "--file", "-", "--no-includes", "--list", "-z", stdin=content)
    if listed.returncode:
        raise ValueError("git cannot read these settings")
    return listed_settings(listed.stdout)


def listed_settings(listed: bytes) -> list[_Setting]:
    """The names and values in what `git config --list -z` printed."""
    settings = []
    for row in os.fsdecode(listed).split("\0")[:-1]:
        name, has_value, value = row.partition("\n")
        settings.append((name, value if has_value else "true"))
    return settings


def _guarded(settings: list[_Setting]) -> list[_Setting]:
    """Those that must stay as they are, and in their order."""
    return [each for each in settings if not (_OF_A_BRANCH.fullmatch(each[0]) or _OF_LFS.fullmatch(each[0]))]


def _may_be_added(setting: _Setting, old: list[_Setting]) -> bool:
    name, value = setting
    if _OF_LFS.fullmatch(name):
        return True
    variable = name.rpartition(".")[2]
    if variable in _PLAIN_BRANCH_VARIABLES:
        return not (variable == "merge" and value.startswith("-"))
    # An address in place of a remote's name would send the person's next push elsewhere.
    remotes = {found[1] for each, _ in old if (found := _REMOTE_URL.fullmatch(each))}
    if variable == "remote" and value in (".", *remotes):
        return True
    # A branch that is renamed or copied takes all its settings along.
    return any(_OF_A_BRANCH.fullmatch(each) and each.endswith(f".{variable}") and was == value for each, was in old)
