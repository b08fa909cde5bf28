import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sentinel_tui.agents.acp.agent import AcpAgent
from sentinel_tui.agents.acp.tools import tool_call
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.protocol import PREFLIGHT, Setup
from sentinel_tui.journal.events import Asked, Called, ContextMeasured, Noticed, Said, TodosListed, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import Exec, Read, Todo, Use, Write
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.workspace import Workspace
from tests.support.driver import Driver

COMMAND = (sys.executable, str(Path(__file__).with_name("tiny_agent.py")))
BUILD = {"kind": "execute", "title": "Build", "rawInput": {"command": "sh build.sh"}}


@pytest.fixture
def session(repo, environment):
    (repo / "build.sh").write_text("echo built >> build.log\n")

    def build(*answers, command=COMMAND, model=None):
        options = Options(agent=shlex.join(command), write=(".",), model=model)
        return Driver(Session(Workspace.find(repo, environment), options), answers)

    return build


def order(name, **fields):
    return json.dumps({"order": name, **fields})


def said(driver):
    return [event.text for event in driver.of(Said)]


async def test_always_is_sentinels_to_remember_and_a_reason_follows_a_refusal(session, repo):
    async with session(("explain", "not-on-a-friday"), "always") as driver:
        for _ in range(3):
            await driver.turn(order("ask", call=BUILD))
    refused, reason, *allowed = said(driver)
    assert (refused, allowed) == ("id-reject_once", ["id-allow_once"] * 2)
    assert "not-on-a-friday" in reason
    assert len(driver.cards) == 2
    assert (repo / "build.log").read_text() == "built\n" * 2


@pytest.mark.parametrize("fields", [{"call": BUILD, "kinds": ["allow_always"]}, {"call": {"locations": [7]}}])
async def test_a_request_that_cannot_be_read_or_allowed_once_is_refused(session, fields):
    async with session("once") as driver:
        await driver.turn(order("ask", **fields))
    assert said(driver) in (["cancelled"], ["id-reject_once"])
    assert not driver.cards


async def test_an_interrupt_answers_the_open_request(session):
    async with session() as driver:
        driver.session.send(order("ask", call=BUILD))
        await driver.until(Asked)
        driver.session.interrupt()
        await driver.session.idle()
    assert said(driver) == ["cancelled"]


@pytest.mark.parametrize(("fault", "cause"), [("crash", "out of cheese"), ("babble", "cannot read")])
async def test_a_fault_is_named_and_the_next_prompt_carries_on(session, fault, cause):
    async with session() as driver:
        await driver.turn(order(fault))
        await driver.turn("hello")
    assert [event.ending for event in driver.of(TurnEnded)] == ["failed", "done"]
    notices = "\n".join(event.text for event in driver.of(Noticed))
    assert cause in notices
    assert "starts a new one" in notices


@pytest.mark.parametrize(
    ("offer", "model", "words"),
    [
        ("options", "large", "large"),
        ("models", "large", "large"),
        ("options", "larg", "It offers: large, small."),
        ("nothing", "large", "offers no choice of model"),
    ],
)
async def test_the_model_is_set_or_refused(session, offer, model, words):
    async with session(command=(*COMMAND, offer), model=model) as driver:
        await driver.turn(order("model"))
    errors = [event.text for event in driver.of(Noticed) if event.level == "error"]
    assert words in (said(driver) or errors)[0]


async def test_its_controls_and_reports(session):
    async with session(command=(*COMMAND, "options")) as driver:
        controls = driver.session.controls
        await controls.set_model("large")
        await controls.set_effort("high")
        assert await controls.commands() == [Offer("tidy", "Tidies")]
        driver.session.send("/tidy up", images=(Image("a.png", "image/png", b""),))
        await driver.turn(order("model"))
        await driver.turn(order("report"))
    command, choices = said(driver)
    assert command.endswith("I heard: /tidy up")
    assert choices == "large high"
    assert any("takes no images" in event.text for event in driver.of(Noticed))
    assert [(event.used, event.window) for event in driver.of(ContextMeasured)] == [(1200, 8000)]
    assert driver.of(TodosListed)[0].items == (Todo("Build", "in_progress"), Todo("Ship"))
    assert [event.tool for event in driver.of(Called)] == ["Fetch"]


async def test_a_turn_that_ends_badly_says_why(session):
    reasons = {"end_turn": "without a reply", "max_tokens": "output limit", "refusal": "declined"}
    async with session() as driver:
        for reason, words in reasons.items():
            await driver.turn(order("stop", reason=reason))
            assert words in driver.of(Noticed)[-1].text
    assert [event.ending for event in driver.of(TurnEnded)] == ["done", "done", "failed"]


async def test_a_command_in_bash_has_no_key_and_an_agent_started_by_bash_has(session, repo, environment):
    environment["SOME_API_KEY"] = "dummy-key"
    (repo / "build.sh").write_text("env > build.log\n")
    launcher = ("bash", "-c", f'[ "$SOME_API_KEY" ] && exec {shlex.join(COMMAND)}')
    async with session("once", command=launcher) as driver:
        await driver.turn(order("ask", call=BUILD))
    assert "PATH=" in (seen := (repo / "build.log").read_text())
    assert "dummy-key" not in seen


async def test_a_completion_stands_in_an_empty_folder(repo, environment):
    refused = []

    async def refuse(call, reason):
        refused.append(call.principal)

    agent = AcpAgent(Setup(repo, repo, environment, command=COMMAND), SimpleNamespace(refuse=refuse))
    assert await agent.complete("Be brief.", "Why?") == "Beside 0 files I heard: Be brief.\n\nWhy?"
    assert await agent.complete("Be brief.", order("ask", call=BUILD)) == "id-reject_once"
    assert refused == [PREFLIGHT]


@pytest.mark.parametrize(
    ("details", "effect"),
    [
        ({"kind": "execute", "rawInput": {"command": ["rm", "a b"]}}, Exec("rm 'a b'")),
        ({"kind": "search", "locations": [{"path": "/a"}]}, Read("/a", recursive=True)),
        ({"kind": "delete", "locations": [{"path": "/a"}]}, Write("/a", deletes=True)),
        ({"kind": "edit", "content": [{"type": "diff", "path": "/a", "newText": "b"}]}, Write("/a", "b")),
        ({"kind": "execute", "title": "ls"}, Use("execute", "ls", '{"title": "ls"}')),
        ({"kind": "read"}, Use("read", "", "{}")),
        ({}, Use("other", "", "{}")),
    ],
)
def test_what_is_unclear_is_opaque(details, effect):
    assert tool_call("1", details, "/").effects == (effect,)
