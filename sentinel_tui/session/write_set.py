"""Where a step can write. For one that is not traced, that is all that tells its changes from the person's."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints.leases import ANYWHERE, WriteSet
from sentinel_tui.checkpoints.records import object_id
from sentinel_tui.policy.calls import Exec, ToolCall, Write
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within, within_any
from sentinel_tui.repo.worktrees import AgentWorktrees
from sentinel_tui.sandbox.git_support import NAMES_GIT

_MAY_LEAVE_REPOSITORY = lazy(r"\b(cd|pushd|submodule|GIT_DIR)\b|\s(-C|--git-dir)")


def names_all(verdict: Verdict) -> bool:
    return verdict.grade in ("look", "edit")


def names_writes_in(worktrees: AgentWorktrees, call: ToolCall, verdict: Verdict) -> bool:
    if not names_all(verdict) and any(isinstance(effect, Exec) for effect in call.effects):
        return False
    present = worktrees.present()
    return any(within_any(path, present) for path in verdict.writes)


def may_restore_from_git(verdict: Verdict) -> bool:
    """Whether a plain edit could put git's version over someone's work, as `git show HEAD:a > a` does."""
    profile = verdict.profile
    return profile is not None and profile.is_sealed and any(each.words[0] == "git" for each in profile.programs)


def reach_of(call: ToolCall, verdict: Verdict, cwd: Path, root: str, *, is_traced: bool) -> WriteSet:
    names_git = any(within(path, f"{root}/.git") for path in verdict.writes)
    is_watched = _is_git_watched(call, verdict, cwd, root, is_traced=is_traced)
    doubts_remotes = bool(verdict.profile and verdict.profile.is_sealed and not verdict.profile.trusts_remotes)
    reach = _reach(call, verdict, cwd, root)
    return replace(reach, names_git=names_git, git_is_watched=is_watched, doubts_remotes=doubts_remotes)


def _is_git_watched(call: ToolCall, verdict: Verdict, cwd: Path, root: str, *, is_traced: bool) -> bool:
    """The tracer sees each repository in the tree. Without it, only the tree's own is compared."""
    if is_traced and verdict.profile and all(within(path, root) for path in verdict.profile.writable):
        return True
    commands = [effect.command for effect in call.effects if isinstance(effect, Exec)]
    return bool(verdict.lasting) and top_of(cwd) == Path(root) and not any(map(_MAY_LEAVE_REPOSITORY.search, commands))


def _reach(call: ToolCall, verdict: Verdict, cwd: Path, root: str) -> WriteSet:
    if names_all(verdict):
        return _named(call, verdict, cwd, root)
    commands = [effect.command for effect in call.effects if isinstance(effect, Exec)]
    if not commands or any(map(NAMES_GIT.search, commands)) or (verdict.profile and verdict.profile.writes_git):
        return ANYWHERE
    return WriteSet(is_anywhere=True, git="could")


def _named(call: ToolCall, verdict: Verdict, cwd: Path, root: str) -> WriteSet:
    if verdict.writes:
        paths = {*verdict.writes, *_spelled(call, cwd)}
    else:
        paths = set()
    if root in paths:
        return ANYWHERE
    contents = {
        os.path.relpath(os.path.realpath(cwd / each.path), root): object_id(
            b"blob", each.after.encode(errors="replace")
        ).hex()
        for each in call.effects
        if isinstance(each, Write) and each.after is not None
    }
    return WriteSet(named=frozenset(path[len(root) + 1 :] for path in paths if within(path, root)), contents=contents)


def _spelled(call: ToolCall, cwd: Path) -> Iterator[str]:
    """The verdict follows links, which `sed -i` replaces, and need not list all that `cp -r` puts in a folder."""
    for effect in call.effects:
        if isinstance(effect, Write):
            yield os.path.abspath(cwd / effect.path)
        elif isinstance(effect, Exec):
            first_line = effect.command.partition("<<")[0]
            paths = (os.path.abspath(cwd / word) for word in re.findall(r"[^\s;&|<>'\"\0]+", first_line))
            copies = bool(re.search(r"\b(cp|mv)\b", first_line))
            yield from (path for path in paths if os.path.islink(path) or (copies and not os.path.isfile(path)))
