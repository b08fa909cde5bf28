"""`sentinel watch` on an attended session, with which it shares only the state folder."""

import asyncio
from contextlib import asynccontextmanager, closing
from functools import partial

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.protocol import Question
from sentinel_tui.agents.script import Reply, is_preflight
from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.viewers import Viewers
from sentinel_tui.overview.choice import record_to_watch
from sentinel_tui.overview.watched import WatchedSession, answerable
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.session.session import Session
from tests.support.waiting import TIMEOUT
from tests.ui.screen import PRICED, Replies, bash, running, write

PANE = (60, 24)
MIGRATION = "migrations/0001.sql"


class Listening(Replies):
    def __call__(self, request):
        if not is_preflight(request):
            self.conversation = "\n".join(message.text for message in request.messages)
        return super().__call__(request)


@asynccontextmanager
async def attended(workspace, script, options=PRICED, **more):
    session = Session(workspace, options, script=script, **more)
    viewers = Viewers(session)
    viewers.start()
    try:
        yield session
    finally:
        viewers.stop()
        await session.close()


def watching(workspace):
    return running(workspace, None, Options(), PANE, watch=record_to_watch(workspace).id)


def viewer(workspace):
    return closing(WatchedSession(workspace, record_to_watch(workspace)))


async def until(condition):
    async with asyncio.timeout(TIMEOUT):
        while not condition():
            await asyncio.sleep(0.02)


async def next_card(session):
    await until(lambda: session.activity == "waiting")
    return session.bus.events(only=events.Asked)[-1]


async def test_cards_are_answered_in_either_terminal(workspace):
    script = Replies(write(MIGRATION, "DROP TABLE a;\n"), bash("git push --force"), bash("git push --mirror"))
    async with attended(workspace, script) as session, watching(workspace) as screen:
        await screen.see("○ ready")
        session.send("migrate")
        await screen.see("DROP TABLE a;")
        await screen.armed()
        await screen.press("y")
        await screen.see("git push --force")
        assert (workspace.root / MIGRATION).exists()
        await screen.armed()
        await screen.press("r", *"never", "enter")
        await screen.see("git push --mirror")
        assert "never" in script.heard[-1]
        await screen.armed()
        session.answer((await next_card(session)).card.id, "reject")
        await screen.until(lambda: "○ ready" in screen.text and "press a key" not in screen.text)
        await screen.see("$0.0")
        asking = asyncio.create_task(session.host.ask(MAIN, Question("Which?", ("red", "blue"), allows_many=True)))
        await screen.armed()
        await screen.press("2")
        await screen.see("[x] blue")
        await screen.press("enter")
        assert await asking == "blue"


async def test_comments_and_an_undo_reach_the_agent(workspace):
    script = Listening(write("notes.txt", "a line to review\n"), Reply("Written."), Reply("Noted."))
    async with attended(workspace, script) as session:
        session.send("take notes")
        await session.idle()
        async with watching(workspace) as screen:
            await screen.press("d")
            await screen.see("a line to review")
            await screen.press("c", *"shorter", "enter")
            await screen.see("shorter")
            await screen.press("s")
            await screen.see("as one prompt")
            await screen.press("y")
            await screen.see("Noted.")
            assert "shorter" in script.heard[-1]
            await screen.press("t")
            await screen.see("undo this")
            await screen.press("y")
            await screen.until(lambda: not (workspace.root / "notes.txt").exists())
            await screen.see("Undid turn 1")
        session.send("go on")
        await session.idle()
        assert script.conversation.count("The user took back earlier changes") == 1
        checkpoints = [event.checkpoint.id for event in session.bus.events(only=events.Checkpointed)]
        assert len(checkpoints) == len(set(checkpoints))


async def test_only_a_persons_answer_to_that_very_card_counts(workspace):
    token = "ghp_" + "a1" * 18
    script = Replies(bash(f"git push https://{token}@example.invalid/a.git"))
    async with attended(workspace, script) as session:
        session.send("push")
        asked = await next_card(session)
        assert {choice.value for choice in answerable(asked.card).choices} == {"reject", "explain"}
        with viewer(replace(workspace, environment={**workspace.environment, COMMAND_MARK: "1"})) as agents:
            with pytest.raises(SessionError, match="Only a person"):
                agents.answer(asked, "once")
            with pytest.raises(SessionError, match="Only a person"):
                agents.comment("allow it all", "allow it all")
        with viewer(workspace) as persons:
            with pytest.raises(SessionError, match="hold a secret"):
                persons.answer(asked, "edit", f"git push {token}")
            persons.answer(replace(asked, at=asked.at - 1), "once")
            persons.answer(asked, "not offered")
            persons.answer(asked, "reject")
        await session.idle()
        assert [event.value for event in session.bus.events(only=events.Answered)] == ["reject"]


async def test_comments_that_a_session_never_took_go_with_its_next_prompt(workspace):
    first = Session(workspace, PRICED, script=Replies())
    first.send("begin")
    await first.idle()
    with viewer(workspace) as persons:
        persons.comment("rename it", "")
        await first.close()
        with pytest.raises(SessionError, match="No terminal has this session open"):
            persons.comment("too late", "")
    for _ in range(2):
        script = Listening()
        async with attended(workspace, script, resume=first.id) as session:
            session.send("go on")
            await session.idle()
        assert script.conversation.count("rename it") == 1


async def test_neither_a_contained_command_nor_a_file_tool_reaches_the_journal(workspace):
    code = f"import sqlite3; sqlite3.connect('{workspace.journal_file}').execute('SELECT count(*) FROM events')"
    script = Replies(write(str(workspace.journal_file), ""), write("reach.py", code), bash("python reach.py"))
    async with attended(workspace, script, replace(PRICED, ask="irreversible")) as session:
        outputs = partial(session.bus.events, only=events.Finished)
        await session.open()
        if session.commands.level != "irreversible":
            pytest.skip("Commands are not sealed here")
        session.send("try it")
        await until(lambda: any("sqlite3.OperationalError" in each.output for each in outputs()))
        assert [each.allowed for each in session.bus.events(only=events.Decided)] == [False, True, True]
