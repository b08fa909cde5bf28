"""A command's open of a hidden `.env`, in a real sandbox. Only the model is scripted."""

import asyncio

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Finished, Noticed, Parked
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import write_files
from tests.support.waiting import wait_until

VALUE = "k9Zq4LmT7vXw2RbN8sYd"
APP = """\
import os
if os.path.isfile(".env"):
    text = open(".env").read()
    print("loaded", len(text), text)
"""
LOADED = f"loaded {len(VALUE) + 9} API_KEY="
SWEEP = "set -e; grep -rl API_KEY .; tar cf $(mktemp) .; git status -s; cp -r . $(mktemp -d)"


@pytest.fixture(autouse=True)
def project(repo):
    files = {".gitignore": ".env\n", ".env": f"API_KEY={VALUE}\n", "app.py": APP, "sweep.sh": SWEEP}
    write_files(repo, files | {"pick.sh": "grep API_KEY .env"})


def need_tracing(driver):
    if not driver.session.commands.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")


async def test_one_card_settles_the_open_and_the_values_are_blanked(workspace):
    heard = []

    def script(request):
        heard.append(repr(request))
        return steps(request)

    steps = replies(*[bash("python app.py")] * 4, bash("sh pick.sh"), Reply("Done."))
    answers = ["reject", "once", "always", "reject"]
    options = Options(agent="builtin", write=(".",), ask="irreversible")
    async with Driver(Session(workspace, options, script=script), answers) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert [card.title for card in driver.cards] == ["Let it read this secret file?"] * 4
    refused, *allowed, picked = [event.output for event in driver.of(Finished) if event.output]
    assert "PermissionError" in refused and "Permission denied" in picked
    assert [LOADED in output for output in allowed] == [True] * 3
    assert "Sentinel hid .env" in heard[-1] and LOADED in heard[-1] and VALUE not in heard[-1]


async def test_sweeping_the_tree_brings_no_card_and_leaves_the_file_on_offer(drive):
    steps = (bash("sh sweep.sh"), bash("sh sweep.sh && python app.py"), Reply("Done."))
    async with drive(*steps, write=(".",), ask="irreversible", answers=["once"]) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    swept, loaded = [event for event in driver.of(Finished) if event.output]
    assert swept.ok and ".env" not in swept.output
    assert LOADED in loaded.output
    assert [card.subject for card in driver.cards] == ["sh sweep.sh && python app.py"]


async def test_both_are_told_that_an_archive_lacks_a_secret(workspace):
    heard, steps = [], replies(bash("grep -r print ."), bash("tar cf all.tar ."), Reply("Done."))
    options = Options(agent="builtin", write=(".",), ask="irreversible")

    def script(request):
        heard.append(repr(request))
        return steps(request)

    async with Driver(Session(workspace, options, script=script)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    [told] = [event.text for event in driver.of(Noticed) if "archive" in event.text]
    assert "hid .env" in told and told in heard[-1]


async def test_in_a_loop_the_open_fails_and_the_question_is_parked(workspace):
    options = Options(agent="builtin", write=(".",), ask="irreversible", loop=True)
    script = replies(bash("python app.py"), Reply("Done."))
    async with Driver(Session(workspace, options, script=script, attended=False)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    [parked] = driver.of(Parked)
    assert "It is opening .env" in repr(parked)
    assert "PermissionError" in driver.of(Finished)[0].output


async def test_a_job_in_the_background_is_offered_the_file_as_it_starts(drive, repo):
    steps = (bash("(sleep 0.2; python app.py > seen.txt) >/dev/null 2>&1 &"), Reply("Done."))
    seen = repo / "seen.txt"
    async with drive(*steps, write=(".",), ask="irreversible", answers=["once"]) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
        await asyncio.to_thread(wait_until, lambda: seen.exists() and LOADED in seen.read_text())
    assert [card.title for card in driver.cards] == ["Let it read this secret file?"]


async def test_a_job_that_was_given_the_file_gets_its_next_version(drive, repo):
    job = "until [ -e go ]; do sleep .01; done; cat .env >seen; touch done"
    write_files(repo, {"serve.sh": f"python app.py; ({job}) >/dev/null 2>&1 &"})
    async with drive(bash("sh serve.sh"), Reply("Done."), write=(".",), ask="irreversible", answers=["once"]) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
        write_files(repo, {"next": "A=1"})
        (repo / "next").rename(repo / ".env")
        (repo / "go").touch()
        await asyncio.to_thread(wait_until, (repo / "done").exists)
    assert (repo / "seen").read_text() == "A=1"
