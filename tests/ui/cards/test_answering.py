import pytest
from textual import events

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.cards import ALWAYS, ONCE, REJECT, Card
from sentinel_tui.journal.events import Answered, Asked
from sentinel_tui.ui.cards import answering
from tests.ui.screen import Replies, bash, running

MAKE = "python3 -c \"open('made', 'w')\""


@pytest.fixture
def never_arms(monkeypatch):
    monkeypatch.setattr(answering, "QUIET_SECONDS", 600)


def answers(screen):
    return [event.value for event in screen.view.session.past() if isinstance(event, Answered)]


@pytest.mark.parametrize(("key", "value", "ran"), [("y", "once", True), ("c", "always", True), ("n", "reject", False)])
async def test_one_key_answers_an_armed_card(workspace, key, value, ran):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.armed()
        assert "waiting for you" in screen.text.splitlines()[0]
        await screen.press(key)
        await screen.see("Done.")
        assert answers(screen) == [value]
        assert (workspace.root / "made").exists() == ran


async def test_a_rejection_carries_its_message_and_keeps_the_draft(workspace):
    script = Replies(bash(MAKE))
    async with running(workspace, script, prompt="go") as screen:
        await screen.armed()
        await screen.press("x", "tab")
        await screen.answer("r")
        await screen.press("enter", *"any", "enter")
        await screen.see("Done.")
        assert script.heard[-1].endswith("They said: any")
        assert screen.view.composer.text == "x"


async def test_a_card_takes_no_key_from_a_message_being_typed(workspace):
    async with running(workspace, Replies(bash(MAKE))) as screen:
        await screen.press("m")
        screen.view.session.send("go")
        await screen.see("Tab to answer")
        await screen.press(*"any", *["backspace"] * 4)
        assert screen.view.answering.stance == "aside"
        await screen.press("y")
        assert (screen.view.composer.text, answers(screen)) == ("y", [])


async def test_editing_the_draft_takes_the_keys_back(workspace):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.armed()
        await screen.press(*"tri", "tab")
        await screen.armed()
        await screen.press("backspace", "y")
        assert (screen.view.composer.text, answers(screen)) == ("try", [])


@pytest.mark.parametrize("typed", ["and then", "no", "stop", "a b"])
async def test_keys_before_arming_become_a_message(workspace, never_arms, typed):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.see("keys arm in a moment")
        await screen.press(*typed)
        assert (screen.view.composer.text, answers(screen)) == (typed, [])


async def test_a_held_key_restarts_the_quiet_interval(workspace, never_arms):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.see("keys arm in a moment")
        keys = screen.view.answering
        first_interval = keys._wait
        await screen.press(*"yyy")
        keys._arm(first_interval)
        assert (keys.stance, answers(screen)) == ("arming", [])


async def test_enter_space_paste_and_a_stale_key_answer_nothing(workspace):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        stale = events.Key("y", "y")
        await screen.armed()
        await screen.press("enter", "space")
        screen.app.post_message(stale)
        screen.app.post_message(events.Paste("es\r\n\x1b[2J"))
        await screen.until(lambda: screen.view.composer.text)
        assert (screen.view.composer.text, answers(screen)) == ("yes\n\\x1b[2J", [])


async def test_each_waiting_card_is_counted_and_armed_afresh(workspace, monkeypatch):
    helpers = Reply(calls=tuple(Call("subagent", {"role": role, "task": "t", "grant": {}}) for role in ("one", "two")))
    async with running(workspace, Replies(helpers, bash(MAKE), bash(MAKE + " 2")), prompt="go") as screen:
        await screen.see("1 of 2 waiting")
        await screen.armed()
        assert "asked by sub-agent" in screen.text
        monkeypatch.setattr(answering, "QUIET_SECONDS", 600)
        await screen.press("n")
        await screen.see("keys arm in a moment")
        await screen.press("n")
        await screen.until(lambda: answers(screen) == ["reject"])
        assert screen.view.answering.stance == "arming"


async def test_a_card_is_armed_afresh_when_it_comes_back_into_sight(workspace, monkeypatch):
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.armed()
        await screen.press("ctrl+z")
        await screen.see("Nothing to undo")
        monkeypatch.setattr(answering, "QUIET_SECONDS", 600)
        await screen.press("n", "n")
        await screen.see("keys arm in a moment")
        assert answers(screen) == []


async def test_a_long_command_scrolls_while_the_choices_stay(workspace):
    command = "python3 - <<'END'\n" + "".join(f"print({number})\n" for number in range(60)) + "last_line()\nEND"
    async with running(workspace, Replies(bash(command)), prompt="go") as screen:
        await screen.armed()
        assert "more below" in screen.text
        seen = ""
        for _ in range(12):
            assert " n  reject" in screen.text
            seen += screen.text
            await screen.press("pagedown")
        assert all(f"│ print({number}) " in seen for number in range(60))
        assert "│ last_line()" in seen
        assert "can't be read ahead" in seen


async def test_a_card_shows_outside_text_as_text(workspace):
    odd = "[bold]x[/] \x1b[31m\u202e"
    card = Card("id", "approval", odd, odd, odd, (ONCE, ALWAYS, REJECT), "bash", why=(odd,), remembers=(odd,))
    async with running(workspace, Replies(), size=(100, 30)) as screen:
        screen.view._on_session_event(Asked(card))
        await screen.armed()
        assert screen.text.count("[bold]x[/] \\x1b[31m\\u202e") == 5


async def test_a_message_that_starts_with_a_granting_key_answers_nothing(workspace, monkeypatch):
    monkeypatch.setattr(answering, "GRACE_SECONDS", 600)
    async with running(workspace, Replies(bash(MAKE)), prompt="go") as screen:
        await screen.armed()
        await screen.press(*"add")
        assert (screen.view.composer.text, answers(screen)) == ("add", [])
