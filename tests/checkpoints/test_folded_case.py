"""A file system that folds case is simulated by giving each path the spelling that is on the disk."""

import itertools
import os
from functools import partial

import pytest

from sentinel_tui.checkpoints.leases import StepLease, WriteSet
from sentinel_tui.checkpoints.records import CheckpointMetadata
from tests.checkpoints.test_faults import killed_during

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def renamed(project, monkeypatch):
    """A step that renamed `Src` to `src`, and the tree before and after it."""
    listdir = os.listdir

    def spelled(path, folder):
        if isinstance(path, int):
            return path
        if folder is not None:
            return next((name for name in listdir(folder) if name.lower() == path.lower()), path)
        parent, name = os.path.split(os.fsdecode(path))
        if not parent.startswith(str(project.root)):
            return path
        parent = spelled(parent, None)
        return os.path.join(parent, next((each for each in listdir(parent) if each.lower() == name.lower()), name))

    def folding(real, path, *arguments, **options):
        return real(spelled(path, options.get("dir_fd")), *arguments, **options)

    for name in ("open", "lstat", "listdir", "mkdir", "rmdir", "unlink"):
        monkeypatch.setattr(os, name, partial(folding, getattr(os, name)))
    project.start({"Src/Foo.js": "foo", "Src/lib/bar.js": "bar"})
    before = project.state()
    (project.root / "Src").rename(project.root / "src")
    assert os.lstat(project.root / "SRC/foo.JS").st_size == 3
    return project.step(), before, project.state()


def test_a_rename_of_a_folder_to_another_case_is_undone_and_redone(project, renamed):
    step, before, after = renamed
    assert len(step.changes) == 4
    project.undo(step)
    assert project.state() == before
    project.history.apply(project.history.plan_redo())
    assert project.state() == after


def test_that_undo_is_whole_or_absent_when_killed(project, renamed):
    step, before, after = renamed
    for count in itertools.count():
        killed_during(project, count, lambda: project.undo(step))
        project.history.log()
        if project.state() == before:
            break
        assert project.state() == after
    assert count > 10


def test_a_path_named_in_another_case_is_no_new_file(project, renamed):
    note = CheckpointMetadata("step", step="s/1")
    project.history.begin_step(StepLease(note, WriteSet(named=frozenset({"src/foo.js"}))))
    project.write({"src/Foo.js": "new"})
    project.history.end_step("s/1")
    *_, rename, step = project.history.log()
    assert rename == renamed[0]
    assert [change.path for change in step.changes] == ["src/Foo.js"]
