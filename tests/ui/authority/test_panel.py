from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Reply
from tests.ui.screen import PRICED, Replies, bash, running, write


async def panel(screen):
    await screen.send("/authority")
    await screen.see("CEILING")
    text = " ".join(screen.text.split())
    await screen.press("escape")
    return text


async def test_the_panel_shows_the_same_after_a_resume(workspace):
    (workspace.root / "log.txt").write_text("[b]write lib/a.py[/] \x1b[2J\n")
    runner = Reply(calls=(Call("subagent", {"role": "runner", "task": "look", "grant": {}}),))
    script = Replies(runner, Reply(calls=(Call("read", {"path": "log.txt"}),)), write("lib/a.py", "x"), scope=["lib"])
    async with running(workspace, script, size=(120, 40), prompt="go") as screen:
        await screen.answer("n")
        await screen.see("Done.")
        await screen.settled()
        for words in ("+ may edit lib (from your request)", "agent: lib", "└ runner: nothing", "1 step refused"):
            assert words in screen.text
        live, session = await panel(screen), screen.view.session.id
    for words in (
        "from the preflight write lib",
        "may edit nothing · finished · 1 refused",
        "had last read: read log.txt",
    ):
        assert words in live
    assert "[b]write lib/a.py[/] \\x1b[2J" in live
    async with running(workspace, Replies(), size=(120, 40), resume=session) as screen:
        assert await panel(screen) == live
    async with running(workspace, Replies(), replace(PRICED, write=("docs",)), resume=session) as screen:
        await screen.see("(from the command line)")
        assert screen.view.lineage.ceiling == screen.view.session.monitor.authority.ceiling


async def test_a_new_task_keeps_the_options_and_starts_with_an_empty_ceiling(workspace):
    script = Replies(scope=["lib"])
    async with running(workspace, script, replace(PRICED, team=True), prompt="go") as screen:
        await screen.see("Done.")
        await screen.settled()
        assert "write lib" in await panel(screen)
        old = screen.view.session
        await screen.send("/new")
        await screen.until(lambda: screen.view.session is not old)
        await screen.settled()
        new = screen.view.session
        assert (new.id != old.id, new.options, script.heard) == (True, old.options, ["go"])
        assert not new.monitor.authority.ceiling.targets("write")
        assert "write lib" not in await panel(screen)


async def test_without_a_sandbox_the_screen_says_why_once(workspace):
    options = replace(PRICED, sandbox=False)
    async with running(workspace, Replies(bash("ls")), options, prompt="go") as screen:
        await screen.see("Done.")
        assert "no sandbox" in screen.text.splitlines()[0]
        assert "✓ bash ls\n" in screen.text
        session = screen.view.session.id
    async with running(workspace, Replies(), options, size=(100, 40), resume=session) as screen:
        await screen.settled()
        assert screen.text.count("--no-sandbox") == 1
