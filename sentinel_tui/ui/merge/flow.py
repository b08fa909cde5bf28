"""What the app does around the merge dialog: hands a conflict to the agent, or closes the tab of what has landed."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.comments import send_to_loop
from sentinel_tui.printable import printable
from sentinel_tui.ui.merge.screen import HandOver, MergeDialog
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees import merge_wording, merging
from sentinel_tui.worktrees.merge_plan import MergeSource
from sentinel_tui.worktrees.merge_steps import Landed
from sentinel_tui.worktrees.records import worktree_at

NOTE_SECONDS = 12


async def offer_merge(tabs: Tabs, workspace: Workspace, root: Path) -> None:
    """Offers to land the worktree at `root`. Run it in a worker."""
    try:
        tree = await asyncio.to_thread(worktree_at, workspace, root)
        if tree is None:
            raise SessionError("This session has no worktree of its own, so its work is already in this tree.")
        source = await asyncio.to_thread(merging.source_of, workspace, tree)
        idle = [tab.session_id for tab in tabs.sessions if not tab.view.is_busy]
        await asyncio.to_thread(merging.require_rest, source, idle)
        outcome = await tabs.app.push_screen_wait(MergeDialog(source, idle))
        for tab in tabs.sessions:
            tab.view.answering.disarm()
        if isinstance(outcome, HandOver) and source.session:
            await _hand_over(tabs, source, source.session, outcome.prompt)
        elif isinstance(outcome, Landed):
            await _finish(tabs, source, outcome)
    except SessionError as error:
        tabs.app.notify(printable(str(error)), severity="warning", markup=False, timeout=NOTE_SECONDS)


async def _hand_over(tabs: Tabs, source: MergeSource, session: SessionRecord, prompt: str) -> None:
    if session.options.loop and all(tab.root != session.root for tab in tabs.sessions):
        news = await asyncio.to_thread(send_to_loop, source.worktree, session.id, prompt, "")
        tabs.app.notify(news, markup=False, timeout=NOTE_SECONDS)
        return
    if not tabs.works_in(session.root):
        tabs.require_free_tab()
        await tabs.reopen(Options(), session)
    tab = next(tab for tab in tabs.sessions if tab.root == session.root)
    await _uncover_tabs(tabs)
    if not tab.is_front:
        tabs.show(tab)
    tab.screen.call_after_refresh(tab.session.send, prompt, "")


async def _finish(tabs: Tabs, source: MergeSource, landed: Landed) -> None:
    for tab in [tab for tab in tabs.all if tab.root == source.worktree.root]:
        if len(tabs.all) == 1 and tabs.sessions:
            # Closing the last tab would end the app, so a session in the origin takes its place.
            options = replace(tabs.sessions[0].first_options, loop=None, until=None)
            await tabs.open(source.origin, options, None)
        if len(tabs.all) > 1:
            if tab.is_front:
                await _uncover_tabs(tabs)
                tabs.step(-1)
            await tabs.drop(tab)
    fate = await asyncio.to_thread(merging.tidy, source)
    news = "\n".join([merge_wording.success(source, landed.commit, landed.checkpoint), *landed.warnings, fate])
    for front in tabs.sessions:
        if front.is_front:
            front.screen.call_after_refresh(front.view.tell, "info", news)
    if tabs.app.screen not in [tab.screen for tab in tabs.sessions]:
        tabs.app.notify(printable(news), markup=False, timeout=NOTE_SECONDS)


async def _uncover_tabs(tabs: Tabs) -> None:
    """Closes what lies over the front tab, such as the overview, since a switch replaces the top screen."""
    while tabs.front.screen in tabs.app.screen_stack[:-1]:
        await tabs.app.pop_screen()
