import re

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.script import Reply, is_preflight, proposal
from sentinel_tui.journal.events import (
    Answered,
    Asked,
    Decided,
    Finished,
    Interjected,
    Printed,
    Prompted,
    Streamed,
    TurnEnded,
)
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from tests.support.driver import Driver, bash, write

WAIT = "echo waiting; until [ -e go ]; do sleep 0.02; done; echo finished-whole"


@pytest.fixture(params=["by itself", "by a halt"], autouse=True)
def way_to_steer(request, monkeypatch):
    if request.param == "by a halt":
        monkeypatch.setitem(AGENTS, "builtin", replace(AGENTS["builtin"], controls=frozenset()))


class Model:
    """Keeps to its replies until it has read the message, and then writes `heard.txt`."""

    def __init__(self, *replies):
        self.replies, self.seen, self.preflights = list(replies), "", []

    def __call__(self, request):
        if is_preflight(request):
            self.preflights.append(request.messages[-1].text)
            return proposal()
        had_read = "not admin.py" in self.seen
        self.seen = "\n".join(message.text for message in request.messages)
        if "not admin.py" in self.seen:
            return Reply("Done.") if had_read else write("heard.txt")
        return self.replies.pop(0) if self.replies else write("admin.py")


def drive(workspace, model, answers=()):
    return Driver(Session(workspace, Options(agent="builtin", sandbox=False), script=model), answers)


async def test_a_running_call_finishes_and_the_rest_of_its_reply_does_not_run(workspace, repo):
    model = Model(bash(WAIT, *["touch admin.py"] * 6))
    async with drive(workspace, model, ["once"]) as driver:
        driver.session.send("go")
        await driver.until(Printed)
        driver.session.send("not admin.py pasted-words", "not admin.py", steers=True)
        (repo / "go").touch()
        await driver.session.idle()
    assert [(repo / name).exists() for name in ("admin.py", "heard.txt")] == [False, True]
    assert "waiting\nfinished-whole" in model.seen
    assert driver.of(Finished)[0].ok
    assert [each.ending for each in driver.of(TurnEnded)] == ["done"]
    assert len(driver.of(Interjected)) == 1
    assert "not admin.py" in model.preflights[1]
    assert "pasted-words" not in model.preflights[1]


async def test_an_open_card_is_closed_and_its_call_does_not_run(workspace, repo):
    async with drive(workspace, Model(write("migrations/0002.sql"))) as driver:
        driver.session.send("go")
        await driver.until(Asked)
        driver.session.send("not admin.py", steers=True)
        await driver.session.idle()
    assert [each.value for each in driver.of(Answered)] == ["withdrawn"]
    assert [each.allowed for each in driver.of(Decided)] == [False, True]
    assert [(repo / name).exists() for name in ("migrations/0002.sql", "heard.txt")] == [False, True]


async def test_a_message_during_the_last_reply_is_answered_in_the_same_turn(workspace, repo):
    async with drive(workspace, Model(Reply("That is all."))) as driver:

        def send_message(event):
            if isinstance(event, Streamed) and len(driver.of(Streamed)) == 1:
                driver.session.send("not admin.py", steers=True)

        driver.session.subscribe(send_message)
        await driver.turn("go")
    assert (repo / "heard.txt").exists()
    assert len(driver.of(TurnEnded)) == 1


async def test_messages_keep_their_order_when_one_comes_before_the_turn_has_begun(workspace):
    model = Model(Reply("Done."), Reply("Done."), Reply("Done."))
    async with drive(workspace, model) as driver:

        def send_third(event):
            if isinstance(event, Prompted) and event.turn == 1:
                driver.session.send("word-3", steers=True)

        driver.session.subscribe(send_third)
        driver.session.send("word-1")
        driver.session.send("word-2", steers=True)
        await driver.session.idle()
    assert re.findall(r"word-(\d)", model.seen) == ["1", "2", "3"]
    assert len(driver.of(TurnEnded)) == 1
