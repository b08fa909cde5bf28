"""Real sessions in one tree, with each other and with the person."""

import asyncio
import json
import re
import subprocess

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.journal.events import Asked, Printed
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from tests.support.command import run_sentinel, start_sentinel
from tests.support.driver import Driver, bash, write
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, write_files
from tests.support.waiting import wait_until

WAITER = """
import os, sys, time
print("waiting", flush=True)
while not os.path.exists(sys.argv[1]): time.sleep(0.02)
for name in sys.argv[2:]: open(name, "w").write("x")
"""
FILLER = """
import os
folder = os.environ["FOLDER"]
open(f"{folder}/{len(os.listdir(folder)) - 1}", "w").write("x")
"""


@pytest.fixture(autouse=True)
def programs(repo):
    write_files(repo, {"wait.py": WAITER})


async def under_way(driver):
    turn = asyncio.create_task(driver.turn("go"))
    await driver.until(Printed)
    return turn


async def story(driver):
    log = await driver.session.timeline.checkpoints()
    return {change.path: each.note for each in log for change in each.changes}


def test_eight_loops_each_get_their_own_changes(repo, environment):
    def model(request):
        folder = re.search(r"d\d", request.messages[0].text)[0]
        done = sum(each.role == "tool" for each in request.messages)
        path = f"{folder}/{done}"
        steps = [write(path), bash("python fill.py"), bash(f"echo x > {path}")]
        return steps[done % 3] if done < 6 else Reply("Done.")

    write_files(repo, {"fill.py": FILLER} | {f"d{number}/keep": "" for number in range(8)})
    with ModelServer(model) as server:
        words = ["run", "--base-url", server.openai_url, "--price", "1,1", "--exec", "python fill.py"]
        loops = [
            start_sentinel(
                repo,
                environment | {"FOLDER": folder},
                *[*words, "--write", folder, f"Fill {folder}"],
                stdout=subprocess.PIPE,
                text=True,
            )
            for folder in (f"d{number}" for number in range(8))
        ]
        said = [loop.communicate()[0] for loop in loops]
    if "uncontained" in said[0]:
        pytest.skip("without a sandbox, commands cannot be told apart")
    assert [loop.returncode for loop in loops] == [0] * 8, said
    sessions = [re.search(r"--session (\w+)", text)[1] for text in said]
    log = json.loads(run_sentinel(repo, environment, "checkpoint", "list", "--json").stdout)
    found = [(change["path"], each["note"]) for each in log for change in each["changes"]]
    kept = [(path, note["kind"], note["session"], note.get("beside")) for path, note in found]
    assert sorted(kept) == [(f"d{n}/{step}", "step", sessions[n], None) for n in range(8) for step in range(6)]
    run_sentinel(repo, environment, "checkpoint", "undo", "--session", sessions[3])
    assert [len(list(repo.glob(f"d{number}/*"))) for number in range(8)] == [7, 7, 7, 1, 7, 7, 7, 7]


async def test_a_change_that_two_sessions_could_have_made_is_checked_against_both(drive, repo):
    writer = drive(bash("python wait.py go migrations/2.sql"), answers=["once", "once"], sandbox=False)
    other = drive(bash("python wait.py migrations/2.sql"), answers=["once", "once"], sandbox=False)
    async with writer, other:
        turns = [await under_way(writer), await under_way(other)]
        (repo / "go").touch()
        await asyncio.gather(*turns)
    for driver in (writer, other):
        assert "migrations/2.sql" in " ".join(driver.cards[1].why) and "Another step" in driver.cards[1].why[0]


async def test_a_step_is_checked_though_another_session_starts_and_writes_during_it(drive, repo):
    write_files(repo, {"early.py": "open('migrations/2.sql', 'w'); import wait"})
    async with drive(bash("python early.py go"), answers=["once", "undo"], sandbox=False) as slow:
        turn = await under_way(slow)
        async with drive(write("migrations/3.sql"), write("go"), answers=["once"]) as quick:
            await quick.turn("go")
        await turn
    assert "migrations/2.sql" in " ".join(slow.cards[1].why) and "3.sql" not in " ".join(slow.cards[1].why)
    assert sorted(path.name for path in repo.glob("migrations/*")) == ["0001_init.sql", "3.sql"]


async def test_a_long_command_in_one_session_holds_up_no_after_check_in_another(drive, repo):
    async with drive(bash("while [ ! -e go ]; do echo .; sleep 0.05; done")) as slow:
        turn = await under_way(slow)
        async with drive(bash("python wait.py . migrations/2.sql"), answers=["once", "undo"]) as quick:
            await quick.turn("go")
        assert not (repo / "migrations/2.sql").exists()
        (repo / "go").touch()
        await turn


async def test_a_background_command_is_checked_whichever_session_takes_the_checkpoint(drive, repo):
    command = "(python wait.py go migrations/2.sql; sleep 60) >/dev/null 2>&1 &"
    async with drive(bash(command), answers=["once"]) as server, drive(bash("cat migrations/2.sql")) as other:
        await server.turn("go")
        server.session.timeline._watcher.cancel()
        (repo / "go").touch()
        await asyncio.to_thread(wait_until, (repo / "migrations/2.sql").exists)
        await other.session.timeline.catch_up()
        await server.session.timeline.catch_up()
        await server.until(Asked, lambda event: event.card.kind == "aftercheck")
        note = (await story(other))["migrations/2.sql"]
        assert (note.kind, note.session, note.turn) == ("step", server.session.id, 1)


async def test_what_the_person_saves_during_a_command_stays_theirs(workspace, repo, environment):
    options = Options(agent="builtin", write=("src",), exec=("python wait.py go src/made",))
    script = replies(bash("python wait.py go src/made"))
    async with Driver(Session(workspace, options, script=script, attended=False)) as driver:
        if driver.session.commands.why_no_sandbox:
            pytest.skip(driver.session.commands.why_no_sandbox)
        turn = await under_way(driver)
        write_files(repo, {"README.md": "mine", "migrations/2.sql": "mine", "src/app.py": "mine", "go": ""})
        await turn
        assert not driver.session.current_turn.is_halted
    undone = run_sentinel(repo, environment, "checkpoint", "undo", "--session", driver.session.id)
    assert "In doubt" not in undone.stderr
    assert [(repo / name).read_text() for name in ("README.md", "migrations/2.sql", "src/app.py")] == ["mine"] * 3
    assert not (repo / "src/made").exists()


async def test_a_plain_edit_takes_only_the_paths_that_it_names(drive, repo):
    (repo / "link").symlink_to("README.md")
    async with drive(bash("echo .; while [ ! -e go ]; do sleep 0.02; done; sed -i.bak s/P/p/ link")) as driver:
        turn = await under_way(driver)
        (repo / "go").touch()
        await turn
        kinds = {path: note.kind for path, note in (await story(driver)).items()}
    assert kinds == {"go": "person", "link": "step", "link.bak": "step"}


async def test_a_branch_switch_during_a_command_is_no_part_of_its_step(drive, repo):
    git(repo, "checkout", "-qb", "other")
    write_files(repo, {"go": "", "README.md": "other"})
    git(repo, "add", "go", "README.md")
    git(repo, "commit", "-qm", "Other")
    git(repo, "checkout", "-q", "main")
    async with drive(bash(f"python wait.py {repo.parent}/temp/done made"), answers=["once"]) as driver:
        turn = await under_way(driver)
        git(repo, "checkout", "-q", "other")
        (repo.parent / "temp/done").touch()
        await turn
        kinds = {path: note.kind for path, note in (await story(driver)).items()}
    assert kinds == {"go": "person", "README.md": "person", "made": "step"}
