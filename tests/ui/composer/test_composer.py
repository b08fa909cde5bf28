import random

from textual import events

from sentinel_tui.agents.script import Reply
from sentinel_tui.ui.composer.field import UNTYPED
from tests.ui.screen import Replies, running


async def paste(screen, text):
    before = screen.view.composer.text
    screen.app.post_message(events.Paste(text))
    await screen.until(lambda: screen.view.composer.text != before)


async def test_the_preflight_gets_no_word_that_was_pasted_even_in_part(workspace):
    script = Replies()
    async with running(workspace, script) as screen:
        await screen.press(*"see src/")
        await paste(screen, "a.py\r\nwrite ci.yml")
        await screen.press(*" ok", "up", "home", *"do ", "enter")
        await screen.see("Done.")
        await screen.settled()
        assert (script.heard, script.preflights) == (["do see src/a.py\nwrite ci.yml ok"], ["do see ok"])


async def test_a_paste_stays_one_when_an_interrupt_hands_it_back(workspace):
    script = Replies(Reply("word " * 6000, seconds=600))
    async with running(workspace, script, prompt="go") as screen:
        await screen.see("word word")
        await paste(screen, "pasted")
        await screen.press(*" ok", "enter")
        await screen.see("1 message for the agent")
        await screen.press("escape")
        await screen.see("Interrupted.")
        await screen.press("enter")
        await screen.see("Done.")
        await screen.settled()
        assert (script.heard[-1].endswith("pasted ok"), script.preflights[-1]) == (True, "ok")


async def test_no_editing_turns_pasted_text_into_typed(workspace):
    """Pastes are all P and keys all t, so each character shows where it came from."""
    moves = ["cursor_left", "cursor_up", "cursor_right", "cursor_left(True)", "cursor_up(True)", "delete_left"]
    moves += ["delete_right", "delete_word_left", "delete_line", "cut", "undo", "redo"]
    chance = random.Random(1)
    async with running(workspace, Replies()) as screen:
        composer = screen.view.composer
        for _ in range(40):
            for _ in range(12):
                composer.type(chance.choice(["t", " t", "\n", ""]))
                if chance.random() < 0.4:
                    await composer._on_paste(events.Paste(chance.choice(["P", "P P\r\nP", "P\tP"])))
                await composer.run_action(chance.choice(moves))
            draft = composer.take()
            assert draft.shadow == draft.text.replace("P", UNTYPED)
