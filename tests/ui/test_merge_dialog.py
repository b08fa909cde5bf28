from unittest.mock import AsyncMock

from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.making import add_worktree
from tests.support.repo import git, write_files
from tests.ui.screen import Replies, running


async def test_a_conflict_goes_to_the_agent_and_then_the_work_lands(repo, workspace, environment, monkeypatch):
    git(repo, "config", "user.name", "Person")
    git(repo, "config", "user.email", "person@example.com")
    tree = add_worktree(workspace)
    write_files(tree.root, {"README.md": "agent\n", "migrations/[red]2.sql": "SELECT 1;\n"})
    write_files(repo, {"README.md": "person\n"})
    git(repo, "commit", "-qam", "Move on")
    script = Replies()
    async with running(Workspace.find(tree.root, environment), script) as screen:
        await screen.send("/merge")
        await screen.see("hand it to the agent")
        await screen.see("migrations/[red]2.sql  new +1 -0  gated: a migration")
        await screen.press("enter")
        await screen.see("Done.")
        await screen.settled()
        assert "git merge main" in script.heard[0]
        assert not any("README" in typed for typed in script.preflights)

        write_files(tree.root, {"README.md": "person\n"})
        screen.app.notify("An earlier note", timeout=60)
        await screen.press("f4")
        await screen.see("Enter merge")
        assert not screen.app._notifications
        await screen.press("shift+tab", "shift+tab")
        await screen.see("Enter squash")
        monkeypatch.setattr(Sandbox, "open", AsyncMock(return_value="There is no sandbox here."))
        await screen.press("enter")
        await screen.armed()
        await screen.press("enter")
        assert "would run uncontained" in screen.text and "Running git" not in screen.text
        await screen.press("y")
        await screen.see("Removed the worktree")
        await screen.until(lambda: [tab.root for tab in screen.app.tabs.all] == [repo])
    assert (repo / "migrations/[red]2.sql").exists()
    assert not tree.root.exists()
