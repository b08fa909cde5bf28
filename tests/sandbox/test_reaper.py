import os
import subprocess
import sys

import psutil
import pytest

from sentinel_tui.agents.bash import RESET
from sentinel_tui.agents.child import kill_marked, marked
from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.sandbox.command_processes import CommandProcesses
from sentinel_tui.sandbox.process import run
from sentinel_tui.sandbox.reaper import Reaper
from tests.support.waiting import alive, wait_until

OWNER = """
import os, pathlib, subprocess, sys
from sentinel_tui.sandbox.reaper import Reaper
reaper = Reaper(pathlib.Path(sys.argv[1]))
marked = os.environ | reaper.start()
script = "trap '' TERM; env -i sleep 300 & echo $!; (env -i sleep 300 & echo $!); echo $$; exec sleep 300"
subprocess.Popen(["bash", "-c", script], env=marked, start_new_session=True)
os.write(1, b"%d" % subprocess.Popen(["sleep", "300"], env=marked).pid + os.linesep.encode())
sys.stdin.read()
"""


@pytest.fixture
def spawn():
    started = []

    def spawn(*argv, marker=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(argv, env=os.environ | (marker or {}), **pipes))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


def children_of(owner):
    """A marked shell, its unmarked child and orphan, and a marked process in the owner's own group."""
    children = [int(owner.stdout.readline()) for _ in range(4)]
    assert all(map(alive, children))
    return children


def test_kill_9_ends_the_children_and_the_watcher_but_not_a_neighbour(spawn, tmp_path):
    neighbour = spawn("sleep", "300")
    owner = spawn(sys.executable, "-c", OWNER, tmp_path)
    children = children_of(owner)
    children += [child.pid for child in psutil.Process(owner.pid).children()]
    owner.kill()
    wait_until(lambda: not any(map(alive, children)))
    assert alive(neighbour.pid)


def test_closing_ends_only_its_own_session(spawn, tmp_path):
    first, second = Reaper(tmp_path), Reaper(tmp_path)
    mine, theirs = (spawn("sleep", "300", marker=reaper.start()) for reaper in (first, second))
    first.close()
    first.close()
    assert (alive(mine.pid), alive(theirs.pid)) == (False, True)
    second.close()
    assert not alive(theirs.pid)


def test_a_nested_session_ends_alone_or_with_the_outer_one(spawn, tmp_path):
    outer = Reaper(tmp_path)
    first, second = (spawn(sys.executable, "-c", OWNER, tmp_path, marker=outer.start()) for _ in range(2))
    of_first, of_second = children_of(first), children_of(second)
    first.kill()
    wait_until(lambda: not any(map(alive, of_first)))
    assert all(map(alive, of_second))
    outer.close()
    assert not any(map(alive, [second.pid, *of_second]))


LEAVE_A_JOB = "sleep 300 >/dev/null 2>&1 & echo $!"


@pytest.fixture(params=[None, SystemError(), psutil.AccessDenied()], ids=["empty", "SystemError", "denied"])
def reaper(request, tmp_path, monkeypatch):
    """No environment can be read, in each of the ways in which psutil says so on macOS."""

    def environ(self):
        if request.param:
            raise request.param
        return {}

    monkeypatch.setattr(psutil.Process, "environ", environ)
    made = Reaper(tmp_path)
    yield made
    made.close()


async def test_a_job_with_a_hidden_environment_is_found_by_its_session(reaper, spawn, tmp_path):
    neighbour = spawn("sleep", "300")
    jobs = {}
    for mark in ("a", "b"):
        environment = os.environ | reaper.start() | {COMMAND_MARK: mark}
        argv = ["bash", "-c", LEAVE_A_JOB]
        ran = await run(argv, cwd=tmp_path, environment=environment, timeout=60, on_output=print)
        jobs[mark] = int(ran.output)
    CommandProcesses("a", reaper, is_contained=False).end()
    assert (alive(jobs["a"]), alive(jobs["b"])) == (False, True)
    assert reaper.has_commands(lambda mark: False) and not reaper.has_commands("b".__eq__)
    reaper.close()
    assert (alive(jobs["b"]), alive(neighbour.pid)) == (False, True)
    assert not os.path.exists(reaper.marks_folder)


def test_so_is_one_from_an_agents_own_shell(reaper):
    environment = marked(os.environ | reaper.start() | {"BASH_ENV": str(RESET)})
    job = int(subprocess.check_output(["bash", "-c", LEAVE_A_JOB], env=environment, start_new_session=True))
    assert reaper.has_commands(lambda mark: False)
    kill_marked(marked(environment))
    assert alive(job)
    kill_marked(environment)
    assert not alive(job)


def test_kill_9_ends_a_job_that_cleared_its_environment_and_ended_sessions_are_forgotten(spawn, tmp_path):
    code = f"""
import os, pathlib, subprocess, sys
from sentinel_tui.sandbox.reaper import Reaper
reaper = Reaper(pathlib.Path(sys.argv[1]))
marked = os.environ | reaper.start() | {{"BASH_ENV": sys.argv[2]}}
for script in ("true", "env -i {LEAVE_A_JOB}"):
    subprocess.run(["bash", "-c", script], env=marked, start_new_session=True)
sys.stdin.read()
"""
    owner = spawn(sys.executable, "-c", code, tmp_path, RESET)
    job = int(owner.stdout.readline())
    wait_until(lambda: [each.name for each in tmp_path.glob("marks/*/*")] == [str(os.getsid(job))])
    owner.kill()
    wait_until(lambda: not alive(job))
