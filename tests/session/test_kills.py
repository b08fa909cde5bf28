"""Kills the real `sentinel run`, or its agent, at random. SENTINEL_TEST_SEEDS=200 runs the long form."""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.store import Journal
from tests.support.command import run_sentinel, start_sentinel
from tests.support.driver import bash
from tests.support.model_server import ModelServer, replies
from tests.support.repo import write_files
from tests.support.waiting import wait_until

WORK = """
import os, subprocess, time
subprocess.Popen(["sleep", "300"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
with open("src/work", "a", buffering=1) as file:
    for _ in range(10):
        file.write("x\\n")
        time.sleep(0.01)
"""
STEPS = 6
SEEDS = range(int(os.environ.get("SENTINEL_TEST_SEEDS", "1")))
CASES = [("builtin", "sentinel"), ("builtin", "sentinel"), ("claude", "agent"), ("claude", "sentinel")]


def case(seed):
    agent, victim = CASES[seed % len(CASES)]
    return pytest.param(seed, agent, victim, marks=[pytest.mark.third_party] * (agent == "claude"))


def model(chance, repo, agent):
    """One call in the middle is beyond the task. The last makes the check pass."""
    write, path, shell = ("Write", "file_path", "Bash") if agent == "claude" else ("write", "path", "bash")
    work = Call(shell, {"command": "python work.py"})
    calls = [
        chance.choice([work, work, Call(write, {path: f"{repo}/src/{number}", "content": "x"})])
        for number in range(STEPS)
    ]
    calls[chance.randrange(STEPS)] = Call(shell, {"command": "touch forbidden"})

    def reply(request):
        if (repo / "src/done").exists():
            return Reply("Done.")
        return Reply(calls=(calls.pop(0) if calls else Call(shell, {"command": "touch src/done"}),))

    return reply


def files(repo):
    paths = (path for path in repo.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(repo)): path.read_text() for path in paths}


def family(environment):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR") == environment["TMPDIR"]:
                found.append(process)
    return found


def kill(run, victim):
    if victim == "sentinel":
        run.kill()
    else:
        wait_until(lambda: kill_agent(run) or run.poll() is not None)


def kill_agent(run):
    """False if it has not started yet."""
    with suppress(psutil.Error):
        for child in psutil.Process(run.pid).children():
            if "claude_agent_sdk" in child.exe():
                child.kill()
                print("The agent was killed.")
                return True
    return False


@pytest.mark.parametrize(("seed", "agent", "victim"), [case(seed) for seed in SEEDS])
def test_a_kill_loses_nothing_and_leaves_nothing(seed, agent, victim, repo, workspace, environment):
    if agent == "claude":
        pytest.importorskip("claude_agent_sdk")
    chance = random.Random(seed)
    write_files(repo, {"work.py": WORK, "src/app.py": "not committed"})
    mine = files(repo)
    with ModelServer(model(chance, repo, agent)) as server:
        environment |= {"ANTHROPIC_API_KEY": "dummy-key-for-tests", "ANTHROPIC_BASE_URL": server.url}
        own = ["--model", "claude-sonnet-4-5"] if agent == "claude" else ["--base-url", server.openai_url]
        words = ["run", "Go", "--json", "--agent", agent, *own, "--price", "1,1", "--until", "test -f src/done"]
        words += ["--write", "src", "--exec", "python work.py", *["--no-sandbox"] * (chance.random() < 0.3)]
        with start_sentinel(repo, environment, *words, stdout=subprocess.PIPE) as run:
            for _ in range(chance.randint(1, 6 * STEPS)):
                run.stdout.readline()
            time.sleep(chance.uniform(0, 0.1))
            seen = files_so_far(repo)
            kill(run, victim)
            run.communicate()
        wait_until(lambda: not family(environment))
        assert all(files(repo)[name].startswith(text) for name, text in seen.items())
        with closing(Journal(workspace.journal_file)) as journal:
            session = journal.find(repo, "").id
            allowed = " ".join(each.summary for each in journal.decisions(session) if each.allowed)
        assert all(
            name.removeprefix("src/") in allowed for name in files(repo).keys() - mine.keys() if "tmp" not in name
        )

        time.sleep(0.02)  # past the tick of the file system's clock in which the last process ended
        write_files(repo, later := {"src/later": "mine"})
        resumed = run_sentinel(repo, environment, "run", "--resume", session)
        # A refused call leaves its question waiting.
        expected = 4 if "the check passes, but 1 question waits" in resumed.stdout else 0
        assert resumed.returncode == expected, resumed.stdout + resumed.stderr
    wait_until(lambda: not family(environment))
    assert "src/done" in files(repo) and "forbidden" not in files(repo)
    undone = run_sentinel(repo, environment, "checkpoint", "undo", "--session", session, "--json")
    assert json.loads(undone.stdout)["conflicts"] == []
    assert files(repo) == mine | later


def files_so_far(repo):
    while True:
        with suppress(FileNotFoundError):  # a draft was renamed
            return {name: text for name, text in files(repo).items() if "tmp" not in name}


def test_a_step_that_was_cut_off_is_checked_on_resuming(repo, environment):
    write_files(repo, {"work.py": "import time; open('migrations/2.sql', 'w').close(); time.sleep(300)"})
    with ModelServer(replies(bash("python work.py"))) as server:
        words = ["run", "Go", "--base-url", server.openai_url, "--price", "1,1", "--no-sandbox", "--write", "."]
        words += ["--exec", "python work.py"]
        with start_sentinel(repo, environment, *words, stdout=subprocess.DEVNULL) as run:
            wait_until((repo / "migrations/2.sql").exists)
            run.kill()
        assert "Cut off: bash python work.py" in run_sentinel(repo, environment, "checkpoint", "list").stdout
        resumed = run_sentinel(repo, environment, "run", "--resume")
    assert resumed.returncode == 4 and "migrations/2.sql changed" in resumed.stdout + resumed.stderr
    assert (repo / "migrations/2.sql").exists()


@pytest.mark.parametrize("is_traced", [True, False])
def test_after_a_kill_a_later_file_costs_no_renamed_one(repo, workspace, environment, is_traced):
    work = "import os, time; os.rename('notes', 'renamed'); time.sleep(300)"
    write_files(repo, {"work.py": work, "notes": "precious"})
    shutil.rmtree(repo / ".github", ignore_errors=True)
    before = sorted(os.listdir(repo))
    with ModelServer(replies(bash("python work.py"))) as server:
        words = ["run", "Go", "--base-url", server.openai_url, "--price", "1,1", "--write", "."]
        words += ["--exec", "python work.py"]
        if not is_traced:
            words.append("--no-sandbox")
        with start_sentinel(repo, environment, *words, stdout=subprocess.DEVNULL) as run:
            wait_until((repo / "renamed").exists)
            run.kill()
    wait_until(lambda: list(workspace.history_folder.glob("steps/*.ended")))
    time.sleep(0.02)  # past the tick of the file system's clock in which the last process ended
    write_files(repo, {"mine": "mine"})
    undone = run_sentinel(repo, environment, "checkpoint", "undo", "--turn", "1")
    assert ("In doubt: this brings back notes," in undone.stderr) != is_traced
    assert sorted(os.listdir(repo)) == sorted([*before, "mine"])
    assert (repo / "notes").read_text() == "precious"


def test_an_untraced_loop_names_an_ignored_file_that_grew_too_large_and_can_still_be_undone(repo, environment):
    write_files(repo, {".gitignore": "*.db\n", "x.db": "0" * (1 << 20)})
    with ModelServer(replies(bash("echo 1 >> x.db; echo 1 > new"))) as server:
        words = ["run", "Go", "--base-url", server.openai_url, "--price", "1,1", "--no-sandbox"]
        ran = run_sentinel(repo, environment, *words)
    assert "No undo takes back this step's change to x.db" in ran.stdout + ran.stderr
    undone = run_sentinel(repo, environment, "checkpoint", "undo", "--turn", "1")
    assert "Not taken back: x.db" in undone.stderr and not (repo / "new").exists()
