import pytest
from textual import events

from sentinel_tui.errors import SessionError
from sentinel_tui.ui.composer import commands, suggestions
from sentinel_tui.ui.composer.editor import edited
from sentinel_tui.ui.composer.field import MessageDraft
from tests.support.repo import PNG
from tests.ui.composer.test_composer import paste
from tests.ui.screen import Replies, running

LOG = "\n".join(f"line {number}" for number in range(30))


async def test_a_folded_paste_is_sent_whole_and_is_still_pasted_in_the_next_session(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.press(*"fix ")
        await paste(screen, LOG)
        await screen.see("fix [paste 1: 30 lines]")
        await screen.press("enter")
        await screen.see("Done.")
    script = Replies()
    async with running(workspace, script) as screen:
        await screen.press("up", "backspace")
        assert screen.view.composer.text == "fix "
        await screen.press("ctrl+c", "up", "enter")
        await screen.until(lambda: script.heard and script.preflights)
        assert (script.heard[-1].endswith(f"fix {LOG}"), script.preflights) == (True, ["fix"])


async def test_completion_and_an_unknown_command(workspace):
    (workspace.root / "zebra.py").write_text("")
    (workspace.root / "yak and all.py").write_text("")
    script = Replies()
    async with running(workspace, script) as screen:
        for start in ("@zeb", "@yak"):
            await screen.press(*start)
            await screen.see(f"▸ {start}")
            await screen.see("Tab complete")
            await screen.press("tab")
        draft = screen.view.composer.take()
        assert (draft.text, draft.typed) == ("@zebra.py @yak and all.py ", "@zebra.py")
        await screen.press(*"/zz", "enter")
        await screen.see("no command /zz")
        assert not script.preflights
        await screen.press("enter")
        await screen.see("Done.")


async def test_a_command_answers_to_the_name_that_other_screens_give_it(workspace):
    assert all(commands.named(name) for name in commands.OTHER_NAMES.values())
    async with running(workspace, Replies()) as screen:
        await screen.send("/exit")
        await screen.until(lambda: screen.app.return_code == 0)


async def test_a_list_of_choices_opens_on_the_one_in_use(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.see("ready")
        await screen.send("/effort high")
        await screen.until(lambda: screen.view.session.options.effort == "high")
        await screen.send("/effort")
        await screen.see("high (in use)")
        assert "(in use)" in str(screen.app.screen.query_one("OptionList").highlighted_option.prompt)


async def test_the_footer_help_and_palette_show_a_rebound_key(workspace):
    async with running(workspace, Replies()) as screen:
        screen.app.set_keymap({"authority": "f9"})
        await screen.press("a", "backspace")
        await screen.see("F9 authority")
        await screen.press("ctrl+p")
        await screen.see("F9")
        await screen.press(*"help", "enter")
        await screen.see("Keys and commands")
        assert "F9" in screen.text
        await screen.press("escape", "?")
        await screen.see("Keys and commands")


def test_only_lines_that_the_editor_left_alone_stay_typed(tmp_path):
    draft = edited(MessageDraft("mine", "mine"), {"EDITOR": """/bin/sh -c 'printf "\\r\\nnew\\n" >> "$0"'"""}, tmp_path)
    assert (draft.text, draft.typed) == ("mine\nnew", "mine")
    with pytest.raises(SessionError, match="Cannot edit with /no/editor"):
        edited(draft, {"EDITOR": "/no/editor"}, tmp_path)


async def test_a_burst_of_keys_edits_in_the_order_typed(workspace):
    async with running(workspace, Replies()) as screen:
        for key in ("x", "backspace", "h", "i"):
            screen.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await screen.until(lambda: screen.view.composer.text == "hi")


def test_only_so_many_files_are_offered(workspace, monkeypatch):
    monkeypatch.setattr(suggestions, "MAX_FILES", 2)
    for name in "abc":
        (workspace.root / name).touch()
    assert len(suggestions.list_files(workspace)) == 2


async def test_only_a_typed_bang_runs_a_command_and_a_dropped_image_is_attached(workspace, repo):
    (repo / "my shot.png").write_bytes(PNG)
    (repo / "fake.png").write_text("text")
    script = Replies()
    async with running(workspace, script) as screen:
        screen.view.composer.add(MessageDraft.pasted("!touch pasted"))
        await screen.press("enter")
        await screen.see("Done.")
        await screen.settled()
        await screen.send("!echo $((6 * 7))-mine")
        await screen.see("42-mine")
        screen.view.composer.add(MessageDraft.pasted(f"'{repo}/my shot.png'"))
        await screen.press("enter")
        await screen.see("Attached: my shot.png")
        await screen.send("see @fake.png and")
        await screen.see("fake.png is not a PNG")
        assert screen.view.composer.text == "see @fake.png and"
    assert not (repo / "pasted").exists()
    assert script.heard[0] == "!touch pasted"
