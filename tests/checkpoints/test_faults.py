import errno
import itertools
import os
import random
import resource
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from sentinel_tui.checkpoints import objects
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata, HistoryError

WRITES = ("rename", "replace", "unlink", "mkdir", "rmdir", "symlink", "fchmod", "fsync")
NOISE = random.Random(0).randbytes(50_000)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def tangle(project):
    """A step with every kind of edit, and the tree before and after it."""
    project.start({"changed": "0", "gone/deep/a": "0", "to-folder": "0", "to-file/a": "0", "to-link": "0"})
    before = project.state()
    for name in ("gone", "to-file"):
        shutil.rmtree(project.root / name)
    for name in ("to-folder", "to-link"):
        (project.root / name).unlink()
    (project.root / "to-link").symlink_to("changed")
    step = project.step({"changed": "1", "new/a": "1", "to-folder/a": "1", "to-file": "1"})
    return step, before, project.state()


def fail_at(patch, count, fail):
    calls = itertools.count()

    def wrapper(real, *arguments, **options):
        if next(calls) == count:
            fail()
        return real(*arguments, **options)

    for name in WRITES:
        patch.setattr(os, name, partial(wrapper, getattr(os, name)))


def killed_during(project, count, action):
    project.reopen()
    if (child := os.fork()) == 0:
        try:
            fail_at(pytest.MonkeyPatch(), count, lambda: os.kill(os.getpid(), signal.SIGKILL))
            action()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def test_an_undo_killed_at_any_write_is_whole_or_absent(project, tangle):
    step, before, after = tangle
    torn = 0
    for count in itertools.count():
        killed = killed_during(project, count, lambda: project.undo(step))
        torn += project.state() not in (before, after)
        killed_during(project, count % 17, lambda: project.history.log())  # the rollback may be killed too
        last = project.history.log()[-1]
        assert project.state() == (before if last.note.kind == "undo" else after)
        assert project.step() is None
        if not killed:
            break
        if last.note.kind == "undo":
            project.undo(last)
    assert torn > 10


def test_a_rollback_keeps_what_the_person_wrote_since(project, tangle):
    step, _, after = tangle
    for count in itertools.count():
        project.history.log()
        assert killed_during(project, count, lambda: project.undo(step))
        if project.read("changed") == "0":
            break
    project.write({"changed": "mine"})
    assert [change.path for change in project.start().changes] == ["changed"]
    assert project.state() == after | {"changed": (after["changed"][0], b"mine")}


def test_a_checkpoint_killed_at_any_write_loses_nothing(project):
    project.start({"a": "start"})
    for count in itertools.count():
        previous = project.read("a")
        project.write({"a": str(count)})
        killed = killed_during(project, count, project.step)
        project.step()
        assert f"-{previous}\n" in project.history.diff(project.history.log()[-1].id)
        if not killed:
            break
    project.git("--git-dir", project.store, "fsck", "--strict")


def test_an_undo_that_fails_at_any_write_leaves_the_tree_as_it_was(project, tangle):
    def disk_full():
        raised.append(count)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    step, before, after = tangle
    failures, raised = 0, []
    for count in itertools.count():
        plan = project.plan(step)
        try:
            with pytest.MonkeyPatch.context() as patch:
                fail_at(patch, count, disk_full)
                undo = project.history.apply(plan)
        except HistoryError as error:
            assert "No space left" in str(error)
            assert project.state() == after
            failures += 1
        else:
            assert project.state() == before
            if count not in raised:
                break
            project.undo(undo)
    assert failures > 20


@contextmanager
def no_room_for_noise():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(NOISE) // 2, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("first", [True, False])
def test_a_change_that_could_not_be_stored_is_stored_next_time(project, first):
    if not first:
        project.start()
    project.write({"a": NOISE})
    with no_room_for_noise(), pytest.raises(HistoryError, match="Could not take a checkpoint"):
        project.step()
    project.step()
    step = project.step({"a": "small"})
    with no_room_for_noise(), pytest.raises(HistoryError, match="Could not undo"):
        project.undo(step)
    assert list(project.state()) == ["a"]
    project.undo(step)
    assert (project.root / "a").read_bytes() == NOISE


@pytest.mark.parametrize("damage", ["missing", "cut"])
@pytest.mark.parametrize("version", [b"old", b"new"])
def test_a_damaged_object_stops_the_undo(project, damage, version):
    project.start()
    project.step({".env": "old", "b": "0"})
    step = project.step({".env": "new", "b": "1"})
    plan = project.plan(step)
    path = project.object_file(version)
    data = path.read_bytes()
    path.unlink()
    if damage == "cut":
        path.write_bytes(data[:-6])
    with pytest.raises(HistoryError, match="missing or corrupt"):
        project.history.apply(plan)
    assert (project.read(".env"), project.read("b")) == ("new", "1")


@pytest.mark.parametrize("pattern", ["objects/pack/*.pack", "objects/pack/*.idx", "refs/heads/settled", "format"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_of_the_store_cut_short_is_a_plain_error(project, pattern, kept):
    project.start({"a": NOISE})
    step = project.step({"a": "new"})
    project.reopen()
    [path] = project.store.glob(pattern)
    os.truncate(path, int((path.stat().st_size - 1) * kept))
    with pytest.raises(HistoryError, match="damaged"):
        project.undo(step)
    assert project.read("a") == "new"


@pytest.mark.parametrize("lost", ["ref", "blob", None])
def test_after_a_power_cut_the_history_goes_on_from_what_reached_the_disk(project, lost):
    start = project.start({"a": "old"})
    step = project.step({"a": "new"})
    if lost:
        path = project.store / "refs/heads/main" if lost == "ref" else project.object_file(b"new")
        path.unlink()
        path.touch()
    rebooted = History(project.root, project.store)
    assert rebooted.log() == ([start] if lost else [start, step])
    rebooted.take(CheckpointMetadata("start"))
    rebooted.close()
    project.undo(project.history.log()[-1])
    assert project.read("a") == "old"


def test_a_newer_format_is_refused(project):
    project.start()
    (project.store / "format").write_text("2\n")
    for call in (project.step, project.history.log):
        with pytest.raises(HistoryError, match="newer Sentinel"):
            call()


def test_the_store_is_private(project):
    project.store.mkdir(mode=0o755)
    project.start()
    assert stat.S_IMODE(project.store.stat().st_mode) == 0o700


def test_a_store_that_cannot_be_made_is_a_plain_error(project):
    project.store.write_text("a file")
    with pytest.raises(HistoryError, match="Could not take a checkpoint"):
        project.start()


def test_packs_are_joined_and_stay_readable(project, monkeypatch):
    monkeypatch.setattr(objects, "MAX_LOOSE_OBJECTS", 0)
    monkeypatch.setattr(objects, "MAX_PACKS", 4)
    project.start({"a": "start"})
    descriptors = len(os.listdir("/dev/fd"))
    steps = [project.step({"a": str(number)}) for number in range(12)]
    assert len(list(project.store.glob("objects/pack/*.pack"))) <= 4
    assert len(os.listdir("/dev/fd")) <= descriptors + 8
    project.undo(*steps)
    assert project.read("a") == "start"


WRITER = """
import sys
from pathlib import Path
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
root, store, name = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
history = History(root, store)
for number in range(15):
    (root / f"{name}{number}").symlink_to("x")
    history.take(CheckpointMetadata("step"))
"""


def test_processes_share_one_store(project):
    project.start()
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, project.root, project.store, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    recorded = [change.path for checkpoint in project.history.log() for change in checkpoint.changes]
    assert sorted(recorded) == sorted(project.state())
    assert len(recorded) == 45
