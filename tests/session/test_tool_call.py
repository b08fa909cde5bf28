"""The path of one call through a real session. Only the model is scripted."""

import asyncio
import threading
from contextlib import closing
from decimal import Decimal

import pytest

from sentinel_tui.journal.events import Answered, Asked, Decided, Finished, Parked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.loop.runner import Loop
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.session import Session
from sentinel_tui.shell.analyzer import Analyzer
from sentinel_tui.spend.usage import Usage
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash, write
from tests.support.model_server import replies
from tests.support.repo import write_files

SCRIPT = {"gen.py": "print('made')\n"}
LOOP = Options("builtin", loop=True, sandbox=False, write=(".",), price=(Decimal(1),) * 2)


def command(text, call_id="1"):
    return ToolCall(call_id, MAIN, "bash", text, (Exec(text),))


@pytest.fixture
def work(monkeypatch):
    """Each parse and each judgement, in order. One on the event loop's thread is marked."""
    done = []

    def count(owner, method, name):
        real = getattr(owner, method)

        def counted(*arguments):
            is_on_loop = threading.current_thread() is threading.main_thread()
            done.append(f"{name} on the loop" if is_on_loop else name)
            return real(*arguments)

        monkeypatch.setattr(owner, method, counted)

    count(Analyzer, "read", "parse")
    count(Monitor, "decide", "judge")
    return done


@pytest.mark.parametrize(
    ("text", "answers", "times"),
    [("ls", [], 1), ("touch a.txt", [], 1), ("python gen.py", ["reject"], 1), ("python gen.py", ["always"], 2)],
)
async def test_a_command_is_parsed_and_judged_once_and_again_only_after_a_yes(drive, repo, work, text, answers, times):
    write_files(repo, SCRIPT)
    async with drive(bash(text), "Done.", answers=answers, write=(".",)) as driver:
        await driver.turn("go")
    assert len(driver.cards) == len(answers)
    assert work == ["parse", "judge"] * times


async def test_a_new_rule_withdraws_the_open_card_that_it_answers(drive, repo, environment, work):
    write_files(repo, SCRIPT)
    async with drive(bash("python gen.py"), "Done.", write=(".",), sandbox=False) as driver:
        driver.session.send("go")
        await driver.until(Asked)
        run_sentinel(repo, environment, "ledger", "add", "python gen.py")
        driver.session.ledger_watch.check()
        await driver.session.idle()
    assert [each.value for each in driver.of(Answered)] == ["withdrawn"]
    assert "made" in driver.of(Finished)[0].output
    assert set(work) == {"parse", "judge"} and work.count("parse") == 2


async def test_a_turn_can_be_interrupted_while_a_judgement_is_held_up(drive, monkeypatch):
    began, may_end, assess = threading.Event(), threading.Event(), Monitor.assess

    def held_up(*arguments):
        began.set()
        may_end.wait(60)
        return assess(*arguments)

    monkeypatch.setattr(Monitor, "assess", held_up)
    async with drive(bash("ls"), write=(".",), sandbox=False) as driver:
        driver.session.send("go")
        await asyncio.to_thread(began.wait)
        driver.session.interrupt()
        await driver.session.idle()
        [decided] = driver.of(Decided)
        may_end.set()
    assert (decided.allowed, decided.reason) == (False, "The turn ended before an answer.")


async def test_other_calls_go_on_while_an_answer_waits_to_be_stored(drive, repo, monkeypatch):
    write_files(repo, SCRIPT)
    began, may_end = threading.Event(), threading.Event()
    async with drive(answers=["always"], write=(".",), sandbox=False) as driver:
        ledger = driver.session.monitor.ledgers[0]
        add = ledger.add

        def held_up(rules):
            began.set()
            may_end.wait(60)
            add(rules)

        monkeypatch.setattr(ledger, "add", held_up)
        host = driver.session.host
        approved = asyncio.create_task(host.authorize(command("python gen.py")))
        await asyncio.to_thread(began.wait)
        assert (await host.authorize(command("ls", "2"))).allowed
        assert not approved.done()
        may_end.set()
        assert (await approved).allowed


async def test_refusals_for_the_budget_and_by_an_adapter_are_in_the_log(workspace, environment):
    options = Options("builtin", sandbox=False, write=(".",), token_limit=100_000, price=(Decimal(0),) * 2)
    async with Driver(Session(workspace, options, script=replies("Done."), attended=False)) as driver:
        await driver.turn("go")
        host = driver.session.host
        assert not (await host.refuse(command("nested agent"), "It cannot be supervised.")).allowed
        host.used("late", MAIN, "scripted", Usage(output=200_000))
        await driver.session.idle()
        assert (await host.authorize(command("ls", "2"))).stop
    log = run_sentinel(workspace.root, environment, "log").stdout
    assert "It cannot be supervised." in log and "The session's budget is spent." in log


async def parked_question(workspace, step):
    session = Session(workspace, LOOP, script=replies(step), attended=False)
    driver = Driver(session)
    await Loop(session, "Work").run()
    return session.id, driver.of(Parked)[0]


async def test_calls_made_together_cannot_share_one_pass(workspace, repo):
    write_files(repo, SCRIPT)
    name, parked = await parked_question(workspace, bash("python gen.py"))
    with closing(Remote(workspace)) as remote:
        remote.answer(parked.id, "once")
    session = Session(workspace, Options(), script=replies(), attended=False, resume=name)
    for event in session.past():
        session.inbox.hear(event)
    async with Driver(session):
        decisions = await asyncio.gather(*(session.host.authorize(command("python gen.py", each)) for each in "ab"))
    assert sorted(each.allowed for each in decisions) == [False, True]


@pytest.mark.parametrize(("word", "allowed"), [("once", [True, False]), ("y", [True, True])])
async def test_the_word_once_opens_a_gate_for_one_call_only(workspace, environment, word, allowed):
    step = write("migrations/0002.sql")
    name, parked = await parked_question(workspace, step)
    assert run_sentinel(workspace.root, environment, "inbox", parked.id, word).returncode == 0
    session = Session(workspace, Options(), script=replies(step, step), attended=False, resume=name)
    driver = Driver(session)
    await Loop(session, None).run()
    assert [each.allowed for each in driver.of(Decided)] == allowed
