"""A real session at the level `irreversible`. Only the model is scripted."""

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Noticed, Started
from sentinel_tui.policy.levels import CANNOT_HOLD
from tests.support.driver import bash
from tests.support.repo import write_files

CLEAN = "clean:\n\trm -rf target *.o\n"


async def test_the_sessions_own_files_go_unasked_and_the_persons_do_not(drive, repo):
    write_files(repo, {"notes.txt": "mine\n", ".gitignore": "data/\n", "data/orders.csv": "1\n"})
    write_files(repo, {"target/CACHEDIR.TAG": "", "target/app": "", "main.o": "", "Makefile": CLEAN})
    steps = [
        bash("python -c \"import os; os.mkdir('made'); open('made/a', 'w').write('a')\""),
        bash("rm -rf made"),
        bash("make clean"),
        bash("rm notes.txt"),
        bash("python -c \"import os; os.remove('notes' + '.txt')\""),
        bash("python -c \"import os; os.remove('data/orders' + '.csv')\""),
    ]
    answers = ["reject", "undo", "undo"]
    async with drive(*steps, Reply("Done."), write=(".",), ask="irreversible", answers=answers) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go on.")
    assert driver.of(Started)[0].ask == "irreversible"
    assert ["notes.txt" in " ".join(card.why) for card in driver.cards] == [True, True, False]
    assert not (repo / "target").exists()
    assert not (repo / "made").exists() and (repo / "notes.txt").exists() and (repo / "data/orders.csv").exists()


async def test_many_ignored_files_of_the_sessions_go_unasked_but_moved_ones_do_not(drive, repo):
    write_files(repo, {".gitignore": "static/\ndata*/\n", "data/orders.csv": "1\n"})
    write_files(repo, {"collect.sh": "mkdir -p static/css/vendor && cd static/css && touch vendor/a $(seq 210)"})
    steps = [
        bash("sh collect.sh"),
        bash("rm -rf static"),
        bash("mv data data2"),
        bash("rm -rf data2"),
    ]
    async with drive(
        *steps, Reply("Done."), write=("data", "data2"), ask="irreversible", answers=["reject"] * 4
    ) as driver:
        if not driver.session.commands.sandbox.is_tracing:
            pytest.skip("Writes are not traced here")
        await driver.turn("Go on.")
    assert ["data2/orders.csv" in " ".join(card.why) for card in driver.cards] == [True]
    assert not (repo / "static").exists()


async def test_a_level_that_cannot_hold_is_said_and_kept_on_resume(drive):
    async with drive(Reply("Done."), ask="irreversible", sandbox=False, write=()) as driver:
        await driver.turn("Go on.")
    assert driver.of(Started)[0].ask == "new"
    assert CANNOT_HOLD in [event.text for event in driver.of(Noticed)]
    async with drive(resume=driver.session.id) as resumed:
        assert resumed.session.options.ask == "irreversible"
