from sentinel_tui.journal.events import Called, Finished, Noticed, Printed, Said, Spawned, Streamed
from tests.ui.screen import Replies, running


async def test_search_opens_folded_output_and_steps_both_ways(workspace):
    async with running(workspace, Replies()) as screen:
        add = screen.view.transcript.add
        add(Called("c", "main", "bash", "make"))
        add(Finished("c", True, "漢字 [b]Needle folded\n" + "hay\n" * 60))
        for text in ["filler"] * 30 + ["a [b]needle said"] + ["filler"] * 30:
            add(Said("main", text))
        await screen.press("ctrl+f", *"[b]needle")
        await screen.see("2 of 2")
        await screen.see("needle said")
        await screen.press("up")
        rows = screen.view.transcript._visible()
        assert [each.text for row in rows for each in row if each.style and each.style.reverse] == ["[b]Needle"]
        await screen.press("down")
        await screen.see("needle said")
        await screen.press("x")
        await screen.see("no match")
        await screen.press("escape")
        assert not screen.view.composer.text


async def test_a_drag_and_a_key_copy(workspace):
    async with running(workspace, Replies()) as screen:
        transcript = screen.view.transcript
        transcript.add(Said("main", "漢字 one\n\n**two** \x1b[201~"))
        await screen.see("two")
        y = transcript.visible_text().split("\n").index("  漢字 one")
        await screen.pilot.mouse_down(transcript, (8, y))
        await screen.pilot.hover(transcript, (5, y + 2))
        await screen.pilot.mouse_up(transcript, (5, y + 2))
        assert screen.app.clipboard == "one\n\ntwo"
        assert transcript.top is None
        await screen.press("ctrl+y")
        assert screen.app.clipboard == "漢字 one\n\n**two** \\x1b[201~"


async def test_live_output_of_a_nested_agent_stays_text(workspace):
    nasty = "[/x]\x1b[2J\u202e漢"
    async with running(workspace, Replies(), size=(120, 40)) as screen:
        for event in (
            Spawned("a", "main", nasty, nasty, ""),
            Spawned("b", "a", nasty, nasty, ""),
            Noticed("error", nasty),
            Streamed("b", nasty),
            Called("c", "b", nasty, nasty),
            Printed("c", f"live {nasty}"),
        ):
            screen.view._on_session_event(event)
        await screen.see("┆   ┆   │ live [/x]\\x1b[2J\\u202e漢")
        assert not {"\x1b", "\u202e"} & set(screen.text)
