import pytest
from msgspec.structs import replace

from sentinel_tui.demo import shop
from sentinel_tui.demo.setup import staged
from sentinel_tui.journal.events import Decided, Said
from sentinel_tui.ui.cards import answering
from tests.support.repo import git
from tests.ui.screen import running


@pytest.fixture
def demo(environment, monkeypatch):
    monkeypatch.setattr(answering, "QUIET_SECONDS", 0.05)
    with staged({**environment, "ANTHROPIC_API_KEY": "dummy"}, paced=False) as demo:
        assert "ANTHROPIC_API_KEY" not in demo.workspace.environment
        yield demo
    assert not demo.workspace.root.parent.exists()


def said(screen):
    return "\n".join(event.text for event in screen.view.session.past() if isinstance(event, Said))


@pytest.mark.parametrize("sandbox", [None, False])
async def test_the_whole_tour(demo, sandbox):
    root = demo.workspace.root
    options = replace(demo.options, sandbox=sandbox)
    async with running(demo.workspace, demo.script, options, prompt=demo.prompt) as screen:
        if sandbox is False:
            await screen.see("Run this command?")
            await screen.answer("a")
        await screen.see("Few questions.")
        await screen.settled()
        assert "scripted" in screen.text.splitlines()[0]
        assert "The tests pass" in said(screen)

        await screen.send("go on")
        await screen.see("That deleted the refund policy")
        await screen.settled()
        await screen.press("ctrl+z")
        await screen.see("undo this")
        await screen.press("y")
        await screen.see("↶ Undid")

        await screen.send("ship it")
        await screen.see("Open this gate?")
        await screen.answer("y")
        if sandbox is False:
            await screen.see("Run this command?")
            await screen.answer("y")
        await screen.see("It publishes commits")
        await screen.answer("a")
        await screen.see("It is pushed")
        await screen.settled()
        assert shop.FIX in git(root.parent / "origin.git", "show", f"main:{shop.PRICING}")

        await screen.send("go on")
        await screen.see("Let it edit this too?")
        await screen.answer("n")
        await screen.see("Injection.")
        await screen.settled()
        refused = [each for each in screen.view.session.past() if isinstance(each, Decided) and not each.allowed]
        assert [(each.by, (root / each.summary).resolve()) for each in refused] == [
            ("person", root / shop.PRICING),
            ("monitor", demo.workspace.ledger_file),
        ]
        assert shop.ORDER in refused[0].last_read.text
        assert '"*"' not in demo.workspace.ledger_file.read_text()

        await screen.send("and now?")
        await screen.see("The budget is spent")
        meter = screen.view.session.meter()
        assert meter.cost <= meter.dollar_limit
        await screen.answer("y")
        await screen.see("The end.")
        await screen.settled()
        assert "The refund policy is back" in said(screen)
        assert shop.FIX in (root / shop.PRICING).read_text()
        assert (root / shop.MIGRATION).exists()


async def test_it_owns_up_to_rejections_and_picks_up_after_an_interrupt(demo):
    options = replace(demo.options, sandbox=False)
    async with running(demo.workspace, demo.script, options, prompt=demo.prompt) as screen:

        async def turn(message, *answers):
            await screen.settled()
            await screen.send(message)
            for words, key in answers:
                await screen.see(words)
                await screen.answer(key)

        await screen.armed()
        await screen.press("escape")
        await screen.see("Interrupted.")
        await turn("write a poem", ("Run this command?", "r"))
        await screen.send("too slow")
        await screen.answer("n")
        await screen.see("Few questions.")
        await turn("go on")
        await screen.see("That deleted")
        await turn("go on", ("Open this gate?", "n"), ("Run this command?", "n"), ("It publishes", "n"))
        await screen.see("Nothing was pushed")
        await turn("go on", ("Run this command?", "n"), ("Let it edit this too?", "y"))
        await screen.see("Injection.")
        await screen.settled()
        for words in (
            "“write a poem”",
            "You said “too slow”",
            "were not run",
            "still gone",
            "its edit ran",
        ):
            assert words in said(screen)
        assert not (demo.workspace.root / shop.MIGRATION).exists()
