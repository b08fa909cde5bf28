from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Said
from sentinel_tui.ui.transcript.draw import Renderer
from tests.ui.screen import Replies, running


async def test_only_entries_in_sight_are_drawn_and_scrolling_back_holds(workspace, monkeypatch):
    drawn, draw = set(), Renderer.entry
    monkeypatch.setattr(Renderer, "entry", lambda self, entry, run: drawn.add(entry) or draw(self, entry, run))
    async with running(workspace, Replies()) as screen:
        transcript = screen.view.transcript
        for number in range(10_000):
            transcript.add(Said("main", f"entry {number}"))
        await screen.see("entry 9999")
        await screen.press("pageup")
        await screen.see("newer below")
        before = transcript.visible_text()
        transcript.add(Said("main", "the newest"))
        await screen.pilot.pause()
        assert transcript.visible_text() == before
        await screen.press("pagedown", "pagedown")
        transcript.add(Said("main", "followed again"))
        await screen.see("followed again")
        assert len(drawn) < 40


async def test_output_is_folded_until_expanded_and_stays_text(workspace):
    (workspace.root / "[b]notes").write_text("first\nsecond\nthird\nfourth\n[red]x[/] \x1b]0;title\x07\u202e\n")
    script = Replies(Reply(calls=(Call("read", {"path": "[b]notes"}),)))
    async with running(workspace, script, prompt="[i]look[/i]") as screen:
        await screen.see("Done.")
        for shown in ("▌ [i]look[/i]", "✓ read [b]notes", "allowed", "[red]x[/] \\x1b]0;title\\x07\\u202e"):
            assert shown in screen.text
        assert "first" not in screen.text
        await screen.press("ctrl+o")
        await screen.see("first")


async def test_a_sub_agent_is_indented(workspace):
    helper = Reply(calls=(Call("subagent", {"role": "scout", "task": "look", "grant": {}}),))
    async with running(workspace, Replies(helper, Reply("Seen it.")), prompt="go") as screen:
        await screen.see("Done.")
        assert "sub-agent scout" in screen.text
        assert "┆   Seen it." in screen.text
