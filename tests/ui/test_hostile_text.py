"""Escapes, markup and marks that reorder text stay plain text on every screen, wherever they come from."""

import json
import shlex
import subprocess
from decimal import Decimal

import pytest
from msgspec.structs import replace
from textual.events import Paste

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal import events
from sentinel_tui.journal.cards import Card, Choice, Detail
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from sentinel_tui.printable import printable
from sentinel_tui.ui.text import MAX_LINE
from sentinel_tui.ui.widgets.field import MAX
from sentinel_tui.workspace.workspace import Workspace
from tests.support.command import run_sentinel
from tests.ui.screen import PRICED, Replies, bash, running, write
from tests.ui.settings.test_settings import THEME

BAD = "[b]x\x1b[2J\u202e\x9b\x07\r[@click=app.quit]y[link='z']"
"""Fit for a file's name."""
WORSE = BAD + "[/nope]\x1b]2;title\x1b\\"
SHOWN = r"[b]x\x1b[2J\u202e"
SIZE = (160, 50)


async def check(screen, words=SHOWN):
    await screen.see(words)
    for strip in screen.app.screen._compositor.render_strips():
        assert printable(strip.text, lines=False) == strip.text
        assert strip.cell_length == screen.app.size.width
        for style in filter(None, (segment.style for segment in strip)):
            assert not style.link and "quit" not in str(style.meta)


async def paste(screen, text):
    screen.app.post_message(Paste(text))
    await screen.handled()


@pytest.fixture
def workspace(tmp_path, environment):
    root = tmp_path / BAD
    subprocess.run(["git", "init", "-q", root], check=True)
    workspace = Workspace.find(root, environment)
    (workspace.config / "config.toml").write_text(
        f"[agents.{json.dumps(WORSE)}]\ncommand = [{json.dumps(WORSE)}]\n[gates]\n{json.dumps(WORSE)} = ['*.gated']\n"
    )
    return workspace


async def test_cards(workspace):
    script = Replies(
        bash(f"make {shlex.quote(WORSE)}"),
        write(f"{BAD}/{BAD}.gated", WORSE),
        Reply(calls=(Call("subagent", {"role": WORSE, "task": WORSE, "grant": {}}),)),
        bash("make other"),
        scope=(),
    )
    async with running(workspace, script, size=SIZE, prompt="go") as screen:
        for title, key in (("Run this command?", "a"), ("Open this gate?", "a"), ("make other", "n")):
            await screen.until(lambda title=title: title in screen.text and screen.view.answering.stance == "armed")
            assert SHOWN in screen.view.card.body.visible_text()
            await check(screen)
            await screen.answer(key)
        await screen.see("Done.")
        await screen.press("ctrl+t")
        await screen.see("REFUSALS")
        await check(screen)


async def test_a_card_that_an_agent_wrote_all_of(workspace):
    choices = (Choice("1", "one", WORSE), Choice("\x1b", "two", WORSE * 9), Choice("3", "own", WORSE, takes_text=True))
    card = Card("a", "question", WORSE, WORSE, WORSE, choices, "bash", ((3, 9),), WORSE, (WORSE,), (WORSE,))
    async with running(workspace, Replies(), size=SIZE) as screen:
        for name in "ab":
            screen.view.answering.add(replace(card, id=name, details=(Detail(WORSE, WORSE, "diff"),)))
        await check(screen, f"waiting 2: question · {SHOWN}")
        await screen.answer("3")
        await check(screen, f"╭─ {SHOWN}")


async def test_a_sessions_other_screens(workspace, monkeypatch):
    Ledger(workspace.ledger_file).add([Rule("exact", WORSE, source=WORSE)])
    (workspace.config / "themes").mkdir()
    (workspace.config / f"themes/{BAD}.toml").write_text(THEME)
    script = Replies(write(f'{BAD}\n"\\.py', WORSE), Reply(WORSE))
    async with running(workspace, script, replace(PRICED, model=WORSE), SIZE, prompt=WORSE, notify=True) as screen:
        await screen.until(lambda: screen.view.side_bar.checkpoints and not screen.view.is_busy)
        await check(screen)
        assert printable(screen.app.tabs.window_title, lines=False) == screen.app.tabs.window_title
        await screen.press("ctrl+z", "right")
        await check(screen, "undo this")
        await screen.press("d", "down")
        await check(screen, f"1 +{SHOWN}")
        await screen.press("escape", "ctrl+l")
        await check(screen, f"from    {SHOWN}")
        await screen.press("escape")
        await screen.send("/spend")
        await screen.see("requests")
        for group in ("repository", "session"):
            await screen.press("right")
            await screen.until(lambda group=group: screen.app.screen.report.by == group)
            await check(screen, "[link='z']" if group == "repository" else "[b]x")
        for key in ("ctrl+f", "ctrl+p", "ctrl+r", "ctrl+l"):
            await screen.press("escape", key)
            await paste(screen, WORSE)
            assert screen.app.focused.value.startswith(SHOWN)
            await check(screen)
        await screen.press("escape", "@")
        await check(screen, f"▸ @{SHOWN}")
        screen.view.composer.clear()
        monkeypatch.setattr("sentinel_tui.ui.session.screen.THEME_NOTE_SECONDS", 600)
        screen.app.screen.action_theme(BAD)
        await check(screen, "Theme:")
        assert "app.quit]y" in screen.text.partition("Theme:")[2]
        screen.view.screen.bar.display = True
        await check(screen, "1 ○ [b]x")


async def test_a_first_prompt_that_comes_back_unsent(workspace):
    async with running(workspace, Replies(), size=SIZE) as screen:
        screen.view._first_prompt = WORSE
        screen.view._send_first_prompt()
        screen.view.interrupt()
        await check(screen, f"│ {SHOWN}")


def stored_loop(workspace):
    workspace.prepare()
    journal = Journal(workspace.journal_file)
    journal.begin("loop", workspace.root, Options(WORSE, WORSE, loop=True))
    journal.touch("loop", WORSE)
    card = Card("a", "question", WORSE, WORSE, WORSE, (Choice("y", "yes", WORSE),))
    for event in (
        events.LoopStarted(WORSE, WORSE, WORSE, 1),
        events.Started(WORSE, WORSE),
        events.RoundEnded(1, Decimal(1), 1, WORSE, 1, False, WORSE, 0),
        events.Parked("a", card),
        events.LoopPaused(WORSE),
        events.LoopEnded("stuck", WORSE),
    ):
        journal.append("loop", event)
    journal.close()


async def test_the_launcher(workspace):
    stored_loop(workspace)
    async with running(workspace, None, Options(model=WORSE), SIZE) as screen:
        await check(screen, f"○ {SHOWN}")
        await screen.press("up", "enter")
        await check(screen, "is not ready")
        await screen.press("tab", "tab")
        await paste(screen, f"{WORSE}\nsecond line")
        assert screen.app.focused.value.endswith(" second line")
        await check(screen, f"Server URL  {SHOWN}")


async def test_the_loop_screen_and_its_inbox(workspace, environment):
    stored_loop(workspace)
    printed = run_sentinel(workspace.root, environment, "inbox").stdout
    assert f"a  {SHOWN}" in printed and printable(printed) == printed
    async with running(workspace, None, Options(), SIZE, watch="") as screen:
        await check(screen, f"task    {SHOWN}")
        await screen.press("down")
        await check(screen, "Round 1:")
        await screen.press("i")
        await check(screen, f"╭─ {SHOWN}")


async def test_a_very_long_line_is_laid_out_only_as_far_as_it_is_seen(workspace):
    long = "x" * 1_000_000
    card = Card("a", "approval", "main", long, f"{long} end", (Choice("y", "once", long),), why=(long,))
    async with running(workspace, Replies(), size=SIZE) as screen:
        screen.view.answering.add(card)
        await check(screen, "more below")
        body = screen.view.card.body
        assert sum(map(len, body._drawn.values())) < 200
        body.top = body._last_top()
        body.redraw()
        await screen.see(f"{len(long) - MAX_LINE:,}")
        body.move(-20)
        assert "end" in body.visible_text()
        screen.view.answering.remove("a")
        screen.view._on_session_event(events.Prompted(1, long[:50_000]))
        await screen.see("… 46,000 more characters")
        await screen.press("ctrl+f", "x")
        await screen.see("50,0")
        await paste(screen, long[:MAX])
        assert screen.app.focused.value == "x"
