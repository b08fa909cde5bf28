"""New files outside the Write scope, in a real session. Only the model is scripted."""

import asyncio

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from sentinel_tui.session.turns import Turns
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import write_files

DONE = Reply("Done.")
NEW_FILES = "Keep these new files?"


def make(*paths):
    """A command whose text does not show what it writes."""
    return bash(f"python maker.py {' '.join(path[::-1] for path in paths)}")


@pytest.fixture
def start(drive, repo):
    code = "import sys, pathlib\nfor name in sys.argv[1:]:\n    path = pathlib.Path(name[::-1])\n"
    code += "    path.parent.mkdir(exist_ok=True)\n    path.write_text('made')\n"
    write_files(repo, {"maker.py": code, "src/kept": ""})
    return lambda *steps, **options: drive(*steps, DONE, write=("src",), ask="irreversible", **options)


def need_tracing(driver):
    if not driver.session.commands.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")


async def test_one_card_at_the_turns_end_covers_what_still_stands(start, repo):
    steps = [
        bash("mkdir -p demo && echo 'print(1)' > demo/try.py && python demo/try.py"),
        make("a.txt", "gone.txt"),
        make("a.txt", "b.txt", "build/CMakeCache.txt", "build/Makefile", "coverage.out"),
        bash("rm -r demo"),
        bash("rm gone.txt"),
    ]
    async with start(*steps, answers=["undo"]) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert [(card.title, [why.split()[0] for why in card.why]) for card in driver.cards] == [
        (NEW_FILES, ["a.txt", "b.txt"])
    ]
    assert not any((repo / name).exists() for name in ("a.txt", "b.txt", "demo", "gone.txt"))
    assert (repo / "build/Makefile").exists()


async def test_no_new_file_escapes_its_question(start, repo):
    write_files(repo, {"out/mine.sh": "mine"})
    steps = [
        make("conftest.py"),
        make("out/CMakeCache.txt", "out/mine.sh"),
        make("build/CMakeCache.txt", "build/x.py"),
        bash("git add build"),
        make("hidden.txt"),
        bash("python -c \"import os; os.system('gi' + 't stash -u -- hidden.txt')\""),
    ]
    async with start(*steps, answers=["undo"] * 5) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert [card.why[0].split()[0] for card in driver.cards] == [
        "conftest.py",
        "out/CMakeCache.txt",
        "build/CMakeCache.txt",
        "hidden.txt",
        "hidden.txt",
    ]
    assert (repo / "out/mine.sh").read_text() == "mine"
    assert not (repo / "conftest.py").exists() and not (repo / "hidden.txt").exists()


async def test_quitting_takes_back_what_waited(start, repo, environment):
    async with start(make("a.txt")) as driver:
        need_tracing(driver)
        driver.session.send("Go on.")
        await driver.until(Asked)
        assert (repo / "a.txt").exists()
    assert not (repo / "a.txt").exists()
    said, command = driver.session.taken_back_at_close.splitlines()
    assert "a.txt" in said and command.endswith(f"cd {repo} && sentinel checkpoint redo")
    await asyncio.to_thread(run_sentinel, repo, environment, "checkpoint", "redo", "--yes")
    assert (repo / "a.txt").exists()


async def test_a_resumed_session_asks_what_a_killed_one_could_not(start, repo, monkeypatch):
    async def never_end(*arguments):
        pass

    with monkeypatch.context() as killed:
        killed.setattr(Turns, "_end_turn", never_end)
        async with start(make("a.txt", "src/b.txt")) as driver:
            need_tracing(driver)
            await driver.turn("Go on.")
    assert (repo / "a.txt").exists() and not driver.cards
    async with start(resume=driver.session.id, answers=["undo"]) as driver:
        await driver.turn("Again.")
    assert [card.title for card in driver.cards] == [NEW_FILES]
    assert not (repo / "a.txt").exists() and (repo / "src/b.txt").exists()


async def test_unattended_only_build_output_stays(start, repo, workspace):
    steps = [make("a.txt", "build/CMakeCache.txt"), bash("test -e a.txt && touch src/saw_it")]
    options = Options(agent="builtin", write=("src",), ask="irreversible")
    async with Driver(Session(workspace, options, script=replies(*steps, DONE), attended=False)) as driver:
        need_tracing(driver)
        await driver.turn("Go on.")
    assert (repo / "build/CMakeCache.txt").exists()
    assert not (repo / "a.txt").exists() and not (repo / "src/saw_it").exists()
