"""Codex's daily controls, against its real program. Only the model is scripted."""

import asyncio
import shutil
from pathlib import Path

import pytest

from sentinel_tui.agents.protocol import ConfigError
from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Backgrounded, ContextMeasured, Finished, Noticed, Streamed, TodosListed
from sentinel_tui.policy.calls import Todo
from tests.agents.rigs.base import use
from tests.agents.test_conformance import SCRIPTS, endings, heard, script, served_pid, session
from tests.support.repo import write_files
from tests.support.waiting import alive, wait_until

pytestmark = pytest.mark.third_party
SKILL = "---\nname: tidy\ndescription: Tidies a file\n---\nSort the imports first.\n"


async def test_the_controls_in_one_conversation(rig):
    write_files(rig.home, {".agents/skills/tidy/SKILL.md": SKILL, ".zshenv": "echo noise\n"})
    write_files(rig.repo, {".agents/skills/untrusted/SKILL.md": SKILL.replace("tidy", "untrusted")})
    rig.environment["SHELL"] = shutil.which("zsh") or "/bin/sh"
    rig.environment["PATH"] += ":/opt/own-tools"
    async with session(rig, "reject", effort="low") as driver:
        await check_commands_keep_the_path(rig, driver)
        await check_todos_and_failed_calls(rig, driver)
        await check_a_plan_is_asked_about_and_then_carried_out(rig, driver)
        await check_an_interrupt_ends_only_the_foreground_command(rig, driver)
        await check_a_message_overtakes_a_reply(rig, driver)
        await check_a_skill_runs_as_a_command_on_another_model(rig, driver)
    assert driver.of(Backgrounded)[-1].ended
    assert not Path(driver.of(Backgrounded)[0].log_file).exists()


async def check_commands_keep_the_path(rig, driver):
    script(rig, rig.bash('echo "$PATH"; rg --version >/dev/null && command -v rg'))
    await driver.turn("which")
    assert "/opt/own-tools" in heard(rig) and "codex-path/rg" in heard(rig)
    assert rig.server.requests[-1].body["reasoning"]["effort"] == "low"


async def check_todos_and_failed_calls(rig, driver):
    patch = "*** Begin Patch\n*** Update File: README.md\n@@\n-no such line\n+x\n*** End Patch"
    steps = [{"step": "Look", "status": "completed"}, {"step": "Mend", "status": "in_progress"}]
    script(rig, use("update_plan", plan=steps), use("custom:apply_patch", input=patch), use("no_such_tool"))
    await driver.turn("mend")
    assert driver.of(TodosListed)[-1].items == (Todo("Look", "completed"), Todo("Mend", "in_progress"))
    failures = [each.output for each in driver.of(Finished) if not each.ok]
    assert len(failures) == 2 and "no such line" in failures[0] and "no_such_tool" in failures[1]
    assert 0 < driver.of(ContextMeasured)[-1].used < driver.of(ContextMeasured)[-1].window


async def check_a_skill_runs_as_a_command_on_another_model(rig, driver):
    agent = driver.session.lifecycle.agent
    assert {offer.name for offer in await agent.commands()} & {"tidy", "untrusted", "init"} == {"tidy", "init"}
    other = next(offer.name for offer in await agent.models() if offer.name != rig.model)
    await agent.set_model(other)
    with pytest.raises(ConfigError, match="high"):
        await agent.set_effort("endless")
    await agent.set_effort("high")
    script(rig)
    await driver.turn("/tidy app.py")
    assert (rig.server.requests[-1].model, "Sort the imports first." in heard(rig)) == (other, True)
    assert b'"high"' in rig.server.requests[-1].raw
    script(rig)
    await driver.turn("/review the last commit")
    assert "Review code" in heard(rig) and "the last commit" in heard(rig)
    await agent.compact()
    assert "compacted" in driver.of(Noticed)[-1].text


async def check_a_message_overtakes_a_reply(rig, driver):
    script(rig, Reply("Writing it now.", rig.write("late.txt", "x").calls, seconds=0.5))
    driver.session.send("write late.txt")
    await driver.until(Streamed, lambda event: event.text.startswith("W"))
    driver.session.send("leave it", steers=True)
    await driver.session.idle()
    assert [message.text for message in rig.server.requests[-1].request.messages].count("leave it") == 1
    assert not (rig.repo / "late.txt").exists()


async def check_a_plan_is_asked_about_and_then_carried_out(rig, driver):
    options = [{"label": "Tabs", "description": "as now"}, {"label": "Spaces", "description": "as in PEP 8"}]
    asked = {"id": "a", "header": "Style", "question": "Which?", "options": options}
    question = use("request_user_input", questions=[asked])
    plan = Reply("<proposed_plan>\n# Indent\nUse spaces.\n</proposed_plan>")
    script(rig, question, plan, rig.write("planned.txt", "x"))
    driver.answers = ["2", "approve"]
    driver.session.planning.set(is_on=True)
    await driver.turn("plan it")
    assert '"answers":["Spaces"]' in heard(rig)
    assert [card.kind for card in driver.cards] == ["setup", "question", "plan"]
    assert (rig.repo / "planned.txt").exists()
    assert not [each for each in driver.of(Noticed) if "empty" in each.text]


async def check_an_interrupt_ends_only_the_foreground_command(rig, driver):
    write_files(rig.repo, {"back.sh": "while sleep 0.1; do echo tick; done", "front.sh": SCRIPTS["serve.sh"]})
    driver.answers = ["once", "once"]
    script(rig, use("exec_command", cmd="sh back.sh", yield_time_ms=250), rig.bash("sh front.sh"))
    driver.session.send("serve")
    front = await served_pid(rig)
    driver.session.interrupt()
    await driver.session.idle()
    await asyncio.to_thread(wait_until, lambda: not alive(front))
    log = Path(driver.of(Backgrounded)[0].log_file)
    ticks = log.read_text().count("tick")
    await asyncio.to_thread(wait_until, lambda: log.read_text().count("tick") > ticks + 5)
    assert endings(driver)[-1] == "interrupted"
