"""What the app does around the merge dialog: hands a conflict to the agent, or closes the tab of what has landed."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.errors import SessionError
from sentinel_tui.loop.comments import send_to_loop
from sentinel_tui.printable import printable
from sentinel_tui.ui.merge.screen import HandOver, MergeDialog
from sentinel_tui.ui.session.tab import Tab
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees import merge_wording, merging
from sentinel_tui.worktrees.merge_plan import MergeSource
from sentinel_tui.worktrees.merge_steps import Landed
from sentinel_tui.worktrees.records import worktree_at

NOTE_SECONDS = 12


def offer_merge(tabs: Tabs, workspace: Workspace, root: Path) -> None:
    """Offers to land the worktree at `root`, unless another offer is open."""
    if not any(worker.group == "merge" for worker in tabs.app.workers):
        tabs.app.run_worker(_offer(tabs, workspace, root), group="merge")


async def _offer(tabs: Tabs, workspace: Workspace, root: Path) -> None:
    try:
        tree = await asyncio.to_thread(worktree_at, workspace, root)
        if tree is None:
            raise SessionError("This session has no worktree of its own, so its work is already in this tree.")
        source = await asyncio.to_thread(merging.source_of, workspace, tree)
        idle = [tab.session_id for tab in tabs.sessions if not tab.view.is_busy]
        await asyncio.to_thread(merging.require_rest, source, idle)
        tabs.app.clear_notifications()  # The last landing's note would cover the list of files.
        outcome = await tabs.app.push_screen_wait(MergeDialog(source, idle))
        for tab in tabs.sessions:
            tab.view.answering.disarm()
        if isinstance(outcome, HandOver):
            await _hand_over(tabs, source, outcome.prompt)
        elif isinstance(outcome, Landed):
            await _finish(tabs, source, outcome)
    except SessionError as error:
        tabs.app.notify(printable(str(error)), severity="warning", markup=False, timeout=NOTE_SECONDS)


async def _hand_over(tabs: Tabs, source: MergeSource, prompt: str) -> None:
    """None of the prompt counts as typed, so it grants nothing."""
    tab = next((tab for tab in tabs.sessions if tab.root == source.worktree.root), None)
    session = source.session
    if tab:
        tab.session.send(prompt, typed="")
    elif session and session.options.loop:
        news = await asyncio.to_thread(send_to_loop, source.worktree, session.id, prompt, "")
        tabs.app.notify(news, markup=False, timeout=NOTE_SECONDS)
    else:
        raise SessionError("Its session is not open here. Resume it, and then use /merge there.")


async def _finish(tabs: Tabs, source: MergeSource, landed: Landed) -> None:
    tab = next((tab for tab in tabs.all if tab.root == source.worktree.root), None)
    if isinstance(tab, Tab):
        tab.view.composer.disabled = True
        await tab.session.close()
    fate = await asyncio.to_thread(merging.tidy, source)
    if isinstance(tab, Tab) and len(tabs.all) == 1:
        # Closing the last tab would end the app, so a session in the origin takes its place.
        await tabs.open(source.origin, replace(tab.first_options, loop=None, until=None), None)
    if tab and tab.is_front and len(tabs.all) > 1:
        tabs.close_front()
    news = "\n".join([merge_wording.success(source, landed.commit, landed.checkpoint), *landed.warnings, fate])
    if tabs.all and isinstance(tabs.front, Tab) and tabs.front.screen.is_active:
        tabs.app.call_later(tabs.front.screen.call_after_refresh, tabs.front.view.tell, "info", news)
    else:
        tabs.app.notify(printable(news), markup=False, timeout=NOTE_SECONDS)
