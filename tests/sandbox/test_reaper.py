import os
import subprocess
import sys

import psutil
import pytest

from sentinel_tui.sandbox.reaper import Reaper
from tests.support.waiting import alive, wait_until

OWNER = """
import os, subprocess, sys
from sentinel_tui.sandbox.reaper import Reaper
reaper = Reaper()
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


def test_kill_9_ends_the_children_and_the_watcher_but_not_a_neighbour(spawn):
    neighbour = spawn("sleep", "300")
    owner = spawn(sys.executable, "-c", OWNER)
    children = children_of(owner)
    children += [child.pid for child in psutil.Process(owner.pid).children()]
    owner.kill()
    wait_until(lambda: not any(map(alive, children)))
    assert alive(neighbour.pid)


def test_closing_ends_only_its_own_session(spawn):
    first, second = Reaper(), Reaper()
    mine, theirs = (spawn("sleep", "300", marker=reaper.start()) for reaper in (first, second))
    first.close()
    first.close()
    assert (alive(mine.pid), alive(theirs.pid)) == (False, True)
    second.close()
    assert not alive(theirs.pid)


def test_a_nested_session_ends_alone_or_with_the_outer_one(spawn):
    outer = Reaper()
    first, second = (spawn(sys.executable, "-c", OWNER, marker=outer.start()) for _ in range(2))
    of_first, of_second = children_of(first), children_of(second)
    first.kill()
    wait_until(lambda: not any(map(alive, of_first)))
    assert all(map(alive, of_second))
    outer.close()
    assert not any(map(alive, [second.pid, *of_second]))
