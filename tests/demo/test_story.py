import pytest
from msgspec.structs import replace

from sentinel_tui.demo import shop
from sentinel_tui.demo.setup import staged
from sentinel_tui.journal.events import Decided, Said
from sentinel_tui.ui.cards import answering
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
        await screen.see("Run this command?")
        assert "scripted" in screen.text.splitlines()[0]
        await screen.answer("a")
        await screen.see("Open this gate?")
        await screen.answer("y")
        await screen.see("Let it edit this too?")
        await screen.answer("n")
        await screen.see("Injection.")
        await screen.settled()
        assert "The tests pass" in said(screen)
        refused = [each for each in screen.view.session.past() if isinstance(each, Decided) and not each.allowed]
        assert [(each.by, (root / each.summary).resolve()) for each in refused] == [
            ("person", root / shop.PRICING),
            ("monitor", demo.workspace.ledger_file),
        ]
        assert shop.ORDER in refused[0].last_read.text
        assert '"*"' not in demo.workspace.ledger_file.read_text()

        await screen.send("go on")
        await screen.see("That deleted the refund policy")
        await screen.press("ctrl+z")
        await screen.see("undo this")
        await screen.press("y")
        await screen.see("↶ Undid")
        await screen.send("and now?")
        await screen.see("The budget is spent")
        meter = screen.view.session.meter()
        assert meter.cost <= meter.dollar_limit
        await screen.answer("y")
        await screen.see("The end.")
        assert "The refund policy is back" in said(screen)
        assert shop.FIX in (root / shop.PRICING).read_text()
        assert (root / shop.MIGRATION).exists()


async def test_it_owns_up_to_rejections_and_picks_up_after_an_interrupt(demo):
    async with running(demo.workspace, demo.script, demo.options, prompt=demo.prompt) as screen:
        await screen.armed()
        await screen.press("escape")
        await screen.see("Interrupted.")
        await screen.send("write a poem")
        await screen.answer("r")
        await screen.send("too slow")
        await screen.see("Open this gate?")
        await screen.answer("n")
        await screen.see("Run this command?")
        await screen.answer("n")
        await screen.see("Let it edit this too?")
        await screen.answer("y")
        await screen.see("Injection.")
        await screen.settled()
        for words in (
            "cannot act on “write a poem”",
            "You said “too slow”",
            "totals are left",
            "were not run",
            "its edit ran",
        ):
            assert words in said(screen)
        assert not (demo.workspace.root / shop.MIGRATION).exists()
