"""Watches who sets remote-tracking refs, in a command whose own fetch brings commits that are not judged."""

import os
from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.git_arguments import from_subcommand
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within, within_any
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.profile import Program

_STEERS_GIT = lazy(r"GIT_(CONFIG|SSH|SSL|PROXY|COMMON_DIR|TRACE)|HOME$|XDG_CONFIG_HOME$|LD_|(?i:\w+_proxy)$")
_OWN_SETTINGS = ("-c", "--config-env", "--git-dir", "--exec-path", "--work-tree")
_SETS_ANY_REF = lazy(r"--(stdin|upl|rece|exec|refm)|fast-import$|.*remotes/")


class RemoteRefs:
    """Lives in the tracer's process for as long as one command does."""

    def __init__(self, home: str, untrusted: Sequence[str]) -> None:
        """`untrusted` are the folders that commands can write."""
        self.are_doubted = False
        """They were set in a way that the command's text does not show, so they are judged after all."""
        self._home = home
        self._untrusted = untrusted
        self._steering: dict[str, str] = {}
        self._has_own_settings = False

    def note_started(self, shell: int) -> None:
        self._steering = _steering(_variables_of(shell))

    def note_outside_write(self, path: str, *, is_folder: bool) -> None:
        """A sealed command's home folder is writable, and git reads settings there."""
        is_settings = path == f"{self._home}/.gitconfig" or within(path, f"{self._home}/.config/git")
        self._has_own_settings |= not is_folder and (is_settings or path == f"{self._home}/.config")

    def is_plain(self, path: str, pid: int, program: Program, starts: Sequence[Start]) -> bool:
        """Whether the named program's git writes this file of refs only as the repository's own settings say."""
        # Text that cannot be read, as with `eval`, may have given it other arguments than the named ones.
        arguments = starts[-1].arguments
        words = from_subcommand(arguments)
        has_options = any(word.startswith(_OWN_SETTINGS) for word in arguments[: len(arguments) - len(words)])
        if has_options or any(map(_SETS_ANY_REF.match, words)):
            return False
        moves_remotes = "/refs/remotes/" in path or not {"fetch", "push"}.isdisjoint(words[:1])
        if self._has_own_settings or (moves_remotes and not program.uses_remote):
            return False
        try:
            variables, cwd = _variables_of(pid), os.readlink(f"/proc/{pid}/cwd")
        except OSError:
            return False
        # Another repository, with settings of its own, could link to these refs.
        folders = git_folders(os.path.join(cwd, variables.get("GIT_DIR", ".git")))
        helpers = os.path.realpath(os.path.join(cwd, variables.get("GIT_EXEC_PATH", "/")))
        is_steered = within_any(helpers, self._untrusted) or _steering(variables) != self._steering
        return within_any(path, folders) and not is_steered


def _variables_of(pid: int) -> dict[str, str]:
    entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return dict(entry.partition("=")[::2] for entry in entries)


def _steering(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _STEERS_GIT.match(name)}
