"""Which secrets one git command could print from the repository's objects, or copy to an ordinary file.

It asks git for the ids of the objects. Only revisions, paths and flags known to do no more than choose commits are
passed on. Where the command cannot be followed, every object counts.
"""

import re
from collections.abc import Callable

from sentinel_tui.policy.git_call import GitCall, prints_lines
from sentinel_tui.repo.classify import is_secret_name
from sentinel_tui.repo.git_objects import GitObjects
from sentinel_tui.repo.lazy_re import lazy

NEWEST_MESSAGES = 2_000
_CHOOSES_COMMITS = lazy(
    r"-[ngiEFP]|--(max-count|skip|since|after|until|before|author|committer|grep|all|branches|tags|remotes|reflog"
    r"|walk-reflogs|(no-)?merges|first-parent|follow|all-match|invert-grep|regexp-ignore-case|no-walk|full-history"
    r"|(topo|date|author-date)-order|ancestry-path|diff-filter|extended-regexp|fixed-strings)"
)
_CHOOSES_NOTHING = lazy(
    r"-[puUcWIwbBMRrzamtqSGoO]|--(no-)?(patch.*|unified|binary|word-diff.*|color.*|cc|check|oneline|decorate|pretty"
    r"|format|date|abbrev.*|reverse|ignore-.*|minimal|patience|histogram|diff-algorithm|(find-)?renames|ext-diff|text"
    r"|textconv|(src-|dst-)?prefix|function-context|exit-code|full-index|root|commit-id|stat.*|numstat|shortstat|raw"
    r"|summary|name-only|name-status|pickaxe-.*|relative.*|cached|staged|stdout|output.*|notes|show-signature|source"
    r"|parents|diff-merges|inter-hunk-context|quiet|include-untracked|numbered|cover-letter|signoff|graph)"
)
_SWITCHES = ("--cached", "--porcelain", "--line-porcelain", "--line-number", "--ignore-case", "--no-color")
_CHANGE = lazy(r":\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)")
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=all")


class _CannotFollow(Exception):
    """The command's words do not tell which objects it uses."""


class Exposure:
    """Works out which live secrets one git command could reveal."""

    def __init__(self, objects: GitObjects, call: GitCall, *, files_may_change: bool, refs_may_move: bool) -> None:
        """The two flags tell what other parts of the same command may do first."""
        self._objects = objects
        self._call = call
        self._files_may_change = files_may_change
        self._refs_may_move = refs_may_move

    def values(self) -> set[str]:
        readers: dict[str, Callable[[], set[str]]] = {
            **dict.fromkeys(("log", "whatchanged", "rev-list", "shortlog", "reflog"), self._log),
            **dict.fromkeys(("diff", "diff-files", "diff-index"), self._diff),
            **dict.fromkeys(("show", "diff-tree"), self._show),
            **dict.fromkeys(("grep", "blame", "annotate", "archive"), self._whole_files),
            **dict.fromkeys(("status", "commit", "add", "stage"), self._uncommitted),
            **dict.fromkeys(("checkout", "switch", "restore", "reset", "merge", "worktree"), self._checkout),
            **dict.fromkeys(("cherry-pick", "revert"), self._replay),
            "cat-file": self._cat_file,
            "format-patch": self._format_patch,
            "stash": self._stash,
        }
        try:
            return readers.get(self._call.subcommand, self._objects.values_anywhere)()
        except _CannotFollow:
            return self._objects.values_anywhere()

    def _log(self) -> set[str]:
        call = self._call
        if call.subcommand == "reflog":
            call.flags.append(("-g", ""))
            call.operands = [word for word in call.operands if word != "show"]
        if not prints_lines(call, by_default=False):
            return self._messages()
        if call.has_computed_revision:
            return self._every_version()
        for lines in call.values("-L"):
            call.flags = [flag for flag in call.flags if flag[0] not in ("-L", "-n", "--max-count", "--skip")]
            call.paths.append(lines.rpartition(":")[2])
            call.flags.append(("--follow", ""))
        if not call.has("-n", "--max-count") and not call.paths and not self._objects.values_anywhere():
            return set()
        return self._commits(self._choosing_flags(), call.operands, call.paths)

    def _show(self) -> set[str]:
        call = self._call
        self._require_clear()
        named = self._objects.resolve(call.operands, call.folder)
        if call.subcommand == "diff-tree" and len(named) > 1:
            return self._diff()
        values = self._objects.values_in([name for name, kind in named.values() if kind != "tree"])
        others = [word for word in call.operands if word not in named or named[word][1] in ("commit", "tag")]
        if any(":" in word for word in call.operands):
            self._require_settled()
            others = [word for word in others if ":" not in word or word in named]
        if call.operands and not others:
            return values
        if not prints_lines(call, by_default=True):
            # A word that names no commit yet may name a file's content by then.
            self._require_settled(only_if=any(word not in named for word in others))
            return values | self._messages("--no-walk")
        return values | self._commits(["--no-walk", *self._choosing_flags()], others, call.paths)

    def _cat_file(self) -> set[str]:
        call = self._call
        if any(name.startswith("--batch") and name != "--batch-check" for name, _ in call.flags):
            raise _CannotFollow
        self._require_settled()
        named = self._objects.resolve(call.operands, call.folder)
        return self._objects.values_in([name for name, _ in named.values()])

    def _diff(self) -> set[str]:
        call = self._call
        if call.has_computed_revision:
            return self._every_version()
        self._require_settled()
        self._choosing_flags()
        revisions, paths = self._revisions_and_paths()
        named = self._objects.resolve(revisions, call.folder)
        blobs = [name for name, kind in named.values() if kind == "blob"]
        if blobs:
            return self._objects.values_in(blobs)
        is_between_commits = len(revisions) > 1 or any(re.search(r"\.\.|\^[!-]", word) for word in revisions)
        if is_between_commits:
            changes = self._git("diff", *_RAW, *revisions, "--", *paths)
        elif call.has("--cached", "--staged"):
            changes = self._git("diff", "--cached", *_RAW, *revisions, "--", *paths)
        else:
            changes = self._work_tree_changes(revisions, paths)
        return self._in_changes(changes) | self._in_files_that_may_change(paths)

    def _every_version(self) -> set[str]:
        """Of the paths after `--`, in any commit."""
        call = self._call
        self._choosing_flags()
        if call.is_unclear or not call.paths or call.has("--follow"):
            raise _CannotFollow
        listed = self._git(
            "cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)"
        )
        commits = "".join(re.findall(r"(?m)^commit (\w+\n)", listed))
        options = ("--no-show-signature", "--no-walk", "--stdin", "--format=", "--root", "-m", *_RAW)
        changes = self._git("log", *options, "--", *call.paths, stdin=commits)
        return self._in_changes(changes) | self._objects.values_in(self._index(call.paths))

    def _uncommitted(self) -> set[str]:
        changes = self._work_tree_changes([], []) + self._git("diff", "--cached", *_RAW)
        return self._in_changes(changes) | self._in_files_that_may_change([])

    def _whole_files(self) -> set[str]:
        call = self._call
        if call.subcommand == "grep" and not call.has("-e", "-f"):
            call.operands = call.operands[1:]
        if call.subcommand == "archive" and call.has("--remote", "--add-file"):
            raise _CannotFollow
        if call.operands or call.has("--cached"):
            self._require_clear()
        revisions, paths = self._revisions_and_paths()
        if any(name.startswith("--") and not value and name not in _SWITCHES for name, value in call.flags):
            # What looks like a path may be the value of that flag.
            paths = call.paths
        self._require_settled(only_if=bool(revisions) or call.has("--cached"))
        ends = [end or "HEAD" for word in revisions for end in re.split(r"\.\.\.?", word.lstrip("^"))]
        ids = []
        if call.has("--cached"):
            ids = self._index(paths)
        for word, (name, kind) in self._objects.resolve(ends, call.folder).items():
            if kind == "blob":
                ids.append(name)
            else:
                if ":" in word:
                    ids += self._tree(name, [])
                else:
                    ids += self._tree(name, paths)
        return self._objects.values_in(ids)

    def _format_patch(self) -> set[str]:
        call = self._call
        call.flags = [flag for flag in call.flags if flag[0] not in ("-n", "-v")]
        operands = call.operands
        is_start = len(operands) == 1 and ".." not in operands[0] and not call.has("--max-count", "--root")
        if is_start and not re.search(r"\^[!-]", operands[0]):
            operands = [f"{operands[0]}..HEAD"]
        return self._commits(self._choosing_flags(), operands, call.paths)

    def _stash(self) -> set[str]:
        call = self._call
        action, *rest = call.operands or ["push"]
        if action not in ("show", "list", "pop", "apply", "branch"):
            if call.has("-p", "--patch"):
                return self._uncommitted()
            return set()
        is_printed = action in ("show", "list")
        if is_printed and not prints_lines(call, by_default=False):
            return set()
        self._require_clear()
        if action == "list":
            stashes = (self._objects.run("rev-list", "-g", "refs/stash") or "").split()
        else:
            names = rest
            if action == "branch":
                names = rest[1:]
            stashes = [f"stash@{{{word}}}" if word.isdigit() else word for word in names or ["0"]]
            self._require_settled(only_if=is_printed and bool(names))
        changes = ""
        for stash in self._objects.resolve(stashes, call.folder):
            changes += self._git("diff", *_RAW, f"{stash}^", stash)
            if not is_printed or call.has("-u", "--include-untracked", "--only-untracked"):
                changes += self._objects.run("diff-tree", "-r", "--root", *_RAW, f"{stash}^3") or ""
        if not is_printed:
            return self._in_ordinary_files(changes)
        return self._in_changes(changes) | self._in_files_that_may_change([])

    def _checkout(self) -> set[str]:
        call = self._call
        is_patch = call.has("-p", "--patch")
        if call.subcommand == "reset" and not is_patch and not call.has("--hard", "--merge", "--keep"):
            return set()
        if call.subcommand == "worktree":
            call.operands = call.operands[2:] or ["HEAD"]
        call.operands = ["@{-1}" if word == "-" else word for word in call.operands]
        self._require_clear()
        revisions, paths = self._revisions_and_paths()
        if call.subcommand == "restore":
            revisions += call.values("-s", "--source")
        if call.subcommand in ("checkout", "switch") and len(call.operands) == 1 and not revisions:
            # Git makes a branch from a remote's branch of that name.
            pattern = f"refs/remotes/*/{call.operands[0]}"
            remote = self._git("for-each-ref", "--format=%(objectname)", pattern).split()
            revisions, paths = remote, [] if remote else paths
        changes = ""
        for revision in revisions:
            changes += self._work_tree_changes([revision], paths, "-R")
        if not revisions and paths:
            changes = self._work_tree_changes([], paths, "-R")
        if is_patch:
            return self._in_changes(changes) | self._uncommitted()
        return self._in_ordinary_files(changes)

    def _replay(self) -> set[str]:
        call = self._call
        if not call.operands:
            return set()
        self._require_clear()
        options, direction = ("--no-show-signature", "--no-walk", "-m", *_RAW), []
        if call.subcommand == "revert":
            direction = ["-R"]
        return self._in_ordinary_files(self._git("log", *options, *direction, *call.operands, "--"))

    def _commits(self, flags: list[str], operands: list[str], paths: list[str]) -> set[str]:
        self._require_settled()
        # With no `--`, git itself tells the revisions from the paths.
        words = operands
        if paths:
            words = [*operands, "--", *paths]
        raw = [flag for flag in _RAW if flag != "--no-renames" or "--follow" not in flags]
        # With `-m`, a merge is compared with each parent, which the command does only when it says so.
        if self._call.has("-m", "--diff-merges", "--first-parent", "--dd"):
            merges = "-m"
        else:
            merges = "-c"
        printed = self._git("log", "--no-show-signature", "--format=%B", "--root", merges, *raw, *flags, *words)
        values = self._in_changes(printed) | self._objects.values_in_text(printed)
        return values | self._in_files_that_may_change(paths)

    def _messages(self, *options: str) -> set[str]:
        call = self._call
        flags = [_spelled(*flag) for flag in call.flags if _CHOOSES_COMMITS.fullmatch(flag[0])]
        operands = call.operands
        if call.is_unclear or call.has_computed_revision:
            flags, operands = [], ["--all"]
        form = "--format=%B"
        if call.has("--oneline"):
            form = "--format=%s"
        if options:
            limit = []
        else:
            limit = [f"-{NEWEST_MESSAGES}"]
        start = ["-C", call.folder, "log", "--no-show-signature", form, *options, *limit]
        return self._objects.values_in_text(self._objects.run(*start, *flags, *operands) or "")

    def _choosing_flags(self) -> list[str]:
        call, chosen = self._call, []
        for name, value in call.flags:
            if _CHOOSES_COMMITS.fullmatch(name):
                chosen.append(_spelled(name, value))
            elif not _CHOOSES_NOTHING.fullmatch(name):
                raise _CannotFollow
        if call.has("--graph"):
            chosen.append("--topo-order")
        if call.has("-S", "-G"):
            # A search passes over commits, so a count says nothing of how far back it goes.
            chosen = [flag for flag in chosen if not flag.startswith(("-n", "--max-count", "--skip"))]
        return chosen

    def _revisions_and_paths(self) -> tuple[list[str], list[str]]:
        call = self._call
        ends = {word: re.split(r"\.\.\.?|\^[!@-]\d*$", word.lstrip("^")) for word in call.operands}
        named = self._objects.resolve([end for each in ends.values() for end in each if end], call.folder)
        revisions = [word for word in call.operands if word in named or any(end in named for end in ends[word])]
        return revisions, [word for word in call.operands if word not in revisions] + call.paths

    def _work_tree_changes(self, revisions: list[str], paths: list[str], *options: str) -> str:
        """Git would run the repository's filters on a changed file, so each is switched off."""
        settings = []
        for name in (self._objects.run("config", "-z", "--name-only", "--get-regexp", r"^filter\.") or "").split("\0"):
            if "=" in name:
                raise _CannotFollow
            if name:
                settings += ["-c", f"{name}="]
        command = "diff-files"
        if revisions:
            command = "diff-index"
        return self._git(*settings, command, *_RAW, *options, *revisions, "--", *paths)

    def _in_files_that_may_change(self, paths: list[str]) -> set[str]:
        if not self._files_may_change:
            return set()
        return self._objects.values_in(self._index(paths))

    def _index(self, paths: list[str]) -> list[str]:
        return re.findall(r"(?:^|\0)\d+ (\w+) ", self._git("ls-files", "-sz", "--", *(paths or [":/"])))

    def _tree(self, name: str, paths: list[str]) -> list[str]:
        # Unlike ls-tree, a comparison with the empty tree reads patterns as the command does.
        empty = self._git("hash-object", "-t", "tree", "--stdin").strip()
        changes = self._git("diff-tree", "-r", *_RAW, empty, name, "--", *(paths or [":/"]))
        return [new for _, new, _ in _CHANGE.findall(changes)]

    def _in_changes(self, changes: str) -> set[str]:
        return self._objects.values_in(set(re.findall(r"\b[0-9a-f]{40,64}\b", changes)))

    def _in_ordinary_files(self, changes: str) -> set[str]:
        """A file with a secret's name is asked about when it is read."""
        written = [new for _, new, path in _CHANGE.findall(changes) if not is_secret_name(f"/{path}")]
        return self._objects.values_in(written)

    def _require_clear(self) -> None:
        if self._call.is_unclear or self._call.has_computed_revision:
            raise _CannotFollow

    def _require_settled(self, *, only_if: bool = True) -> None:
        if only_if:
            self._require_clear()
            if self._refs_may_move:
                raise _CannotFollow

    def _git(self, *arguments: str, stdin: str = "") -> str:
        printed = self._objects.run("-C", self._call.folder, *arguments, stdin=stdin)
        if printed is None:
            raise _CannotFollow
        return printed


def _spelled(name: str, value: str) -> str:
    if not value:
        return name
    if name.startswith("--"):
        return f"{name}={value}"
    return f"{name}{value}"
