"""Which local git commands are still asked about where only what undo cannot take back is."""

from collections.abc import Collection

from sentinel_tui.checkpoints.git_ownership import Discard
from sentinel_tui.checkpoints.git_repository import STASH
from sentinel_tui.policy.git_call import GitCall, git_call
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Segment

OTHERS_WORK = "Not all of that is this session's own work."
_PRUNES = lazy(
    r"git (gc|repack|prune|prune-packed|maintenance|lfs prune|reflog (expire|delete|drop)|filter-repo"
    r"|multi-pack-index (expire|repack))( |$)"
)
_WHY_PRUNING = "It drops what git keeps of lost commits, which undo cannot bring back."
_KEEP_THE_WORK = ("commit", "rebase")
_DISCARDERS = (
    *("reset", "checkout", "switch", "restore", "clean", "stash", "branch", "tag", "rm", "update-ref"),
    *("read-tree", "checkout-index"),
)
_EVERYTHING = (":/",)


def prunes(segment: Segment) -> bool:
    return segment.grade != "look" and bool(_PRUNES.match(" ".join(segment.words)))


def is_judged_here(segment: Segment) -> bool:
    """Whether `git_requirement` takes the place of what the segment's grade would require."""
    if segment.words[:1] != ("git",):
        return False
    if prunes(segment) or segment.shape.startswith("git restore"):
        return True
    return segment.grade == "destroy" and _call(segment).subcommand in (*_KEEP_THE_WORK, *_DISCARDERS)


def git_requirement(segment: Segment, own: Collection[Discard]) -> Requirement | None:
    """`own` are the discards that were found to take only the session's work."""
    if prunes(segment):
        return Requirement("destroy", _WHY_PRUNING, segment.span)
    discard = discard_of(segment)
    if discard is None or discard in own:
        return None
    return Requirement("destroy", f"{segment.why} {OTHERS_WORK}".strip(), segment.span, kind=_kind(discard))


def discard_of(segment: Segment) -> Discard | None:
    """What the segment would throw away. None if nothing, or if that is left to the after-check."""
    if not is_judged_here(segment) or prunes(segment):
        return None
    call = _call(segment)
    name = call.subcommand
    if name in _KEEP_THE_WORK or (name == "rm" and not call.has("-f", "--force")):
        return None
    if name == "update-ref" and not call.has("-d") and (call.is_unclear or call.has_computed_revision):
        return None
    is_unclear = call.is_unclear or call.has_computed_revision or call.has("--pathspec-from-file")
    # No repository holds the folder `/`, so nothing there counts as the session's.
    return _discard(call, "/" if is_unclear else call.folder)


def _kind(discard: Discard) -> str:
    return "discard"


def _call(segment: Segment) -> GitCall:
    return git_call(segment.arguments, segment.folder)


def _discard(call: GitCall, folder: str) -> Discard:
    operands, paths = call.operands, (*call.operands, *call.paths)
    match call.subcommand:
        case "reset":
            edits = _EVERYTHING if call.has("--hard", "--merge") else ()
            return Discard(folder=folder, edits=edits, move=("HEAD", [*operands, "HEAD"][0]))
        case "checkout" | "switch":
            return _of_checkout(call, folder)
        case "restore" | "rm":
            return Discard(folder=folder, edits=paths or _EVERYTHING)
        case "clean" if call.has("-x"):
            return Discard(folder=folder, untracked=(*paths, ".")[: max(len(paths), 1)], ignored="too")
        case "clean":
            return Discard(folder=folder, untracked=paths or (".",), ignored="only" if call.has("-X") else "stay")
        case "stash" if operands[:1] == ["clear"]:
            return Discard(folder=folder, stashes=(STASH,))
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
