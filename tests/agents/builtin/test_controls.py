"""The built-in agent's daily controls."""

import asyncio
import base64
from pathlib import Path

from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Backgrounded, Called, ContextMeasured, Finished, Spawned, TodosListed, TurnEnded
from sentinel_tui.policy.calls import Todo
from tests.agents.rigs.base import use
from tests.support.driver import bash, write
from tests.support.model_server import Status, replies
from tests.support.repo import write_files
from tests.support.waiting import wait_until

PICTURE = Image("shot.png", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(30))


async def test_effort_and_images_reach_each_provider(served, server, provider):
    async with served(provider, effort="low", write=(".",)) as driver:
        driver.session.send("look", images=[PICTURE])
        await driver.session.idle()
    sent = server.requests[-1].raw
    assert base64.b64encode(PICTURE.data) in sent
    assert b'"low"' in sent.lower()
    assert (b"eager_input_streaming" in sent) == (provider == "anthropic")
    assert driver.of(ContextMeasured)[-1].used > 0


async def test_an_image_that_the_model_rejects_does_not_fail_the_next_turn(served, server):
    server.script = replies(Status(400, "no image input"))
    async with served("server", write=(".",)) as driver:
        driver.session.send("look", images=[PICTURE])
        await driver.session.idle()
        await driver.turn("never mind")
    assert [b"image/png" in each.raw for each in server.requests] == [True, False]


async def test_a_conversation_goes_on_with_another_provider_and_can_be_compacted(served, server, variables):
    server.script = replies(bash("ls"), "First answer.", "Second answer.", "The notes.")
    async with served("anthropic", extra=variables["openai"], write=(".",)) as driver:
        await driver.turn("first question")
        agent = driver.session.lifecycle.agent
        await agent.set_model((await agent.models())[-1].name)
        await driver.turn("second question")
        await agent.compact("Keep the file names.")
        await driver.turn("third question")
    second, summary, third = server.requests[-3:]
    assert second.path.endswith("/responses") and b"First answer." in second.raw
    assert "Keep the file names." in summary.request.system
    assert b"The notes." in third.raw and b"second question" not in third.raw


async def test_the_persons_skill_is_a_command(served, server, environment):
    write_files(Path(environment["HOME"]), {".agents/skills/tidy/SKILL.md": "Sort the imports first.\n"})
    async with served("server", write=(".",)) as driver:
        await driver.turn("/tidy app.py")
        assert [offer.name for offer in await driver.session.lifecycle.agent.commands()] == ["tidy"]
    sent = server.requests[-1].request.messages[-1].text
    assert "app.py" in sent and "Sort the imports first." in sent


async def test_a_message_stops_a_sub_agent_and_reaches_the_main_agent(scripted, repo):
    def script(request):
        if request.messages[0].text == "the task":
            return Reply("Slowly now.", write("late.txt").calls, seconds=0.5)
        if len(request.messages) == 1:
            return use("subagent", role="patcher", task="the task", grant={"write": ["."]})
        heard.append(request.messages[-1].text)
        return Reply("Stopped.")

    heard = []
    async with scripted(script, write=(".",)) as driver:
        driver.session.send("go")
        await driver.until(Spawned)
        driver.session.send("leave it", steers=True)
        await driver.session.idle()
    assert heard == ["leave it"]
    assert len(driver.of(TurnEnded)) == 1 and not (repo / "late.txt").exists()


async def test_a_job_outlives_an_interrupt_and_can_be_read_and_stopped(scripted, repo):
    (repo / "serve.sh").write_text("while echo tick; do sleep 0.05; done\n")
    todo = Call("todo", {"items": [{"text": "Serve", "status": "in_progress"}]})
    start = Reply(calls=(todo, Call("background", {"command": "sh serve.sh"})))
    script = replies(start, use("job", number=1, wait=60), use("job", number=1, stop=True))
    async with scripted(script, ["once"], write=(".",)) as driver:
        driver.session.send("serve")
        await driver.until(Called, lambda event: event.tool == "job")
        driver.session.interrupt()
        await driver.session.idle()
        log = Path(driver.of(Backgrounded)[0].log_file)
        size = log.stat().st_size
        await asyncio.to_thread(wait_until, lambda: log.stat().st_size > size)
        await driver.turn("stop it")
    assert driver.of(TodosListed)[0].items == (Todo("Serve", "in_progress"),)
    assert driver.of(Finished)[-1].output.endswith("tick\n[Job 1 was stopped.]")
    assert [each.ended for each in driver.of(Backgrounded)] == [False, True]
    assert not log.exists()
