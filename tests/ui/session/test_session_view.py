import re
from decimal import Decimal

from msgspec.structs import replace

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Became, Metered, Started
from sentinel_tui.journal.options import Options
from sentinel_tui.spend.usage import Usage
from tests.support.waiting import wait_until
from tests.ui.screen import PRICED, Replies, bash, running, write


async def test_a_message_of_two_lines_and_the_meter(workspace):
    script = Replies(Reply("Hello.", usage=Usage(12_000, 345)))
    stated = replace(PRICED, sandbox=False, write=())
    async with running(workspace, script, stated) as screen:
        await screen.press("a", "ctrl+j", "b", "enter")
        await screen.see("Hello.")
        await screen.settled()
        assert script.heard == ["a\nb"]
        status = " ".join(screen.text.splitlines()[0].split())
        assert status == "○ ready no sandbox · scripted model $0.0412 of $10.00 · 12,345 tokens"


async def test_an_unknown_price_is_never_shown_as_nothing(workspace):
    async with running(
        workspace, Replies(write("a", "")), Options(agent="builtin"), size=(120, 30), prompt="go"
    ) as screen:
        await screen.see("Done.")
        assert screen.text.count("cost unknown") == 2
        assert "$0" not in screen.text
        await screen.press("ctrl+z")
        await screen.see("no price")


async def test_escape_interrupts_and_gives_unsent_messages_back(workspace):
    script = Replies(Reply("word " * 6000, seconds=600))
    async with running(workspace, script, prompt="go") as screen:
        await screen.see("word word")
        await screen.press(*"later", "ctrl+q")
        await screen.see("1 message queued")
        await screen.send("now")
        await screen.see("1 message for the agent's next step · 1 message queued")
        assert re.search(r"▌ now *\n *▌ later *\n╭─ Working \d+s · ", screen.text)
        await screen.press("escape")
        await screen.see("Interrupted.")
        await screen.until(lambda: "▌ later" not in screen.text and "╭─ Working" not in screen.text)
        assert (screen.view.composer.text, script.heard) == ("now\nlater", ["go"])


async def test_ctrl_c_clears_the_message_and_then_quits(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.press("x", "ctrl+c")
        assert (screen.view.composer.text, screen.app.return_code) == ("", None)
        await screen.press("ctrl+c")
        await screen.until(lambda: screen.app.return_code == 0)


async def test_the_side_bar_folds_away_and_the_theme_switches(workspace):
    async with running(workspace, Replies(write("new.txt", "one\n")), size=(120, 30), prompt="go") as screen:
        await screen.see("Turn 1 go")
        await screen.pilot.resize_terminal(80, 24)
        await screen.until(lambda: "CHECKPOINTS" not in screen.text)
        await screen.press("ctrl+b")
        await screen.see("CHECKPOINTS")
        await screen.send("/theme")
        await screen.until(lambda: screen.app.theme == "light")
        await screen.send("/help")
        await screen.see("Keys and commands")


async def test_an_agent_that_cannot_start_says_why(workspace):
    async with running(workspace, None, Options(agent="builtin")) as screen:
        await screen.see("■ stopped")
        await screen.see("ANTHROPIC_API_KEY")


async def test_the_launcher_names_what_is_missing_and_checks_the_budget(workspace):
    async with running(workspace, Replies(), Options()) as screen:
        await screen.see("Claude Code     no login seen")
        await screen.press("enter")
        await screen.see("No agent is ready")
        await screen.press("down")
        await screen.see("Set ANTHROPIC_API_KEY")
        await screen.press("down", "enter")
        await screen.see("Built-in agent is not ready")
        await screen.press("tab", "m", "tab", *"http://127.0.0.1:9", "tab", *"[b]", "enter")
        await screen.see("'[b]'")
        await screen.press("ctrl+u", *"$2.5", "enter")
        await screen.see("price is unknown")
        await screen.press("tab", *"3,15", "tab", "space")
        await screen.see("● on")
        await screen.press("tab", "space")
        await screen.see("irreversible  Space")
        await screen.press("enter")
        await screen.until(lambda: screen.view)
        assert replace(screen.view.session.options, first_commit=None) == Options(
            "builtin", "m", "http://127.0.0.1:9", Decimal("2.5"), price=(3, 15), team=True, ask="irreversible"
        )


async def test_the_launcher_resumes_a_session_with_its_transcript(workspace):
    async with running(workspace, Replies(Reply("Remember me.")), prompt="[b]first task") as screen:
        await screen.see("Remember me.")
        await screen.settled()
    async with running(workspace, Replies(), Options()) as screen:
        await screen.see("[b]first task")
        await screen.press("shift+tab", "enter")
        await screen.see("Remember me.")


async def test_a_narrow_status_line_drops_whole_parts_and_never_the_warning(workspace):
    async with running(workspace, Replies()) as screen:
        await screen.see("○ ready")
        status = screen.view.status
        status.hear(Started("claude", "claude-sonnet-4-6-20260217", no_sandbox="none here"))
        status.hear(Became("waiting"))
        status.hear(Metered(Usage(1_234_567), Decimal("1.25"), Decimal(10), None, 3, 40, is_equivalent=True))
        await screen.see("3 of 40 turns")
        words = " ".join(screen.text.splitlines()[0].split())
        assert words == "◆ waiting for you no sandbox $1.25 of $10.00 API equivalent · 3 of 40 turns"


async def test_the_preflights_grants_stand_under_their_prompt_however_late_they_come(workspace):
    async with running(workspace, Replies(bash("ls"), write("lib/a", ""), scope=["lib"]), prompt="go") as screen:
        await screen.see("Done.")
        assert "▌ go\n + may edit lib (from your request)" in screen.text


async def test_a_draft_that_a_cards_text_set_aside_is_kept_at_the_end(workspace):
    async with running(workspace, Replies(bash("make")), prompt="go") as screen:
        await screen.see("Run this command?")
        await screen.press(*"hello", "tab")
        await screen.answer("r")
        await screen.see("Esc goes back")
    wait_until(lambda: any("hello" in file.read_text() for file in workspace.state.glob("prompts/*")))


async def test_only_the_rows_that_changed_are_painted_again(workspace, monkeypatch):
    async with running(workspace, Replies()) as screen:
        await screen.see("○ ready")
        await screen.still()
        transcript, painted = screen.view.transcript, set()
        render_line = transcript.render_line
        monkeypatch.setattr(transcript, "render_line", lambda y: painted.add(y) or render_line(y))
        screen.view.tell("info", "One more line")
        await screen.see("One more line")
        assert len(painted) == 2
