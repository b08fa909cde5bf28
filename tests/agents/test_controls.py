"""Holds each agent's real program to its `controls`, in one session. Only the model is scripted."""

import asyncio

from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Backgrounded, ContextMeasured, Noticed, TodosListed
from tests.agents import test_conformance
from tests.agents.test_conformance import endings, heard, script, served_pid, session
from tests.support.model_server import replies
from tests.support.repo import PNG, write_files
from tests.support.waiting import alive, wait_until

rig = test_conformance.rig
WAIT = "touch began; until [ -e go ]; do sleep 0.05; done; echo finished-whole\n"


def last_request(rig):
    return next(each for each in reversed(rig.server.requests) if not rig.is_chore(each.request))


def problems(driver):
    return [each.text for each in driver.of(Noticed) if each.level == "error"]


async def test_each_declared_control_works(rig, monkeypatch):
    write_files(rig.repo, {"wait.sh": WAIT})
    rig.prepare_controls()
    async with session(rig, *["once"] * 5) as driver:
        await check_a_message_comes_before_any_further_call(rig, driver, monkeypatch)
        assert any(each.used for each in driver.of(ContextMeasured)) == ("context" in rig.kind.controls)
        for control, check in CHECKS.items():
            if control in rig.kind.controls:
                await check(rig, driver)
                assert problems(driver) == [], control
        await check_an_interrupt_leaves_a_server_running(rig, driver)
    assert set(endings(driver)[:-1]) == {"done"}


async def check_a_message_comes_before_any_further_call(rig, driver, monkeypatch):
    agent, prompts = driver.session.lifecycle.agent, []
    prompt = agent.prompt
    monkeypatch.setattr(agent, "prompt", lambda *arguments: prompts.append(arguments) or prompt(*arguments))
    unaware = replies(rig.bash("sh wait.sh"), then=rig.write("too-late", "text"))

    def model(request):
        has_read = any("stop-right-there" in message.text for message in request.messages)
        return Reply("Stopped.") if has_read or rig.is_chore(request) else unaware(request)

    rig.server.script = model
    # It is long, so that there is something to compact later.
    driver.session.send("the-first-topic " + "lorem ipsum " * 2000)
    await asyncio.to_thread(wait_until, (rig.repo / "began").exists)
    driver.session.send("stop-right-there", steers=True)
    (rig.repo / "go").touch()
    await driver.session.idle()
    assert not (rig.repo / "too-late").exists()
    assert all(text in last_request(rig).raw for text in (b"the-first-topic", b"finished-whole", b"stop-right-there"))
    assert (len(prompts) == 1) == ("steer" in rig.kind.controls)
    assert endings(driver) == ["done"]


async def check_todos(rig, driver):
    script(rig, rig.todo("Paint the shed"))
    await driver.turn("list it")
    assert [item.text for item in driver.of(TodosListed)[-1].items] == ["Paint the shed"]


async def check_commands(rig, driver):
    assert "greet" in [offer.name for offer in await driver.session.controls.commands()]
    script(rig)
    await driver.turn("/greet")
    assert "Greet them warmly" in heard(rig)


async def check_images(rig, driver):
    image = Image("shot.png", "image/png", PNG)
    script(rig)
    driver.session.send("look", images=[image])
    await driver.session.idle()
    assert image.base64.encode() in last_request(rig).raw


async def check_effort(rig, driver):
    settings = []
    for level in ("low", "high"):
        await driver.session.controls.set_effort(level)
        await driver.turn("think")
        body = last_request(rig).body
        settings.append([body.get(name) for name in ("reasoning", "reasoning_effort", "thinking", "output_config")])
    assert settings[0] != settings[1]


async def check_model(rig, driver):
    assert await driver.session.controls.models()
    await driver.session.controls.set_model(rig.other_model)
    await driver.turn("again")
    assert last_request(rig).model.startswith(rig.other_model.rpartition("/")[2])
    assert b"stop-right-there" in last_request(rig).raw


async def check_compact(rig, driver):
    rig.server.script = replies(then=Reply("the-summary"))
    driver.session.compact()
    await driver.session.idle()
    script(rig)
    await driver.turn("go on")
    assert b"the-summary" in last_request(rig).raw
    assert b"finished-whole" not in last_request(rig).raw


async def check_an_interrupt_leaves_a_server_running(rig, driver):
    for name in ("began", "go"):
        (rig.repo / name).unlink()
    script(rig, rig.in_background("sh serve.sh"), rig.bash("sh wait.sh"))
    driver.session.send("serve")
    server = await served_pid(rig)
    await asyncio.to_thread(wait_until, (rig.repo / "began").exists)
    driver.session.interrupt()
    await driver.session.idle()
    assert alive(server)
    # Sentinel finds any agent's job after a second, but only the agent can name its log.
    assert any(each.log_file for each in driver.of(Backgrounded)) == ("background" in rig.kind.controls)


CHECKS = {
    "todos": check_todos,
    "commands": check_commands,
    "images": check_images,
    "effort": check_effort,
    "model": check_model,
    "compact": check_compact,
}
"""`plan` is checked with plan mode, in `test_conformance.py`."""
