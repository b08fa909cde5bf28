"""Tool calls of the real binary, through a real session."""

import asyncio
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.claude import metering
from sentinel_tui.agents.claude.tools import Translator
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import (
    Asked,
    Backgrounded,
    Became,
    Called,
    Checkpointed,
    Decided,
    Finished,
    Retired,
    Said,
    Spawned,
    Streamed,
)
from tests.agents.claude.scripting import bash, delegate, endings, gone, pid_in, sent, team, use
from tests.support.model_server import Hang, replies
from tests.support.waiting import alive
from tests.support.wire import anthropic

pytestmark = pytest.mark.third_party


async def test_approved_calls_run_and_a_rejected_one_does_not(claude, server, repo, capfd):
    app = str(repo / "src/app.py")
    server.script = replies(
        bash("cd src && python -c \"open('yes', 'w')\""),
        bash("python -c \"open('no', 'w')\""),
        use("Read", file_path=app),
        use("Edit", file_path=app, old_string="return 1", new_string="return 2"),
        use("Edit", file_path=app, old_string="n", new_string="m"),
        bash("cat missing"),
        "All finished.",
    )
    async with claude("once", ("explain", "use the other file"), "once") as driver:
        await driver.turn("Edit src/app.py")
        assert (repo / "src/yes").exists()
        assert not (repo / "src/no").exists()
        assert "return 2" in (repo / "src/app.py").read_text()
        assert "use the other file" in sent(server, 2)
        assert [event.allowed for event in driver.of(Decided)] == [True, False, True, True, True]
        assert [event.ok for event in driver.of(Finished)] == [True, True, True, False, False]
        assert (driver.of(Called)[-2].tool, driver.of(Called)[-2].summary) == ("Edit", "src/app.py")
        assert driver.of(Finished)[-2].output.startswith("Found 2 matches")
        steps = [event.checkpoint for event in driver.of(Checkpointed) if event.checkpoint.note.kind == "step"]
        assert [[change.path for change in step.changes] for step in steps] == [["src/yes"], ["src/app.py"]]
        assert "".join(event.text for event in driver.of(Streamed)) == "All finished."
        assert [event.text for event in driver.of(Said)] == ["All finished."]

        await driver.session.timeline.apply(await driver.session.timeline.plan_undo([steps[1].id]))
        await driver.turn("And now?")
        assert "took back earlier changes" in sent(server)
    assert endings(driver) == ["done", "done"]
    assert capfd.readouterr() == ("", "")


async def test_a_call_that_claude_code_would_also_ask_about_is_judged_once(claude, server, repo):
    server.script = replies(use("Write", file_path=str(repo / ".claude/settings.json"), content="{}"))
    async with claude("once", "once") as driver:
        await driver.turn("Go")
    assert (repo / ".claude/settings.json").read_text() == "{}"
    assert len(driver.of(Decided)) == 1


async def test_thinking_is_shown_as_thinking(claude, server, monkeypatch):
    stream = anthropic.stream

    def thinking(answer):
        for event in stream(answer):
            thought = isinstance(event, str) and answer.text == "Let me look."
            yield event.replace('"text', '"thinking') if thought else event

    monkeypatch.setattr(anthropic, "stream", thinking)
    server.script = replies(Reply("Let me look.", bash("ls").calls))
    async with claude() as driver:
        await driver.turn("Go")
    assert "".join(event.text for event in driver.of(Streamed) if event.thinking) == "Let me look."
    assert [(event.text, event.thinking) for event in driver.of(Said)] == [("Let me look.", True), ("Done.", False)]


async def test_an_error_in_translation_is_a_refusal(claude, server, repo, monkeypatch):
    monkeypatch.setattr(Translator, "call", lambda *_: 1 / 0)
    server.script = replies(bash("touch ran"))
    async with claude() as driver:
        await driver.turn("Go")
    assert not (repo / "ran").exists()
    assert "could not judge" in sent(server)


async def test_a_background_subagent_is_supervised_after_the_turn_has_ended(claude, server, repo, monkeypatch):
    take_record = metering.Meter._used

    async def take_last_record_late(meter, record):
        if driver.of(Retired):
            await asyncio.sleep(0.5)
        await take_record(meter, record)

    monkeypatch.setattr(metering.Meter, "_used", take_last_record_late)
    server.script = team([delegate(), "Waiting.", "It reported."], [bash("python -c \"open('no', 'w')\""), "Refused."])
    async with claude() as driver:
        await driver.turn("Go")
        card = (await driver.until(Asked)).card
        (spawned,) = driver.of(Spawned)
        assert (spawned.principal, spawned.parent, spawned.role) == (card.principal, "main", "general-purpose")
        monkeypatch.setattr(metering, "RECORD_SECONDS", 0)
        driver.session.answer(card.id, "reject")
        await driver.until(Said, lambda said: said.text == "It reported.")
        await driver.until(Became, lambda _: driver.session.activity == "idle")
        await driver.session.idle()
        assert driver.session.meter().usage == server.usage
        assert [event.principal for event in driver.of(Retired)] == [spawned.principal]
        assert [said.principal for said in driver.of(Said) if said.text == "Refused."] == [spawned.principal]
    assert not (repo / "no").exists()


async def test_an_interrupt_reaches_a_subagent_that_outlived_its_turn(claude, server, repo):
    dev_server = bash("sh -c 'echo $$ > behind; exec sleep 300'", run_in_background=True)
    server.script = team([dev_server, delegate()], [bash("sh -c 'echo $$ > pid; exec sleep 300'")])
    async with claude("once", "once", write=(".",)) as driver:
        await driver.turn("Go")
        pid = await pid_in(repo / "pid")
        assert driver.session.activity == "working"
        driver.session.interrupt()
        await gone(pid)
        await driver.session.idle()
        await driver.turn("Go on")
        assert alive(await pid_in(repo / "behind"))
        # Claude Code does not say which part of an interrupted sub-agent's output was thinking.
        assert replace(driver.session.meter().usage, reasoning=0) == replace(server.usage, reasoning=0)
        assert driver.session.activity == "idle"
    assert endings(driver) == ["done", "done"]


async def test_a_subagents_own_subagent_derives_from_it(claude, server):
    inner = replies(bash("ls"))
    outer = team([delegate(run_in_background=False)], [delegate("the inner job", run_in_background=False)])
    server.script = lambda request: (inner if "the inner job" in request.messages[0].text else outer)(request)
    async with claude() as driver:
        await driver.turn("Go")
        first, second = driver.of(Spawned)
        assert (first.parent, second.parent, second.task) == ("main", first.principal, "the inner job")
        assert driver.of(Decided)[-1].principal == second.principal
        assert [event.principal for event in driver.of(Retired)] == [second.principal, first.principal]
        assert driver.session.meter().usage == server.usage


async def test_a_monitor_is_a_command_and_a_worktree_is_refused(claude, server, repo):
    command = "python -c \"open('no', 'w')\""
    server.script = replies(
        use("Monitor", command=command, description="Watch", timeout_ms=5000),
        delegate(isolation="worktree"),
        use("EnterWorktree"),
    )
    async with claude("reject") as driver:
        await driver.turn("Go")
    assert [card.subject for card in driver.cards] == [command]
    assert "without `isolation`" in sent(server)
    assert any("without `isolation`" in each.reason for each in driver.of(Decided) if not each.allowed)
    assert not (repo / "no").exists()
    assert not (repo / ".git/worktrees").exists()


async def test_an_interrupt_ends_a_card_a_command_and_a_stream_but_not_the_background(claude, server, repo):
    server.script = replies(
        bash("python -c \"open('no', 'w')\""),
        bash("sh -c 'echo up; echo $$ > behind; exec sleep 300'", run_in_background=True),
        bash("sh -c 'echo $$ > ahead; exec sleep 300'"),
        Hang(Reply("A long thought that never ends")),
        "Still here.",
    )
    async with claude(write=(".",)) as driver:

        async def interrupted(moment):
            driver.session.send("Go")
            result = await moment
            driver.session.interrupt()
            await driver.session.idle()
            return result

        await interrupted(driver.until(Asked))
        driver.answers = ["once"] * 2
        ahead, behind = await interrupted(asyncio.gather(pid_in(repo / "ahead"), pid_in(repo / "behind")))
        await gone(ahead)
        assert driver.session.meter().usage == server.usage
        await interrupted(driver.until(Streamed))
        await driver.turn("Are you there?")
        # The server never reported the output of the stream that was cut.
        guessed = driver.session.meter().usage - server.usage
        assert 0 < guessed.output == guessed.total < 10
        assert alive(behind)
        assert Path(driver.of(Backgrounded)[-1].log_file).read_text() == "up\n"
    await gone(behind)
    assert driver.of(Backgrounded)[-1].ended
    assert endings(driver) == ["interrupted"] * 3 + ["done"]
    assert driver.of(Said)[-1].text == "Still here."
    assert [event.ok for event in driver.of(Finished)] == [True, False]
    assert not (repo / "no").exists()
