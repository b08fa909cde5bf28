"""The questions that a merge asks git before it changes anything. No hook, filter or merge driver runs for them."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from sentinel_tui.checkpoints.git_repository import SUBMODULE_MODE, as_path_list
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import GitError, git_folders, run_git
from sentinel_tui.worktrees.plumbing import without_programs

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
# For commits that only hold a trial's result, and that no branch ever reaches.
_TRIAL_AUTHOR = ("-c", "user.name=Sentinel", "-c", "user.email=sentinel@localhost")


class FileChange(Struct, frozen=True):
    """One path that differs between two commits."""

    path: str
    status: str
    """Git's letter: A, M, D or T."""
    mode: str
    content: str
    """The id of its new content."""

    @property
    def is_submodule(self) -> bool:
        return self.mode == SUBMODULE_MODE


class TreeGit:
    """Reads one working tree's repository. It may add objects, but moves no ref and writes no file of the tree."""

    def __init__(self, root: Path, environment: Mapping[str, str]) -> None:
        folders = git_folders(root / ".git")
        if not folders:
            raise SessionError(f"{root} is no longer a git working tree.")
        self.root, self.own, self.common = root, Path(folders[0]), Path(folders[-1])
        self._environment = environment
        self._folder = self.own
        rows = self.run("config", "-z", "--list").split("\0")[:-1]
        self.settings: dict[str, str] = {name: value for name, _, value in (row.partition("\n") for row in rows)}

    def run(self, *arguments: str, stdin: str = "", statuses: tuple[int, ...] = (0,)) -> str:
        # `git config` runs nothing, and must report the settings as they are.
        if arguments[0] != "config":
            arguments = (*without_programs(self.settings), *arguments)
        try:
            done = run_git(
                self._folder,
                *arguments,
                work_tree=self.root,
                user_config=True,
                environment=self._environment,
                stdin=os.fsencode(stdin),
            )
        except GitError as error:
            raise SessionError(str(error)) from error
        if done.returncode not in statuses:
            raise SessionError(f"git failed in {self.root}: {done.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def commit_id(self, name: str) -> str:
        """'' if there is no such commit."""
        return self.run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", statuses=(0, 1))

    def tree_id(self, commit: str) -> str:
        return self.run("rev-parse", f"{commit}^{{tree}}")

    def branch(self) -> str:
        """'' when HEAD is detached."""
        return self.run("symbolic-ref", "--quiet", "HEAD", statuses=(0, 1)).removeprefix("refs/heads/")

    def operation(self) -> str:
        """The merge, rebase or the like that is in progress, or ''."""
        return next((name for file, name in _OPERATIONS.items() if (self.own / file).exists()), "")

    def base_of(self, one: str, other: str) -> str:
        return self.run("merge-base", one, other, statuses=(0, 1))

    def commits(self, after: str, until: str) -> list[tuple[str, str]]:
        """The id and subject of each commit but merges, oldest first."""
        rows = self.run("rev-list", "--reverse", "--topo-order", "--no-merges", "--format=%s", f"{after}..{until}")
        return re.findall(r"(?m)^commit (\w+)$\n?(?!commit \w{40})(.*)", rows)

    def changes(self, old: str, new: str) -> list[FileChange]:
        fields = self.run("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
        changes = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, content, status = header.split()
            changes.append(FileChange(path, status, mode, content))
        return changes

    def line_counts(self, old: str, new: str) -> dict[str, tuple[int, int]]:
        """The lines added and removed in each text file."""
        rows = self.run("diff-tree", "-r", "-z", "--no-renames", "--numstat", old, new).split("\0")[:-1]
        fields = (row.split("\t", 2) for row in rows)
        return {path: (int(added), int(removed)) for added, removed, path in fields if added != "-"}

    def uncommitted(self) -> dict[str, str]:
        """Git's two status letters for each path. An untracked repository ends with a slash."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
        return {row[3:]: row[:2] for row in self.run("status", *options).split("\0")[:-1]}

    def tree_with(self, paths: list[str]) -> str:
        """The tree of the index, with these paths as they are on disk."""
        with self._copy_of_index():
            self.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=as_path_list(paths))
            return self.run("write-tree")

    def tree_after(self, start: str, changes: list[FileChange]) -> str:
        """The tree of `start`, with each changed file replaced whole."""
        rows = [f"{change.mode} {change.content}\t{change.path}" for change in changes]
        with self._copy_of_index():
            self.run("read-tree", start)
            self.run("update-index", "-z", "--index-info", stdin=as_path_list(rows))
            return self.run("write-tree")

    def trial_commit(self, tree: str, parent: str) -> str:
        return self.run(*_TRIAL_AUTHOR, "commit-tree", "--no-gpg-sign", "-m", "Trial", "-p", parent, tree)

    def trial_merge(self, ours: str, theirs: str) -> tuple[str, list[str]] | None:
        """The merged tree and the paths in conflict. None before git 2.38, which cannot try a merge."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        fields = self.run("merge-tree", *options, ours, theirs, statuses=(0, 1, 128, 129)).split("\0")
        if not fields[0]:
            return None
        return fields[0], list(dict.fromkeys(filter(None, fields[1:])))

    @contextmanager
    def _copy_of_index(self) -> Iterator[None]:
        with TemporaryDirectory(prefix="sentinel-merge-", dir=self.own) as name:
            folder = Path(name)
            (folder / "commondir").write_bytes(os.fsencode(self.common))
            for file in (self.own / "HEAD", self.own / "index", *self.own.glob("sharedindex.*")):
                shutil.copy2(file, folder)
            self._folder = folder
            try:
                yield
            finally:
                self._folder = self.own
