from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Called, Finished, Said
from sentinel_tui.ui.transcript.draw import Renderer
from tests.ui.screen import Replies, bash, running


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
        await screen.handled()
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
        assert "▌ [i]look[/i]" in screen.text
        assert "✓ read [b]notes\n\n" in screen.text
        await screen.press("ctrl+o")
        for shown in ("first", "allowed", "[red]x[/] \\x1b]0;title\\x07\\u202e"):
            await screen.see(shown)


async def test_a_run_of_reads_is_one_line_that_a_failure_ends_and_a_search_opens(workspace):
    for name in "abcd":
        (workspace.root / name).write_bytes(f"text of {name}\r\n".encode())
    reads = [Reply(calls=(Call("read", {"path": name}),)) for name in ("a", "b", "missing", "c", "d")]
    edit = Reply(calls=(Call("edit", {"path": "a", "old": "text", "new": "words"}),))
    async with running(workspace, Replies(bash("ls"), *reads, edit), prompt="go", size=(80, 40)) as screen:
        await screen.see("+words of a\n")
        await screen.see("Done.")
        assert "✓ 1 read-only command, 2 reads  ls, a, b\n\n ! read missing  failed\n   │ " in screen.text
        assert "✓ 2 reads  c, d\n\n ✓ edit a\n   ◇ a +1 -1\n" in screen.text
        assert "allowed" not in screen.text
        await screen.press("ctrl+f", *"of b")
        await screen.see("│ text of b")
        assert "✓ 1 read-only command, 1 read  ls, a\n" in screen.text


async def test_a_call_that_failed_before_any_decision_has_a_row(workspace):
    async with running(workspace, Replies()) as screen:
        screen.view.transcript.add(Called("c", "main", "Edit", "a.py"))
        screen.view.transcript.add(Finished("c", False, "Found 2 matches. " + "x " * 50 + "Give more context."))
        await screen.see("! Edit a.py  failed\n   │ Found 2 matches.")
        assert "Give more context." in screen.text


async def test_a_sub_agent_is_indented(workspace):
    helper = Reply(calls=(Call("subagent", {"role": "scout", "task": "look", "grant": {}}),))
    async with running(workspace, Replies(helper, Reply("Seen it.")), prompt="go") as screen:
        await screen.see("Done.")
        assert "sub-agent scout" in screen.text
        assert "┆   Seen it." in screen.text
