"""What Sentinel does outside the sandbox so that git works inside it."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.git import git_folders, run_git
from sentinel_tui.repo.git_config import config_of, user_config_folder
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import upwards, within
from sentinel_tui.sandbox.git_settings import listed_settings, write_in_place

NAMES_GIT = lazy(r"\bgit\b")
_TRACKING = lazy(r"[Bb]ranch '([^'\s]+)' set up to track '([^'\s]+)'")
_MAY_TRACK = lazy(r"\bpush\b.*\s(-[a-z]*u[a-z]*|--set-upstream)\b|\b(checkout|switch)\b")


class GitSupport:
    """Reads and adjusts the tree's own repository for contained commands."""

    def __init__(self, root: str, home: str, environment: Mapping[str, str], record: Path) -> None:
        """`record` names the files that are marked in the index, so that a crash leaves none marked for good."""
        self._root = root
        self._environment = environment
        self._record = record
        self.folders = git_folders(f"{root}/.git")
        self._home = home
        self._users: set[str] = set()
        self.unmark("")

    def local_remotes(self) -> list[str]:
        urls = (
            url.removeprefix("file://") for url in config_of(self._root, self._home).values(r"remote\..*\.(push)?url")
        )
        paths = [os.path.join(self._root, url) for url in urls]
        return [folder for path in paths for folder in git_folders(f"{path}/.git") or git_folders(path)]

    def settings(self) -> list[tuple[str, str]]:
        """The name and value of each of the person's settings, and of the tree's own repository. Weakest first."""
        git_folder = self.folders[0] if self.folders else os.devnull
        ran = run_git(git_folder, "config", "--list", "-z", user_config=True, environment=self._environment)
        return listed_settings(ran.stdout)

    def users_path(self, setting: str) -> str:
        """The path that a setting of the person's own names, or ''. It needs no repository."""
        words = ("config", "--global", "--includes", "--type=path", "--get", setting)
        ran = run_git(os.devnull, *words, user_config=True, environment=self._environment)
        return os.fsdecode(ran.stdout).rstrip("\n")

    def exclusions_for_new_repository(self, secrets: Collection[str]) -> bytes:
        """The person's own ignore file, with each secret as it would be named from any folder above it."""
        own = self.users_path("core.excludesFile") or f"{user_config_folder(self._home)}/ignore"
        content = b""
        with suppress(OSError):
            content = Path(own).read_bytes()
        for path in secrets:
            for top in upwards(os.path.dirname(path)):
                if within(top, self._root):
                    content += _patterns(top, [path])
        return content

    def tracked(self, paths: Collection[str]) -> list[str]:
        """Those of the absolute `paths` that git tracks, or that hold a tracked file."""
        inside = [path for path in paths if path.startswith(f"{self._root}/")]
        if not inside:
            return []
        index = index_of(self._root)
        return [path for path in inside if index.tracks(path[len(self._root) + 1 :])]

    def mark(self, secrets: Collection[str], user: str) -> None:
        """Has git take the tracked ones as unchanged while `user` runs, since it cannot read them."""
        self._users.add(user)
        plain = [path for path in self.tracked(secrets) if self._is_compared(path)]
        if plain:
            with self._record.open("ab") as record:
                record.writelines(os.fsencode(path) + b"\0" for path in plain)
            self._run("update-index", "--skip-worktree", "--", *plain)

    def unmark(self, user: str) -> None:
        self._users.discard(user)
        if not self._users and self._record.exists():
            marked = self.tracked(os.fsdecode(self._record.read_bytes()).split("\0"))
            if not marked or self._run("update-index", "--no-skip-worktree", "--", *marked) is not None:
                self._record.unlink(missing_ok=True)

    def unstaged(self, secrets: Collection[str]) -> list[str]:
        """The tracked files among them whose bytes are not the index's, from the root. This runs no filter."""
        paths = list(filter(os.path.isfile, self.tracked(secrets)))
        if not paths:
            return []
        names = [os.path.relpath(path, self._root) for path in paths]
        on_disk = dict(zip(names, (self._run("hash-object", "--no-filters", "--", *paths) or "").split(), strict=False))
        staged = index_of(self._root).objects
        return [name for name in names if on_disk.get(name) != staged.get(name)]

    def keep_upstream(self, command: str, output: str, session_tmp: Path) -> None:
        """Untraced, git cannot write its settings. Records the upstream, only ever a branch of a known remote."""
        pairs = _TRACKING.findall(output)
        if not pairs and _MAY_TRACK.search(command):
            branch = (self._run("branch", "--show-current") or "").strip()
            same = self._run(
                "for-each-ref", "--points-at=HEAD", "--format=%(refname:lstrip=2)", f"refs/remotes/*/{branch}"
            )
            if branch and same and not self._run("config", f"branch.{branch}.remote"):
                pairs = [(branch, min(same.split(), key=lambda name: not name.startswith("origin/")))]
        for branch, upstream in pairs[:20]:
            remote, _, name = upstream.partition("/")
            if self._run("show-ref", "--verify", f"refs/heads/{branch}", f"refs/remotes/{upstream}") and self._run(
                "config", f"remote.{remote}.url"
            ):
                self._configure(
                    {f"branch.{branch}.remote": remote, f"branch.{branch}.merge": f"refs/heads/{name}"}, session_tmp
                )

    def _configure(self, values: Mapping[str, str], session_tmp: Path) -> None:
        config, draft = Path(self.folders[-1], "config"), session_tmp / "config"
        lock = config.with_suffix(".lock")
        with suppress(OSError):
            lock.touch(exist_ok=False)
            try:
                shutil.copyfile(config, draft)
                if all(self._run("config", "--file", str(draft), *pair) is not None for pair in values.items()):
                    write_in_place(os.path.realpath(config), draft.read_bytes())
            finally:
                lock.unlink()

    def _is_compared(self, path: str) -> bool:
        """Whether it is a file that git compares with its index."""
        return index_of(self._root).compares(path[len(self._root) + 1 :])

    def _run(self, *words: str) -> str | None:
        if not self.folders:
            return None
        literal = () if words[0] == "config" else ("--literal-pathspecs",)
        ran = run_git(
            self.folders[0], *literal, *words, work_tree=self._root, user_config=True, environment=self._environment
        )
        if ran.returncode:
            return None
        return os.fsdecode(ran.stdout)


def exclusions(existing: str, top: str, secrets: Collection[str]) -> bytes:
    """A repository's own ignore file, with its secrets added so that `git add -A` passes over them."""
    return Path(existing).read_bytes() + _patterns(top, secrets)


def _patterns(top: str, secrets: Collection[str]) -> bytes:
    names = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path[len(top) :]).replace("\n", "?") for path in secrets)
    return os.fsencode("".join(f"\n{name}" for name in names) + "\n")


def with_settings(environment: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that give git these settings, after any that `environment` gives it."""
    given = environment.get("GIT_CONFIG_COUNT", "")
    count = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(count + len(settings))}
    for number, (key, value) in enumerate(settings.items(), count):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
