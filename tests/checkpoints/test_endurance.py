"""Real kills at random moments, and a disk that is really full."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

from sentinel_tui.checkpoints.records import CheckpointMetadata

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_kills_at_random_moments_leave_one_whole_state(project):
    project.start({f"old{number % 3}/{number}": "0" for number in range(12)} | {"both": "0"})
    before = project.state()
    for number in range(3):
        (project.root / f"old{number}").rename(project.root / f"new{number}")
    step = project.step({"both": "1"})
    after, moments = project.state(), random.Random(0)
    started = time.monotonic()
    project.undo(step)
    span, torn = 2 * (time.monotonic() - started), 0
    for _ in range(int(os.environ.get("HISTORY_KILLS", "12"))):
        project.reopen()
        if (child := os.fork()) == 0:
            try:
                while True:
                    project.undo(project.history.log(1)[0])
            finally:
                os._exit(1)
        time.sleep(moments.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        torn += project.state() not in (before, after)
        assert project.history.take(CheckpointMetadata("start")) is None
        assert project.state() == (before if project.history.log(1)[0].note.kind == "undo" else after)
    print(f"{torn} kills left an undo half done")
    project.git("--git-dir", project.store, "fsck", "--strict")


ON_A_SMALL_DISK = """
import contextlib, pathlib, random, sys
from sentinel_tui.checkpoints.records import HistoryError
from tests.checkpoints.conftest import Project

disk = pathlib.Path(sys.argv[1])
project, noise, failures = Project(disk), random.Random(0).randbytes, set()

def with_room(pages, name, action):
    with open(disk / "filler", "wb", buffering=0) as filler:
        with contextlib.suppress(OSError):
            while True:
                filler.write(bytes(65536))
        filler.truncate(max(0, filler.tell() - pages * 4096))
    state = project.state()
    try:
        return action()
    except HistoryError as error:
        assert "space" in str(error) or "full" in str(error), error
        assert project.state() == state
        failures.add(name)
    finally:
        (disk / "filler").unlink()

project.start({"a": noise(9000), "d/b": noise(9000)})
for pages in range(20):
    before = project.state()
    project.write({"a": noise(9000), "d/b": noise(9000)})
    step = with_room(pages, "take", project.step) or project.step()
    with_room(pages, "undo", lambda: project.undo(step)) or project.undo(step)
    assert project.state() == before
assert failures == {"take", "undo"}
project.git("--git-dir", project.store, "fsck", "--strict")
"""


def test_a_full_disk_loses_nothing(tmp_path):
    mount = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if sys.platform != "linux" or subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    repository = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    subprocess.run([*inside, sys.executable, "-c", ON_A_SMALL_DISK, tmp_path], cwd=repository, check=True)
