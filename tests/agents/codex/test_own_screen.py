"""What is particular to Codex's own screen. `tests/agents/native` has what every agent must do in its own."""

import asyncio
import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from sentinel_tui.agents.codex.native import arguments, prompts, requests
from sentinel_tui.agents.codex.native.screen_link import ScreenLink
from sentinel_tui.agents.codex.transcript import INSTRUCTION_TOKENS, Transcript
from sentinel_tui.agents.native import Option, PlainCard, Reply
from sentinel_tui.agents.protocol import ConfigError
from sentinel_tui.journal.events import Answered, Asked, TurnEnded
from tests.agents.rigs.screen import KEY_GAP
from tests.agents.test_conformance import heard, script, session
from tests.support.repo import write_files

CARD = PlainCard("id", "call", "Run this?", "git push", (Option("once", "once"), Option("no", "reject")), "no")


@pytest.mark.third_party
async def test_its_own_commands_and_a_long_card(rig):
    rig.use_own_screen()
    config = rig.home / rig.settings[0]
    config.write_text(f'tui.status_line = ["model-name"]\n{config.read_text()}')
    async with session(rig, ask="new", effort="high") as driver:
        native = driver.session
        screen = native.screen

        async def shows(text):
            await native.until(lambda: text in screen.text, repr(text))

        script(rig, rig.bash("echo first"))
        await driver.turn("go")
        await shows("$10.00")
        assert rig.server.requests[0].body["reasoning"]["effort"] == "high"
        assert len(rig.server.requests) == 2, "the request for a title would not have been counted"

        # A fork draws the conversation anew, from what Codex has stored.
        await asyncio.to_thread(screen.submit, "/fork")
        await shows("Fork created")
        await shows("Ran echo first")
        assert "/dev/tcp" not in screen.text

        script(rig, rig.bash("".join(f"./step{number}.sh\n" for number in range(60))))
        await asyncio.to_thread(screen.submit, "/review the parser")
        await shows("Read on (page 1 of")
        await shows("step0.sh")
        assert "1y  once" not in screen.text
        await asyncio.to_thread(screen.read_to_last_page)
        await asyncio.sleep(prompts.ARMING_SECONDS)
        screen.type("fix.1.thing")
        await shows("fix.1.thing")
        await asyncio.sleep(KEY_GAP * 3)
        screen.press("enter")
        await shows("Read on (page 1 of")
        assert not driver.of(Answered), "a message that was being typed is no answer"
        screen.dismiss()
        await native.until(lambda: len(driver.of(TurnEnded)) == 2)
    assert len(driver.of(Asked)) == len(driver.of(Answered)) == 1
    assert "the parser" in heard(rig) and "The user rejected this" in heard(rig)


@pytest.mark.third_party
async def test_its_plan_mode_binds_the_monitor(rig):
    rig.use_own_screen()
    async with session(rig) as driver:
        screen = driver.session.screen
        await driver.session.until(lambda: "$10.00" in screen.text)
        for is_planning in (True, False):
            screen.type("\x1b[Z")  # Shift+Tab
            await driver.session.until(lambda on=is_planning: ("Plan mode" in screen.text.rstrip()[-300:]) == on)
            script(rig, rig.bash("touch made"))
            await driver.turn("Create the file made")
            assert (rig.repo / "made").exists() != is_planning


async def test_only_the_token_lets_a_screen_in_and_an_instant_or_stray_answer_does_not_count(monkeypatch):
    async def answer(request):
        return {"result": {}}

    async def choose(value):
        while "id" not in (form := json.loads(await screen.recv())):
            pass
        await screen.send(json.dumps({"id": form["id"], "result": {"action": "accept", "content": {"answer": value}}}))

    link = ScreenLink(answer)
    address = await link.open()
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with pytest.raises(InvalidStatus):
            await connect(address, additional_headers=headers, proxy=None)
    async with connect(address, additional_headers={"Authorization": f"Bearer {link.token}"}, proxy=None) as screen:
        await screen.send(json.dumps({"id": 1, "method": "initialize"}))
        assert json.loads(await screen.recv()) == {"id": 1, "result": {}}
        monkeypatch.setattr(prompts, "ARMING_SECONDS", 600)
        asking = asyncio.create_task(prompts.show_card(link, "thread", CARD))
        await choose("1y")
        await choose("1")
        monkeypatch.setattr(prompts, "ARMING_SECONDS", 0)
        for typed in ("y", "once", "in 1y", "2y"):
            await choose(typed)
        assert await asking == Reply("no")
    await link.close()


@pytest.mark.parametrize(
    "method",
    ["thread/queue/add", "thread/sample", "thread/realtime/start", "remoteControl/enable", "config/mcpServer/reload"],
)
def test_a_request_that_would_act_unsupervised_is_not_passed_on(method):
    assert not requests.is_passed(method)


def test_the_screen_chooses_the_model_and_nothing_of_how_a_conversation_is_held():
    config = {"features.hooks": False, "model_reasoning_effort": "high"}
    wanted = {"model": "b", "config": config, "approvalPolicy": "never", "permissions": ":full", "dynamicTools": [{}]}
    ours = {"model": "a", "config": {"hooks.state": {}}, "approvalPolicy": "untrusted"}
    assert requests.opening("thread/start", wanted, ours) == {
        "model": "b",
        "config": {"hooks.state": {}, "model_reasoning_effort": "high"},
        "approvalPolicy": "untrusted",
    }


@pytest.mark.parametrize("words", [["-c", "notify=[]"], ["-cnotify=[]"], ["-m", "x", "--config=notify.a=1"]])
def test_a_setting_that_would_do_nothing_is_refused_by_name(words):
    allowed = ["-c", "tui.theme=dark", "--config", "model_reasoning_effort=high"]
    arguments.check_settings(allowed)
    with pytest.raises(ConfigError, match="-c notify "):
        arguments.check_settings([*allowed, *words])


def test_pages_hold_every_character_within_the_width():
    text = f"short\n{'word ' * 30}\n{'x' * 70}\n{'界' * 30}"
    pages = prompts.pages(text, columns=20, rows=4)
    assert "".join(pages).replace("\n", "") == text.replace("\n", "")
    lines = [page.split("\n") for page in pages]
    assert max(map(len, lines)) == 4
    assert max(len(line) + line.count("界") for page in lines for line in page) == 20


def test_a_fork_is_reserved_for_what_it_inherits_and_a_new_conversation_is_not(tmp_path):
    def usage(total):
        return json.dumps({"type": "token_usage_record", "payload": {"usage": {"total_tokens": total}}}) + "\n"

    base = {"thread_id": "parent", "end_byte_offset": len(usage(90_000))}
    folder = tmp_path / "sessions/2027/01/04"
    files = {
        "rollout-1-parent.jsonl": usage(90_000) + usage(5),
        "rollout-2-fork.jsonl": json.dumps({"type": "session_meta", "payload": {"history_base": base}}) + "\n",
        "rollout-3-new.jsonl": "{}\n",
    }
    write_files(folder, files)
    transcript = Transcript()
    transcript.read_new_lines(folder / "rollout-2-fork.jsonl")
    assert transcript.most_tokens == 90_000
    transcript.read_new_lines(folder / "rollout-3-new.jsonl")
    assert transcript.most_tokens == INSTRUCTION_TOKENS
