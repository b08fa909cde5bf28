"""Reads a repository's state through git, so that any format of refs, index and object ids works."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.repo.git import own_git_folder, run_git

SYMBOLIC = "ref: "
"""Begins the value of a symbolic ref, such as a HEAD that is on a branch."""
SUBMODULE_MODE = "160000"
STASH = "refs/stash"
REMOTES = "refs/remotes/"
OPERATION_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH")
OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "rebase-merge", "rebase-apply", "sequencer"),
    *("BISECT_START", "BISECT_LOG", "BISECT_TERMS", "BISECT_NAMES"),
)
"""The files and folders in which git keeps an operation that is in progress."""
OBJECT_ID = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
_NOT_STORED = (STASH, REMOTES, "refs/prefetch/")
_INTENT_TO_ADD = 1 << 29
_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


class IndexEntry(NamedTuple):
    """One stage of a path in the index."""

    mode: str
    id: str
    stage: str
    flag: str = ""
    """'skip-worktree', 'assume-unchanged', 'intent-to-add' or ''."""


class StashEntry(NamedTuple):
    id: str
    message: str


class GitRepository(NamedTuple):
    """A repository, or a copy of its state. The two folders differ only in a linked worktree."""

    own: Path
    common: Path

    @classmethod
    def at(cls, dot_git: Path) -> "GitRepository":
        """Where a `.git` leads, even if a command has removed what is there."""
        own = Path(own_git_folder(dot_git))
        if own.parent.name == "worktrees":
            return cls(own, own.parent.parent)
        return cls(own, own)

    @property
    def exists(self) -> bool:
        folders = (self.common / "objects", self.common / "refs")
        return (self.own / "HEAD").is_file() and all(folder.is_dir() for folder in folders)

    def run(self, *arguments: str, stdin: str = "", work_tree: Path | None = None) -> str:
        # A submodule's settings name its tree by a relative path, which leads nowhere from a copy.
        result = run_git(self.own, *arguments, stdin=os.fsencode(stdin), work_tree=work_tree or self.own)
        if result.returncode:
            cause = result.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise HistoryError(f"git {arguments[0]} failed in {self.own}: {cause}")
        return os.fsdecode(result.stdout)

    def try_run(self, *arguments: str, stdin: str = "") -> str | None:
        """None if git fails."""
        try:
            return self.run(*arguments, stdin=stdin)
        except HistoryError:
            return None

    def head(self) -> str:
        branch = self.try_run("symbolic-ref", "--quiet", "HEAD")
        if branch:
            return SYMBOLIC + branch.removesuffix("\n")
        return self.run("rev-parse", "--verify", "HEAD").strip()

    def refs(self, *, with_remotes: bool = False) -> dict[str, str]:
        """HEAD, branches, tags and the like, but not the stash.

        A symbolic ref is left out, unless it leads to something that is not listed, such as ORIG_HEAD.
        """
        refs = {"HEAD": ""}
        targets = self._loose_symbolic_refs()
        for line in lines(self.run("for-each-ref", "--format=%(HEAD)%(refname) %(objectname) %(symref)")):
            name, id, target = line[1:].split(" ")
            if line.startswith("*"):
                refs["HEAD"] = SYMBOLIC + name
            if target:
                targets.setdefault(name, target)
            elif not name.startswith(_NOT_STORED) or (with_remotes and name.startswith(REMOTES)):
                refs[name] = id
        if not refs["HEAD"]:  # It is detached, or its branch has no commit yet.
            refs["HEAD"] = self.head()
        for name, target in targets.items():
            is_remotes_head = name.startswith(REMOTES) and target.startswith(REMOTES)
            if not (is_remotes_head or target.startswith(("refs/heads/", "refs/tags/"))):
                refs[name] = SYMBOLIC + target
        return refs | self._operation_refs()

    def remote_tips(self) -> set[str]:
        return set(self.run("for-each-ref", "--format=%(objectname)", REMOTES).split())

    def stash(self) -> tuple[StashEntry, ...]:
        """Oldest first."""
        if not self._may_have(self.common / "logs" / STASH):
            return ()
        return tuple(StashEntry(id, message) for id, message in reversed(self.reflog(STASH)))

    def reflog(self, refs: str) -> list[tuple[str, str]]:
        """Each entry's commit and message, newest first."""
        listing = self.try_run("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", refs, "--")
        rows = (line.partition(" ") for line in lines(listing or ""))
        return [(id, message) for id, _, message in rows]

    def index_rows(self) -> set[str]:
        """The whole index, unparsed, which is quick to compare. `index_entries` parses it."""
        return set(self.run("ls-files", "--stage", "-v", "-z").split("\0")[:-1])

    def index_entries(self, rows: Iterable[str], paths: Collection[str]) -> dict[str, tuple[IndexEntry, ...]]:
        """The stages of each of `paths`, which are none where the index lacks it."""
        found: dict[str, list[IndexEntry]] = {path: [] for path in paths}
        for row in rows:
            fields, _, path = row.partition("\t")
            if path in found:
                tag, mode, id, stage = fields.split(" ")
                found[path].append(IndexEntry(mode, id, stage, _flag(tag)))
        empty = {path for path, stages in found.items() if stages and stages[0].id in _EMPTY_BLOBS}
        if empty:
            for path in empty & self._intended():
                found[path] = [found[path][0]._replace(flag="intent-to-add")]
        return {path: tuple(sorted(stages, key=lambda each: each.stage)) for path, stages in found.items()}

    def operation(self) -> dict[str, str]:
        """The text of each file of the operation in progress, by its path in the git folder."""
        texts = {}
        for name in OPERATION_FILES:
            for path in plain_files(self.own / name):
                with suppress(FileNotFoundError):
                    texts[str(path.relative_to(self.own))] = os.fsdecode(path.read_bytes())
        return texts

    def branches_elsewhere(self, apart_from: Iterable[Path] = ()) -> set[str]:
        """The branches that the repository's other worktrees have checked out."""
        heads = set()
        if (self.common / "worktrees").is_dir():
            for folder in {self.common, *self.common.glob("worktrees/*")} - {self.own, *apart_from}:
                heads.add(GitRepository(folder, self.common).try_run("symbolic-ref", "--quiet", "HEAD") or "")
        return {head.removesuffix("\n") for head in heads if head}

    def commits(self, tips: Iterable[str], without: Iterable[str]) -> list[str]:
        """Those that `tips` reach and `without` do not, newest first."""
        revisions = as_input([*tips, *(f"^{id}" for id in without)])
        return self.run("rev-list", "--ignore-missing", "--stdin", stdin=revisions).split()

    def present(self, ids: Iterable[str]) -> set[str]:
        """Those of the objects that the repository has."""
        answers = self.run("cat-file", "--batch-check=%(objectname)", stdin=as_input(ids))
        return set(filter(OBJECT_ID.fullmatch, lines(answers)))

    def _may_have(self, file: Path) -> bool:
        """Whether git need be asked about the ref or log that this file would hold. A reftable has no such files."""
        return os.path.lexists(file) or (self.common / "reftable").exists()

    def _operation_refs(self) -> dict[str, str]:
        names = [name for name in OPERATION_REFS if self._may_have(self.own / name)]
        if not names:
            return {}
        answers = lines(self.run("cat-file", "--batch-check=%(objectname)", stdin=as_input(names)))
        return {name: answer for name, answer in zip(names, answers, strict=True) if OBJECT_ID.fullmatch(answer)}

    def _loose_symbolic_refs(self) -> dict[str, str]:
        """Each with its target. git lists none whose target is missing."""
        targets = {}
        for path in plain_files(self.common / "refs"):
            with suppress(FileNotFoundError):
                text = os.fsdecode(path.read_bytes())
                if text.startswith("ref:") and path.suffix != ".lock":
                    targets[str(path.relative_to(self.common))] = text.removeprefix("ref:").strip()
        return targets

    def _intended(self) -> set[str]:
        """The paths of `git add --intent-to-add`, which only the debugging listing tells from empty files."""
        rows = re.findall(r"([^\0]*)\0(?:.*\n){4}.*flags: (\w+)\n", self.run("ls-files", "--debug", "-z"))
        return {path for path, flags in rows if int(flags, 16) & _INTENT_TO_ADD}


def plain_files(top: Path) -> list[Path]:
    """`top` if it is a file, or else the files beneath it. Links and special files are left out."""
    if top.is_symlink():
        return []
    if top.is_file():
        return [top]
    found = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return [path for path in found if path.is_file() and not path.is_symlink()]


def lines(output: str) -> list[str]:
    return output.split("\n")[:-1]


def as_input(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def as_path_list(paths: Iterable[str]) -> str:
    """For git's `-z --stdin`."""
    return "".join(f"{path}\0" for path in paths)


def _flag(tag: str) -> str:
    if tag in "Ss":
        return "skip-worktree"
    if tag.islower():
        return "assume-unchanged"
    return ""
