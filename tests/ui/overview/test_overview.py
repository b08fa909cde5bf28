import json

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal import events
from sentinel_tui.journal.cards import Card
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.overview.choice import record_to_watch
from sentinel_tui.overview.status import StatusFold
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.making import add_worktree
from tests.support.command import run_sentinel
from tests.ui.loop.scene import looping
from tests.ui.screen import PRICED, Replies, bash, running, write


def row_with(screen, words):
    return next((row for row in screen.text.splitlines() if words in row), "")


async def test_a_loop_is_listed_live_opens_as_a_tab_and_is_called_killed(workspace, environment):
    with looping(workspace) as (process, _):
        async with running(workspace, Replies(Reply("An aardvark."))) as screen:
            await screen.send("name an [b]animal")
            await screen.see("An aardvark.")
            await screen.settled()
            await screen.press("ctrl+s")
            await screen.until(lambda: "name an [b]animal" in row_with(screen, "○ ready"))
            await screen.until(lambda: "+3 -0" in row_with(screen, "● working"))
            await screen.until(lambda: "✗ failed $0.1" in row_with(screen, "● working"))
            await screen.press("down")
            await screen.see("migrations/0002_notes.sql")
            await screen.press("enter")
            await screen.see("2 ◆ needs you")
            await screen.press("f5")
            await screen.see("An aardvark.")
            await screen.send("/sessions")
            await screen.see("● working")
            process.kill()
            await screen.see("✗ killed")
            await screen.press("escape", "f6", "q")
            await screen.until(lambda: len(screen.app.tabs.all) == 1)
    printed = run_sentinel(workspace.root, environment, "sessions", "--status", "--json").stdout
    session, loop = map(json.loads, printed.splitlines())
    assert (session["kind"], session["state"], session["check"]) == ("session", "closed", "none")
    assert (loop["id"], loop["state"], loop["check"]) == (Remote(workspace).id, "killed", "failed")
    assert loop["diff"] == {"files": 3, "added": 3, "removed": 0}
    assert record_to_watch(workspace).id == loop["id"]


async def test_a_session_that_is_open_elsewhere_is_resumed_only_once_it_has_closed(workspace):
    other = Session(workspace, PRICED, script=Replies(write("notes.txt", "one\ntwo\n"), bash("git push --force")))
    other.send("take notes")
    try:
        async with running(workspace, Replies(), Options(), overview=True) as screen:
            await screen.until(lambda: "+2 -0" in row_with(screen, "◆ needs you"))
            assert record_to_watch(workspace).id == other.id
            await screen.press("enter")
            await screen.armed()
            await screen.press("escape")
            await screen.see("i to answer: git push --force")
            await screen.press("y", "r")
            await screen.see("is open in another terminal")
            assert other.activity == "waiting"
            await other.close()
            await screen.see("■ closed")
            assert record_to_watch(workspace) is None
            await screen.press("r")
            await screen.see("What should the agent do?")
            assert screen.view.session.id == other.id
            await screen.send("/close")
            await screen.until(lambda: "take notes" in row_with(screen, "■ closed"))
            await screen.press("enter")
            await screen.see("What should the agent do?")
    finally:
        await other.close()


def test_a_killed_turn_and_its_card_do_not_outlast_a_resume():
    fold = StatusFold(has_check=False)
    fold.add(events.Prompted(1, "push", at=10))
    fold.add(events.Asked(Card("1", "approval", "main", "Run this?", "git\npush", ()), at=11))
    assert fold.status(5, is_loop_running=False).waits_for == "git push · Run this?"
    assert fold.status(None, is_loop_running=False).state == "killed"
    assert fold.status(20, is_loop_running=False).state == "ready"


async def test_a_worktree_is_reviewed_and_removed_only_once_closed_and_confirmed(workspace):
    tree = add_worktree(workspace)
    there = Workspace.find(tree.root, workspace.environment)
    other = Session(there, PRICED, script=Replies(write("notes.txt", "a line to review\n")))
    try:
        other.send("take notes")
        await other.idle()
        async with running(workspace, Replies(), Options(), overview=True) as screen:
            await screen.see("○ ready")
            await screen.press("d")
            await screen.see("a line to review")
            await screen.press("escape", "q")
            await screen.see("remove worktree")
            await screen.see("○ ready")
            await screen.press("x")
            await screen.see("Close it first")
            await other.close()
            await screen.see("■ closed")
            await screen.press("x")
            await screen.see("uncommitted work in")
            assert tree.root.exists()
            await screen.armed()
            await screen.press("y")
            await screen.see("0 sessions")
            await screen.until(lambda: not tree.root.exists())
    finally:
        await other.close()
