"""What is particular to Claude Code's controls, on the real binary."""

import asyncio
import re
import threading
from decimal import Decimal

import pytest

from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, ContextMeasured, Decided, Interjected, Said, TodosListed
from sentinel_tui.policy.outcomes import MESSAGE_FIRST
from tests.agents.claude.scripting import SUBTASK, bash, delegate, endings, sent, team, use
from tests.support.model_server import Status, replies

pytestmark = pytest.mark.third_party


async def type_during(driver, server, reply, message, start):
    """Types the message while the model writes that reply."""
    asked, typed, rest = threading.Event(), threading.Event(), server.script

    def script(request):
        answer = rest(request)
        if answer is reply and not asked.is_set():
            asked.set()
            typed.wait(60)
        return answer

    server.script = script
    start()
    assert await asyncio.to_thread(asked.wait, 60)
    driver.session.send(message, steers=True)
    typed.set()
    await driver.session.idle()


async def test_a_message_comes_before_any_further_call(claude, server, repo):
    async with claude(ask="irreversible", write=(".",)) as driver:

        def go():
            driver.session.send("Go")

        last = Reply("That is all.")
        server.script = replies(last, "Heard.")
        await type_during(driver, server, last, "One more thing", go)
        assert "One more thing" in sent(server)
        assert driver.of(Said)[-1].text == "Heard."

        stubborn, main = bash("touch ran"), replies(delegate(run_in_background=False))
        server.script = lambda request: stubborn if SUBTASK in request.messages[0].text else main(request)
        await type_during(driver, server, stubborn, "Leave it", go)
        assert "report what you have" in sent(server, -2)
        assert "Leave it" in sent(server)
        assert [event.text for event in driver.of(Interjected)] == ["One more thing", "Leave it"]

        unprompted = bash("touch ran")
        waiting = bash("sh -c 'until [ -e go ]; do sleep 0.05; done'", run_in_background=True)
        server.script = team([waiting, "Waiting.", unprompted], [])
        await driver.turn("Wait")
        await type_during(driver, server, unprompted, "Not now", (repo / "go").touch)
        assert "Not now" in sent(server)
        assert driver.of(Decided)[-1].reason == MESSAGE_FIRST.reason
    assert not (repo / "ran").exists()
    assert endings(driver) == ["done"] * 4


async def test_questions_plans_and_to_dos_go_to_the_person(claude, server, repo):
    options = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}]
    question = {"question": "Which colours?", "header": "Colour", "multiSelect": True, "options": options}
    afterwards = replies(
        use("ExitPlanMode"),
        use("ExitPlanMode"),
        use("TaskCreate", subject="Paint", description="the walls"),
        use("TaskCreate", subject="Dry", description="the walls"),
        use("Write", file_path=str(repo / "paint.txt"), content="red"),
    )

    def write_plan(_):
        server.script = afterwards
        return use("Write", file_path=re.search(r'/[^\s"\\]+/plans/[\w-]+\.md', sent(server))[0], content="# Paint")

    def ask(_):
        server.script = write_plan
        return use("AskUserQuestion", questions=[question])

    server.script = ask
    async with claude(("picked", "Red, Blue"), ("explain", "add tests first"), "approve", write=(".",)) as driver:
        driver.session.planning.set(is_on=True)
        await driver.turn("Go")
    assert [(card.kind, card.subject) for card in driver.cards[1:]] == [("plan", "# Paint")] * 2
    assert "picked" in [choice.value for choice in driver.cards[0].choices]
    assert "Red, Blue" in sent(server) and "add tests first" in sent(server)
    assert (repo / "paint.txt").read_text() == "red"

    server.script = replies(
        use("TaskUpdate", taskId="1", status="completed"), use("TaskUpdate", taskId="2", status="deleted")
    )
    async with claude(resume=driver.session.id, budget=Decimal(5)) as driver:
        await driver.turn("Go on")
        lists = [[(todo.text, todo.status) for todo in event.items] for event in driver.of(TodosListed)]
        assert lists[-2:] == [[("Paint", "completed"), ("Dry", "pending")], [("Paint", "completed")]]

        agent = driver.session.lifecycle.agent
        with pytest.raises(AgentError, match="price of sonet is unknown"):
            await agent.set_model("sonet")
        server.script = replies(Status(404))
        with pytest.raises(AgentError, match="claude-sonnet-4-6"):
            await agent.set_model("claude-sonnet-4-6")
        await driver.turn("/context")
        await agent.compact("keep @README.md")
        assert sum("Context Usage" in event.text for event in driver.of(Said)) == 1
        assert server.requests[-1].model == "claude-sonnet-4-5"
        assert driver.of(ContextMeasured)[-1].window == 200_000
    assert not driver.of(Asked)
