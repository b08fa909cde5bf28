import subprocess

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.options import Options
from sentinel_tui.ui.session import tab as tabs
from sentinel_tui.workspace import export
from tests.support.command import run_sentinel
from tests.support.waiting import wait_until
from tests.ui.screen import Replies, bash, running


def git(root, *words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=root, check=True)


@pytest.fixture(autouse=True)
def committed(repo):
    (repo / ".gitignore").write_text("*.log\n")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Ignore logs")


async def second_tab(screen):
    await screen.press("ctrl+n")
    await screen.see("Start an agent")
    launcher = screen.app.screen
    launcher.server.value = "http://127.0.0.1:1/v1"
    launcher.agents.highlighted = [kind.name for kind in launcher.agents.kinds].index("builtin")
    launcher.budget.value = "2"
    await screen.press("enter")
    await screen.see("F5 F6 switch")


async def test_a_tab_behind_calls_for_you_and_a_key_across_the_switch_answers_nothing(workspace, monkeypatch):
    alerts = []
    monkeypatch.setattr(tabs, "alert", lambda title, *_, **__: alerts.append(title))
    async with running(workspace, Replies(bash("git push --force"))) as screen:
        await second_tab(screen)
        first, second = screen.app.tabs.all
        assert second.session.workspace.root != workspace.root
        assert second.session.workspace.ledger_file == workspace.ledger_file
        assert second.session.meter().dollar_limit == 2 != first.session.meter().dollar_limit
        first.session.send("push")
        await screen.see("1 ◆ needs you")
        assert alerts == ["Sentinel: Waiting for you"]
        assert "1 waiting for you" in screen.app.tabs.window_title
        monkeypatch.setattr("sentinel_tui.ui.cards.answering.QUIET_SECONDS", 600)
        first.view.answering._become("armed")
        await screen.press("f6", "y")
        assert screen.view is first.view
        assert (first.view.answering.stance, first.session.activity) == ("arming", "waiting")
    assert not second.session.workspace.root.exists()


async def test_closing_a_tab_keeps_its_work_and_the_launcher_finds_it_again(workspace):
    async with running(workspace, Replies(Reply("An aardvark."))) as screen:
        await second_tab(screen)
        session = screen.view.session
        await screen.send("name an animal")
        await screen.see("An aardvark.")
        await screen.settled()
        await screen.send("/export")
        await screen.see("Exported to")
        await screen.send("/close")
        await screen.until(lambda: len(screen.app.tabs.all) == 1)
        await screen.press("ctrl+n", "escape", "ctrl+n", "ctrl+f", *"aardvark", "enter")
        await screen.see("An aardvark.")
        assert screen.view.session.id == session.id


async def test_an_export_blanks_secrets_and_the_launcher_still_fits(workspace, environment):
    async with running(workspace, Replies(Reply("Use hunter2-hunter2 ```\x1b[2J"))) as screen:
        await screen.send("log in with ghp_" + "a" * 36)
        await screen.see("hunter2")
        await screen.settled()
    (record,) = export.search(workspace, "HUNTER2 log")
    assert export.search(workspace, "principal") == []
    later = {**environment, "MY_TOKEN": "hunter2-hunter2"}
    text = run_sentinel(workspace.root, later, "sessions", "export", record.id).stdout
    assert "log in with [secret]" in text
    assert "````markdown\nUse [secret] ```\\x1b[2J\n````" in text
    async with running(workspace, options=Options()) as screen:
        await screen.see("log in with")
        assert screen.app.screen.query_one("#form").max_scroll_y == 0


async def test_ctrl_c_does_not_close_a_tab_behind_at_once_and_its_draft_is_kept(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.press(*"unsent")
        await second_tab(screen)
        await screen.see("has its own worktree")
        await screen.press("ctrl+c")
        await screen.see("Ctrl+C again")
        await screen.send("/theme light")
        await screen.until(lambda: screen.app.theme == "light")
        await screen.press("ctrl+c")
    wait_until(lambda: any("unsent" in file.read_text() for file in workspace.state.glob("prompts/*")))


async def test_a_tab_past_the_limit_is_refused(workspace, monkeypatch):
    monkeypatch.setattr("sentinel_tui.ui.session.tabs.MAX_TABS", 1)
    async with running(workspace, Replies()) as screen:
        await screen.press("ctrl+n")
        await screen.see("is the limit. Close one with /close.")
