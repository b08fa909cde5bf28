"""Which local git commands are still asked about where only what undo cannot take back is."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from sentinel_tui.checkpoints.git_discard import ALL_STASHES, Discard
from sentinel_tui.policy.git_call import GitCall, git_call
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.policy.worktrees import place_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Segment

_OTHERS_WORK = "What would go may not be this session's own work."
_PRUNES = lazy(
    r"git (gc|repack|prune|prune-packed|maintenance|lfs prune|reflog (expire|delete|drop)|filter-repo"
    r"|multi-pack-index (expire|repack))( |$)"
)
_WHY_PRUNING = "It drops what git keeps of lost commits, which undo cannot bring back."
_KEEP_THE_WORK = ("commit", "rebase")
_DISCARDERS = (
    *("reset", "checkout", "switch", "restore", "clean", "stash", "branch", "tag", "rm", "update-ref"),
    *("read-tree", "checkout-index", "filter-branch"),
)
_SOFT_RESET_FLAGS = ("--soft", "--mixed", "-q", "--quiet", "-N", "-C", "--")
_EVERYTHING = (":/",)
_UNKNOWN_FOLDER = "/"
"""It is in no repository, so nothing there counts as the session's."""


def with_local_git(
    wanted: Mapping[Requirement, Segment], segments: Sequence[Segment], own: Collection[Discard]
) -> dict[Requirement, Segment]:
    """`wanted`, with what local git requires by its grade replaced by what it would really discard."""
    judged = [segment for segment in segments if _is_judged_here(segment)]
    replaced = {Requirement("destroy", each.why, each.span, definition=each.definition) for each in judged}
    kept = {requirement: segment for requirement, segment in wanted.items() if requirement not in replaced}
    return kept | {requirement: segment for segment in judged for requirement in _requirements(segment, own)}


def prunes(segment: Segment) -> bool:
    return segment.grade != "look" and bool(_PRUNES.match(" ".join(segment.words)))


def _is_judged_here(segment: Segment) -> bool:
    if segment.words[:1] != ("git",):
        return False
    if prunes(segment) or segment.shape.startswith("git restore"):
        return True
    if place_of(segment):
        return segment.grade == "destroy"
    return segment.grade == "destroy" and _call(segment).subcommand in (*_KEEP_THE_WORK, *_DISCARDERS)


def _requirements(segment: Segment, own: Collection[Discard]) -> Iterator[Requirement]:
    """`own` are the discards that were found to take only the session's work."""
    if prunes(segment):
        yield Requirement("destroy", _WHY_PRUNING, segment.span, kind="git_history")
    discard = discard_of(segment)
    if discard is None or discard in own:
        return
    why = f"{segment.why} {_OTHERS_WORK}".strip()
    if discard.edits or discard.untracked:
        yield Requirement("destroy", why, segment.span, kind="git_files")
    if discard.move or discard.forced or discard.stashes:
        yield Requirement("destroy", why, segment.span, kind="git_history")


def discards_of(segments: Sequence[Segment]) -> list[Discard]:
    return list(filter(None, map(discard_of, segments)))


def discard_of(segment: Segment) -> Discard | None:
    """What the segment would throw away. None if nothing, or if that is left to the after-check."""
    if not _is_judged_here(segment) or prunes(segment):
        return None
    if worktree := place_of(segment):
        is_there = os.path.lexists(f"{worktree}/.git")
        return Discard(folder=worktree if is_there else _UNKNOWN_FOLDER, edits=_EVERYTHING, untracked=_EVERYTHING)
    call = _call(segment)
    name = call.subcommand
    if name in _KEEP_THE_WORK or (name == "rm" and not call.has("-f", "--force")):
        return None
    if name == "reset" and _leaves_the_files(segment):
        return None
    if name == "update-ref" and not call.has("-d") and (call.is_unclear or call.has_computed_revision):
        return None
    is_unclear = call.is_unclear or call.has_computed_revision or call.has("--pathspec-from-file")
    if name == "filter-branch":
        return Discard(folder=_UNKNOWN_FOLDER, forced=("HEAD",))
    return _discard(call, _UNKNOWN_FOLDER if is_unclear else call.folder)


def _leaves_the_files(reset: Segment) -> bool:
    """After a soft or mixed reset, the tree still holds the commits' work. The after-check asks if some is gone."""
    return all(word is not None and (not word.startswith("-") or word in _SOFT_RESET_FLAGS) for word in reset.arguments)


def _call(segment: Segment) -> GitCall:
    return git_call(segment.arguments, segment.folder)


def _discard(call: GitCall, folder: str) -> Discard:
    operands, paths = call.operands, (*call.operands, *call.paths)
    match call.subcommand:
        case "reset":
            edits = _EVERYTHING if call.has("--hard", "--merge") else ()
            if operands[:1] in ([], ["HEAD"]):
                return Discard(folder=folder, edits=edits)
            return Discard(folder=folder, edits=edits, move=("HEAD", operands[0]))
        case "checkout" | "switch":
            return _of_checkout(call, folder)
        case "restore" | "rm":
            return Discard(folder=folder, edits=paths or _EVERYTHING)
        case "clean" if call.has("-x"):
            return Discard(folder=folder, untracked=paths or (".",), ignored="too")
        case "clean":
            return Discard(folder=folder, untracked=paths or (".",), ignored="only" if call.has("-X") else "stay")
        case "stash" if operands[:1] == ["clear"]:
            return Discard(folder=folder, stashes=(ALL_STASHES,))
        case "stash":
            entry = [*operands[1:], "0"][0]
            return Discard(folder=folder, stashes=(f"stash@{{{entry}}}" if entry.isdecimal() else entry,))
        case "branch" | "tag":
            return Discard(folder=folder, forced=_forced_refs(call))
        case "update-ref" if len(operands) > 1 and not call.has("-d"):
            return Discard(folder=folder, move=(operands[0], operands[1]))
        case "update-ref":
            return Discard(folder=folder, forced=tuple(operands[:1]))
    return Discard(folder=folder, edits=_EVERYTHING)


def _of_checkout(call: GitCall, folder: str) -> Discard:
    reset = call.values("-B") or call.values("--force-create")
    start = [*call.operands, "HEAD"][0]
    if call.subcommand == "switch" and call.has("-C", "--force-create"):
        reset = [name for name in (*reset, *call.values("-C")) if name]
        if not reset:
            reset, start = call.operands[:1], [*call.operands[1:], "HEAD"][0]
    edits: tuple[str, ...] = ()
    if call.has("-f", "--force", "--discard-changes"):
        edits = tuple(call.paths) or _EVERYTHING
    elif not reset:
        edits = (*call.operands, *call.paths) or _EVERYTHING
    if reset:
        return Discard(folder=folder, edits=edits, move=(f"refs/heads/{reset[0]}", start))
    return Discard(folder=folder, edits=edits)


def _forced_refs(call: GitCall) -> tuple[str, ...]:
    names = [*call.operands, *call.paths]
    place = "tags" if call.subcommand == "tag" else "heads"
    if call.has("-r", "--remotes"):
        place = "remotes"
    if call.subcommand == "branch" and call.has("-M", "-C", "-m", "-c", "--move", "--copy"):
        names = names[-1:]
    elif not call.has("-d", "-D", "--delete"):
        names = names[:1]
    return tuple(f"refs/{place}/{name}" for name in names)
