"""The list of what a sealed command may write in a git folder that it did not make. All else there is refused."""

import os
import re
from pathlib import Path

from sentinel_tui.repo.git_arguments import from_subcommand
from sentinel_tui.repo.lazy_re import lazy

SEALED_SETTINGS = {"gc.auto": "0", "maintenance.auto": "false", "rerere.enabled": "false"}
"""These keep git from trying, by itself, what the list refuses."""

_INNER_FOLDER = r"(?:/modules/.+?)?(?:/worktrees/[^/]+)?"
_OPERATION = r"(rebase-merge|rebase-apply|sequencer)(/.+)?"


def _names(*patterns: str) -> re.Pattern[str]:
    return lazy(rf"{_INNER_FOLDER}/(?:{'|'.join(patterns)})(?:\.lock)?")


_FOR_ANY_PROGRAM = _names(
    r"[A-Z][A-Z_]*(\.\w+)?|index(\.[\w.]+)?|sharedindex[._]\w+|next-index-\d+|config\.lock",
    r"refs(/.+)?|objects(/([0-9a-f]{2}|pack|info))?|objects/([0-9a-f]{2}/)?[0-9a-f]{38,62}|objects/tmp_\w+",
    _OPERATION,
    # An editor's temp files, and what git-lfs and the hook runners keep.
    r"sed\w{6}|\.?[A-Z_]+(\.sw\w|~|\.bak)|lfs(/.+)?|lint-staged[\w.-]*|info|info/lefthook[\w.-]*",
)
_FOR_GIT = _names(
    r"logs(/.+)?|packed-refs(\.new)?|reftable(/.+)?|gc\.(pid|log)|info/(refs\w*|sparse-checkout)|lost-found(/.+)?",
    r"objects/(?!info/(http-)?alternates).+|addp-hunk-edit\.diff|fast_import_crash_\d+|\.tmp-[\w-]+(/.+)?",
)
_REPLACEMENTS = _names(r"refs/replace/.+")
_FROM_A_REMOTE = _names(r"(logs/)?refs/(remotes|prefetch)/.+|shallow(_\w+)?")
_HOLDS_REMOTE_REFS = _names(r"refs/remotes/.+|packed-refs(\.new)?|reftable/tables\.list")
_OF_A_WORKTREE = lazy(r"/worktrees(/[^/]+(/(commondir|gitdir|locked))?)?")
_IN_PROGRESS = _names(_OPERATION)
_STORED_OBJECT = _names(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-\w+\.(pack|idx))")
_REWRITTEN_REFLOG = _names(r"logs/(?!refs/stash\.lock).+\.lock")
_REFTABLE = _names(r"reftable/.+")
_FOLLOW_REMOTES = ("fetch", "push", "remote", "branch", "pack-refs", "prune", "repack")


def is_listed(name: str, git_words: list[str] | None) -> bool:
    """`name` is the path from the git folder. `git_words` are the writer's arguments, or None unless it is git."""
    if _REPLACEMENTS.fullmatch(name):
        return False
    if _FROM_A_REMOTE.fullmatch(name):
        return git_words is not None and _follows_remote(git_words)
    if _OF_A_WORKTREE.fullmatch(name):
        return git_words is not None and git_words[:1] == ["worktree"]
    return bool(_FOR_ANY_PROGRAM.fullmatch(name) or (git_words is not None and _FOR_GIT.fullmatch(name)))


def sets_remote_ref(name: str, *, is_removal: bool) -> bool:
    """Whether the write can give a remote-tracking ref a new value."""
    return not (is_removal or name.endswith(".lock")) and bool(_HOLDS_REMOTE_REFS.fullmatch(name))


def prunes(name: str, git_words: list[str] | None, *, is_removal: bool) -> bool:
    """Whether the write drops a stored object or a reflog's entries, which no undo brings back."""
    if git_words and git_words[0] == "reflog" and _REFTABLE.fullmatch(name):
        return True
    return bool(_REWRITTEN_REFLOG.fullmatch(name) or (is_removal and _STORED_OBJECT.fullmatch(name)))


def is_of_paused_operation(name: str) -> bool:
    return bool(_IN_PROGRESS.fullmatch(name))


def words_of_git(pid: int) -> list[str]:
    """A git process's arguments, from its subcommand on."""
    try:
        words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[1:-1]
    except OSError:
        return []
    return from_subcommand(words)


def _follows_remote(words: list[str]) -> bool:
    if not words or words[0] not in _FOLLOW_REMOTES:
        return False
    names_folder = any(word.startswith((".", "/", "file:")) for word in words)
    return not (words[0] == "fetch" and names_folder)
