import re

import pytest

from sentinel_tui.journal import events
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.ui.cards import answering
from sentinel_tui.ui.loop import screen as loop_screen
from tests.support.terminal import Terminal
from tests.ui.loop.scene import TASK, looping, served
from tests.ui.screen import running


@pytest.fixture(autouse=True)
def alerts(monkeypatch):
    titles = []
    monkeypatch.setattr(loop_screen, "TICK_SECONDS", 0.3)
    monkeypatch.setattr(loop_screen, "alert", lambda title, *_, **__: titles.append(title))
    return titles


def watching(workspace):
    return running(workspace, options=Options(), watch="")


async def confirm(screen, key):
    await screen.press(key)
    await screen.armed()
    await screen.press("y")


def rang(terminal):
    """The same character also ends a command to the terminal."""
    return "\a" in re.sub("\x1b][^\a]*\a", "", terminal.output)


def stored(workspace, kind):
    return [event for event in Remote(workspace).past() if isinstance(event, kind)]


async def test_a_run_is_shown_answered_paused_and_followed_to_its_end(workspace, alerts):
    with looping(workspace, "--budget", "2", "--rounds", "9") as (process, model):
        async with watching(workspace) as screen:
            await screen.see("● running  round 3")
            for words in (TASK, "sh check.sh", "of $2.00", " of 9", "an hour", "2 ✗ failed", "cost by round, 1 to 2"):
                await screen.see(words)
            await screen.press("down")
            await screen.see("FAILED test_empty_rows")
            await screen.press("escape", "i")
            await screen.see("migrations/0002_notes.sql")
            await screen.armed()
            await screen.press("n")
            await screen.until(lambda: stored(workspace, events.Unparked) and "inbox" not in screen.text)
            await screen.press("p")
            await screen.see("◆ paused")
            model.go.set()
            await screen.press("r")
            await screen.see("✓ ended: done")
            await screen.see("Done: the check passes.")
            assert "✓ passed" in screen.text
        assert process.wait() == 0
    assert alerts == ["Sentinel's loop ended: done"]


async def test_stray_keys_confirm_nothing_and_a_confirmed_stop_stops(workspace, monkeypatch):
    monkeypatch.setattr(answering, "GRACE_SECONDS", 600)
    with looping(workspace):
        async with watching(workspace) as screen:
            await screen.press("s")
            await screen.armed()
            await screen.press(*"yes", "enter", "escape")
            await screen.until(lambda: "Stop this loop?" not in screen.text)
            assert not stored(workspace, events.Steered)
            monkeypatch.setattr(answering, "GRACE_SECONDS", 0.01)
            await confirm(screen, "s")
            await screen.see("ended: stopped")


async def test_at_a_limit_it_calls_for_a_person_who_can_raise_it(workspace, alerts):
    with looping(workspace, "--rounds", "3") as (_, model):
        async with watching(workspace) as screen:
            model.go.set()
            await screen.see("◆ paused")
            assert alerts == ["Sentinel's loop is paused"]
            await screen.press("b")
            await screen.see("raise to 6 rounds")
            await screen.armed()
            await screen.press("y")
            await screen.see("ended: needs you")
            await screen.see("4 of 6")


async def test_running_on_after_a_limit_raises_it(workspace):
    with looping(workspace, "--rounds", "1", cases=2, held_at=1) as (process, model):
        model.go.set()
        assert process.wait() == 3
        async with watching(workspace) as screen:
            await screen.see("ended at a limit")
            await screen.press("r")
            await screen.see("raise to 2 rounds and run on")
            await screen.armed()
            await screen.press("y")
            await screen.see("ended: needs you")
            await screen.see("2 of 2")


async def test_a_summary_stops_asking_for_an_answer_that_was_given(workspace):
    with looping(workspace) as (process, model):
        model.go.set()
        process.wait()
    async with watching(workspace) as screen:
        await screen.see("Needs you: the check passes")
        await screen.press("pagedown")
        await screen.see("Answer 1 question")
    remote = Remote(workspace)
    remote.answer(remote.waiting()[0].id, "once")
    async with watching(workspace) as screen:
        await screen.see("You have answered")
        await screen.press("pagedown")
        await screen.see("Undo:")
        assert "Answer 1" not in screen.text


async def test_a_killed_run_is_called_killed_and_can_be_run_on(workspace, alerts):
    with looping(workspace) as (process, model):
        async with watching(workspace) as screen:
            process.kill()
            await screen.see("✗ killed")
        model.go.set()
        async with watching(workspace) as screen:
            await screen.see("✗ killed")
            await confirm(screen, "r")
            await screen.see("ended: needs you")
    assert alerts == ["Sentinel's loop was killed", "Sentinel's loop ended: needs you"]


async def test_taking_over_opens_the_same_session(workspace):
    with looping(workspace) as (process, model):
        async with watching(workspace) as screen:
            await confirm(screen, "t")
            await screen.see("What should the agent do?")
            assert screen.view.session.id == Remote(workspace).id
            process.wait()
            model.go.set()
            await screen.send("One more by hand")
            await screen.until((workspace.root / "importer/encodings.py").exists)


async def test_the_launcher_starts_a_loop_that_outlives_it_and_lists_it(workspace):
    with served(workspace, cases=1, held_at=1) as server:
        options = Options(model="scripted", base_url=server.openai_url)
        async with running(workspace, options=options) as screen:
            launcher = screen.app.screen
            launcher.agents.highlighted = [kind.name for kind in launcher.agents.kinds].index("builtin")
            launcher.until.value = "sh check.sh"
            await screen.press("enter")
            await screen.see("A check needs a task")
            launcher.loop_task.value = TASK
            await screen.press("enter")
            await screen.see("It goes on when you close this screen")
        assert Remote(workspace).is_running()
        server.script.go.set()
        async with running(workspace, options=Options()) as screen:
            await screen.see(f"loop {TASK}")
            screen.app.screen.query_one("#recent").focus()
            await screen.press("home", "enter")
            await screen.see("ended: done")


def test_closing_watch_leaves_the_run_alone_and_its_end_rings(workspace, environment):
    with Terminal(["watch"], cwd=workspace.root, environment=environment) as terminal:
        assert terminal.wait_for_exit() == 1
        assert "There is no loop" in terminal.output
    with looping(workspace) as (process, model):
        with Terminal(["watch"], cwd=workspace.root, environment=environment) as terminal:
            terminal.wait_for("● running")
            terminal.press("q")
            assert terminal.wait_for_exit() == 0
            assert "The loop goes on" in terminal.output
            assert not rang(terminal)
        with Terminal(["watch"], cwd=workspace.root, environment=environment) as terminal:
            terminal.wait_for("● running")
            model.go.set()
            terminal.wait_for("ended: needs you")
            assert rang(terminal)
            undo = f"sentinel checkpoint undo --session {Remote(workspace).id}"
            terminal.wait_for(re.compile(f"(?m)^ *{undo}$"))
            terminal.press("q")
            assert terminal.wait_for_exit() == 0
            assert undo in terminal.output.rpartition("\x1b[?1049l")[2]
        assert process.wait() == 4


async def test_a_question_is_rejected_with_a_message(workspace):
    with looping(workspace):
        async with watching(workspace) as screen:
            await screen.see("in the inbox")
            await screen.press("i")
            await screen.armed()
            await screen.press("r", *"stop q", "enter")
            await screen.until(lambda: stored(workspace, events.Unparked))
            assert [(each.value, each.text) for each in stored(workspace, events.Unparked)] == [("explain", "stop q")]


async def test_a_timer_that_fires_while_the_screen_closes_does_no_harm(workspace):
    with looping(workspace, cases=1, held_at=1):
        async with watching(workspace) as screen:
            closing = screen.app.screen
            await closing.remove_children()
            closing._tick()
            closing._show()
            assert not closing.children and screen.app.is_running
