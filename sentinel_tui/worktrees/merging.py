"""Lands a worktree's work in the tree that it came from, or opens a pull request. Each call raises SessionError."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from msgspec import Struct

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import open_locked
from sentinel_tui.workspace.person import require_person
from sentinel_tui.workspace.session_lock import opened_at
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees import merge_wording, removal
from sentinel_tui.worktrees.merge_plan import MergePlan, MergeSource, plan_merge
from sentinel_tui.worktrees.merge_steps import Landed, MergeConflict, MergeSteps
from sentinel_tui.worktrees.pull_request import open_pull_request
from sentinel_tui.worktrees.records import Worktree, record_file


class Request(Struct, frozen=True):
    """What the person agreed to."""

    plan: MergePlan
    message: str
    idle_sessions: Collection[str] = ()
    """Those that the caller has open, and that are at rest."""
    may_run_uncontained: bool = False


def source_of(workspace: Workspace, tree: Worktree) -> MergeSource:
    require_person(workspace, "land a worktree")
    for folder in (tree.root, tree.origin):
        if not folder.is_dir():
            raise SessionError(f"{folder} is gone. What was committed is on the branch {tree.branch}.")
    return MergeSource(
        record=tree,
        worktree=Workspace.find(tree.root, workspace.environment),
        origin=Workspace.find(tree.origin, workspace.environment),
        into=tree.origin_branch,
        session=next(iter(tree.sessions(workspace)), None),
    )


def require_rest(source: MergeSource, idle_sessions: Collection[str]) -> None:
    """No agent may be changing the worktree."""
    for session in source.record.sessions(source.origin):
        if session.id not in idle_sessions and opened_at(source.origin, session.id) is not None:
            raise SessionError(
                f"Session {session.id} is still running in {source.record.root}."
                " Wait until it is done, and use /merge there or close it."
            )


def require_clear_way(plan: MergePlan) -> None:
    if plan.conflicts:
        raise MergeConflict(plan, plan.conflicts)
    if plan.overlaps:
        raise SessionError(merge_wording.overlap(plan.overlaps))


async def land(request: Request) -> Landed:
    """One step in the origin's history. Raises MergeConflict, or NeedsConsent where there is no sandbox."""
    async with _checked_steps(request) as steps:
        return await steps.land()


async def publish(request: Request) -> str:
    """Opens a pull request, and returns its address. The worktree stays, for the changes that its review asks for."""
    async with _checked_steps(request) as steps:
        return await open_pull_request(request.plan, steps, request.message.strip())


def tidy(source: MergeSource) -> str:
    """Removes the worktree of landed work if nothing else is left there. Returns a sentence that says which."""
    try:
        removal.remove(source.origin, source.record)
    except SessionError as error:
        return f"The worktree stays. {error}"
    return f"Removed the worktree {source.record.root}."


@asynccontextmanager
async def _checked_steps(request: Request) -> AsyncIterator[MergeSteps]:
    """Keeps other landings out, and makes sure that what lands is what was shown."""
    plan, source = request.plan, request.plan.source
    if plan.needs_message and not request.message.strip():
        raise SessionError("The message is empty, so nothing was changed.")
    try:
        lock = open_locked(record_file(source.origin, "merge").with_suffix(".running"), wait=False)
    except BlockingIOError:
        raise SessionError("Another worktree of this repository is being landed. Try again when it has.") from None
    with lock, removal.hold(source.origin, source.record):
        await asyncio.to_thread(require_rest, source, request.idle_sessions)
        now = await asyncio.to_thread(plan_merge, source, plan.method)
        if (now.tip, now.tree, now.origin_tip) != (plan.tip, plan.tree, plan.origin_tip):
            raise SessionError("The worktree or its branch has changed since this was shown. Try again.")
        require_clear_way(now)
        try:
            yield MergeSteps(now, request.message.strip(), may_run_uncontained=request.may_run_uncontained)
        except HistoryError as error:
            raise SessionError(str(error)) from error
