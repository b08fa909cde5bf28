"""Plan mode in a real session. Only the model is scripted."""

from sentinel_tui.agents.protocol import PlanAnswer
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Answered, Asked, Decided, Prompted
from sentinel_tui.policy.calls import MAIN, ToolCall, Write
from sentinel_tui.policy.plan_mode import CHANGES_NOTHING
from sentinel_tui.session.planning import GO_AHEAD, NOT_APPROVED
from tests.support.driver import write
from tests.support.repo import write_files

PLAN = "Change `notes.txt`, `.env`, `.github/workflows/ci.yml`, `.git/config` and `../outside.txt`."


async def test_the_last_reply_is_the_plan_and_its_approval_opens_only_ordinary_files(drive, repo):
    write_files(repo, {"notes.txt": "old\n", ".env": "KEY=1\n", ".github/workflows/ci.yml": ""})
    replies = [write("notes.txt"), Reply("A first plan."), Reply(PLAN), write("notes.txt", "new\n"), write("other.txt")]
    answers = [("explain", "Name the files."), "approve with paths", "reject"]
    question = Reply("Two things:\n1. Which notes?\n2. How long?")
    async with drive(question, *replies, Reply("Done."), write=(), answers=answers) as driver:
        driver.session.planning.set(is_on=True)
        await driver.turn("Mend the notes.")
        assert not driver.cards
        await driver.turn("Plan it.")
        assert not driver.session.planning.is_on
    assert [event.text for event in driver.of(Prompted)] == ["Mend the notes.", "Plan it.", "Name the files.", GO_AHEAD]
    assert [(card.kind, card.may_edit) for card in driver.cards] == [
        ("plan", ()),
        ("plan", ("notes.txt",)),
        ("approval", ()),
    ]
    assert driver.of(Decided)[0].reason == CHANGES_NOTHING
    assert (repo / "notes.txt").read_text() == "new\n" and not (repo / "other.txt").exists()


async def test_it_closes_an_open_card_and_outlasts_an_interruption_and_a_resume(drive, repo):
    async with drive(write("notes.txt"), Reply(PLAN), write=()) as driver:
        session = driver.session
        plan_file = f"{session.monitor.locations.home}/.claude/plans/own.md"
        keep_plan = ToolCall("plan", MAIN, "Write", plan_file, (Write(plan_file),))
        session.send("Go on.")
        await driver.until(Asked)
        session.planning.set(is_on=True)
        await driver.until(Asked, lambda event: event.card.kind == "plan")
        session.interrupt()
        await session.idle()
        assert session.lifecycle.agent
        assert (await session.host.authorize(keep_plan)).allowed
        write_files(repo, {plan_file: PLAN})
        await session.host.finished(keep_plan.id, "", ok=True)
    assert [event.value for event in driver.of(Answered)] == ["withdrawn", "withdrawn"]
    assert not (repo / "notes.txt").exists()
    async with drive(resume=session.id, answers=["reject", "approve"]) as resumed:
        session = resumed.session
        assert session.monitor.judge(keep_plan).is_allowed
        assert await session.host.propose_plan(PLAN) == PlanAnswer(approved=False, feedback=NOT_APPROVED, stops=True)
        assert session.planning.is_on
        assert (await session.host.propose_plan(PLAN)).approved
        assert not session.planning.is_on and not session.monitor.authority.ceiling.targets("write")
