"""Whose change is whose, from write logs that the tests write as the tracer would."""

import os
import random
import shutil
from contextlib import contextmanager
from itertools import count

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, WriteSet
from sentinel_tui.checkpoints.records import OVERWRITTEN, PERSONS_EDITS, CheckpointMetadata
from sentinel_tui.checkpoints.traces import stamp_of
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.write_log import LOG, Before, Ended, Writing, Written, encode


class TracedStep:
    """A step of another process, with a history of its own."""

    def __init__(self, project, name):
        self._project, self._name = project, name
        self.history = History(project.root, project.store)
        note = CheckpointMetadata("step", name, session=name, turn=7, step=f"{name}/1")
        lease = self.history.begin_step(StepLease(note, ANYWHERE, trace=name))
        self._folder = self.history.leases.trace_folder(lease)
        self._left, self._numbers = {}, count()

    def log(self, record):
        with (self._folder / LOG).open("ab") as file:
            file.write(encode(record))

    def open(self, name):
        path = self._project.root / name
        stamp = stamp_of(path)
        if self._left.get(name, "never") == stamp:
            before = None
        elif stamp is None:
            before = Before("absent")
        elif path.is_dir():
            before = Before("folder", stamp)
        else:
            before = Before("file", stamp, shutil.copy(path, self._folder / str(next(self._numbers))).name)
        self.log(Writing(os.fsencode(path), before))
        return path

    def close(self, name):
        self._left[name] = stamp_of(self._project.root / name)
        self.log(Written(os.fsencode(self._project.root / name), self._left[name]))

    @contextmanager
    def changing(self, name):
        yield self.open(name)
        self.close(name)

    def write(self, name, text):
        with self.changing(name) as path:
            path.write_text(text)

    def end(self, *, has_children=False):
        if not has_children:
            self.log(Ended())
        self.history.end_step(f"{self._name}/1")


@pytest.fixture
def begin(project):
    steps = []

    def begin(name="step"):
        steps.append(TracedStep(project, name))
        return steps[-1]

    yield begin
    for step in steps:
        step.history.close()


def story(project):
    return [(each.note.label, [change.path for change in each.changes]) for each in project.history.log()[1:]]


def plan_of(project, session, prefer=None):
    ids = [each.id for each in project.history.log() if each.note.step.startswith(f"{session}/")]
    return project.history.plan_undo(ids, prefer=prefer)


def undo(project, session, prefer=None):
    project.history.apply(plan_of(project, session, prefer))


def test_what_no_log_has_is_the_persons(project, begin):
    project.start({"a": "0", "b": "0"})
    step = begin()
    project.write({"a": "mine", "new/c": "mine"})
    step.write("b", "1")
    step.end()
    assert story(project) == [("Your edits", ["a", "new/c"]), ("step", ["b"])]
    assert plan_of(project, "step").doubts == ()
    assert not [*project.store.glob("steps/*"), *project.store.glob("traces/*")]


def test_the_persons_save_before_the_commands_write_is_kept(project, begin):
    project.start({"a": "0"})
    step = begin()
    project.write({"a": "mine", "b": "mine too"})
    step.write("a", "formatted")
    with step.changing("b") as path:
        path.unlink()
    step.end()
    undo(project, "step")
    assert [project.read("a"), project.read("b")] == ["mine", "mine too"]


def test_the_persons_save_over_the_commands_write_is_a_conflict(project, begin):
    project.start({"a": "0", "b": "0"})
    step = begin()
    step.write("a", "1")
    step.write("b", "1")
    project.write({"a": "1, and mine"})
    step.end()
    assert [conflict.path for conflict in plan_of(project, "step").conflicts] == ["a"]
    assert [change.path for change in plan_of(project, "step", "undo").changes] == ["a", "b"]
    undo(project, "step", "keep")
    assert [project.read("a"), project.read("b")] == ["1, and mine", "0"]


def test_a_file_that_the_command_opened_and_left_alone_stays_the_persons(project, begin):
    project.start({"a": "0"})
    step = begin()
    with step.changing("a"):
        pass
    project.write({"a": "mine"})
    step.end()
    assert story(project) == [("Your edits", ["a"])]


def test_two_steps_that_write_a_file_in_turn_are_told_apart(project, begin):
    project.start({"a": "1\n2\n3\n4\n5\n"})
    one, two = begin("one"), begin("two")
    one.write("a", "one\n2\n3\n4\n5\n")
    two.write("a", "one\n2\n3\n4\ntwo\n")
    two.end()
    one.end()
    undo(project, "one")
    assert project.read("a") == "1\n2\n3\n4\ntwo\n"


def test_two_steps_that_have_a_file_open_at_once_each_get_a_conflict(project, begin):
    project.start({"a": ""})
    one, two = begin("one"), begin("two")
    with one.changing("a"), two.changing("a") as path:
        path.write_text("one, two")
        two.history.take(PERSONS_EDITS, whole=True)
    one.end()
    two.end()
    for name in ("one", "two"):
        assert [conflict.path for conflict in plan_of(project, name).conflicts] == ["a"]


def test_a_file_tool_keeps_its_write_to_a_file_that_a_command_then_changes(project, begin):
    project.start({"a": "0"})
    step = begin()
    lease = StepLease(CheckpointMetadata("step", "tool", step="tool/1"), WriteSet(named=frozenset({"a"})))
    project.history.begin_step(lease)
    project.write({"a": "the tool's"})
    step.write("a", "the command's")
    project.history.end_step("tool/1")
    step.end()
    assert story(project) == [("tool", ["a"]), ("step", ["a"])]


@pytest.mark.parametrize("note", [PERSONS_EDITS, CheckpointMetadata("manual", "Mine")])
def test_a_checkpoint_in_the_middle_of_a_step_takes_nothing_from_it(project, begin, note):
    project.start({"a": "0", "b": "0"})
    step = begin()
    step.write("a", "1")
    step.open("b").write_text("half")
    project.write({"c": "mine"})
    project.history.take(note)
    project.write({"b": "the rest"})
    step.close("b")
    step.write("a", "22")
    step.end()
    undo(project, "step")
    assert [project.read(name) for name in "abc"] == ["0", "0", "mine"]


def test_what_a_child_writes_later_is_its_steps(project, begin):
    project.start({"a": "0"})
    step = begin()
    step.end(has_children=True)
    assert project.history.running_steps() == []
    step.write("a", "late")
    project.write({"b": "mine"})
    project.history.take(PERSONS_EDITS)
    assert story(project) == [("Your edits", ["b"]), ("step (in the background)", ["a"])]
    assert project.history.log()[-1].note.turn == 7
    step.log(Ended())
    project.history.take(PERSONS_EDITS)
    assert not step.history.leases.has_background and not list(project.store.glob("traces/*"))


def test_a_write_that_begins_during_a_snapshot_is_not_lost_to_the_person(project, begin, monkeypatch):
    project.start({"a": "0"})
    step = begin()
    step.end(has_children=True)
    scanner = project.history._recorder.scanner
    snapshot = scanner.snapshot

    def racing(*arguments):
        step.write("a", "early")
        tree = snapshot(*arguments)
        step.write("b", "late")
        return tree

    with monkeypatch.context() as patch:
        patch.setattr(scanner, "snapshot", racing)
        project.history.take(PERSONS_EDITS)
    project.history.take(PERSONS_EDITS)
    assert story(project) == [("step (in the background)", ["a", "b"])]


def test_a_step_that_was_cut_off_is_known_exactly(project, begin):
    project.start({".gitignore": "data/\n", "data/results": "a week", "gone": "0", "mine": "0", "both": "0"})
    step = begin()
    step.write("data/results", "")
    step.open("half").write_text("1")
    step.open("both").write_text("1")
    step.history.close()
    [ended] = project.store.glob("steps/*")
    (project.root / "gone").unlink()
    project.write({"mine": "1", "both": "mine"})
    while (project.root / "both").stat().st_ctime <= ended.stat().st_mtime:  # the file system's clock is coarse
        project.write({"both": "mine"})
    project.history.running_steps()
    assert story(project) == [("Your edits", ["gone", "mine"]), ("Cut off: step", ["both", "data/results", "half"])]
    assert [(each.path, each.why) for each in plan_of(project, "step").conflicts] == [("both", OVERWRITTEN)]
    undo(project, "step", "keep")
    assert project.read("data/results") == "a week" and not (project.root / "half").exists()


def test_the_persons_file_in_a_folder_that_took_a_files_place_is_theirs(project, begin):
    project.start({"a": "0"})
    step = begin()
    with step.changing("a") as path:
        path.unlink()
        path.mkdir()
    step.write("a/made", "1")
    project.write({"a/mine": "1"})
    step.end()
    assert story(project) == [("step", ["a", "a/made"]), ("Your edits", ["a/mine"])]


@pytest.mark.parametrize("checkpoints", [(), ("folder",), ("file",), ("folder", "file")])
def test_the_persons_file_in_the_place_of_a_folder_that_a_command_wrote_in_stays(project, begin, checkpoints):
    project.start({"a": "0"})
    step = begin()
    step.write("b", "1")
    (project.root / "a").unlink()
    project.write({"a/inner": "mine"})
    if "folder" in checkpoints:
        project.history.take(PERSONS_EDITS)
    step.write("a/inner", "1")
    shutil.rmtree(project.root / "a")
    project.write({"a": "0"})
    if "file" in checkpoints:
        project.history.take(PERSONS_EDITS)
    step.end()
    undo(project, "step", "keep")
    assert project.read("a") == "0" and not (project.root / "b").exists()


def test_a_commands_write_in_a_folder_that_the_person_put_in_a_files_place_is_the_steps(project, begin):
    project.start({"a": "0"})
    step = begin()
    (project.root / "a").unlink()
    project.write({"a/mine": "mine"})
    step.write("a/made", "1")
    step.end()
    assert story(project) == [("Your edits", ["a", "a/mine"]), ("step", ["a/made"])]


def test_a_step_that_replaces_a_folder_does_not_get_what_another_removed_from_it(project, begin):
    project.start({"a/old": "0"})
    one, two = begin("one"), begin("two")
    one.write("early", "1")
    with two.changing("a/old") as path:
        path.unlink()
    with one.changing("a") as path:
        path.rmdir()
        path.write_text("1")
    one.end()
    two.end()
    assert story(project) == [("one", ["early"]), ("two", ["a/old"]), ("one", ["a"])]


def test_a_write_through_one_name_of_a_hard_link_is_the_steps_under_all(project, begin):
    project.write({"a": "0"})
    os.link(project.root / "a", project.root / "b")
    project.start()
    step = begin()
    step.write("a", "1")
    step.end()
    assert story(project) == [("step", ["a", "b"])]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", "10"))))
def test_each_write_is_stored_as_its_writers_or_is_contested(project, begin, seed):
    """Every write appends a line that names its writer."""
    chance, names = random.Random(seed), ["a", "b", "c/d"]
    project.start(dict.fromkeys(names, ""))
    steps, running = {}, set()
    for number in range(30):
        luck, name, writer = chance.random(), chance.choice(names), chance.choice([*steps, "person"])
        if luck < 0.15:
            steps[f"step{number}"] = begin(f"step{number}")
            running.add(f"step{number}")
        elif luck < 0.3:
            project.history.take(PERSONS_EDITS, whole=chance.random() < 0.5)
        elif luck < 0.45 and writer in running:
            running.remove(writer)
            steps[writer].end(has_children=True)
        elif writer == "person":
            project.write({name: f"{project.read(name)}person\n"})
        else:
            steps[writer].write(name, f"{project.read(name)}{writer}\n")
    project.history.take(PERSONS_EDITS, whole=True)
    stored = dict.fromkeys(names, "")
    for checkpoint in project.history.log()[1:]:
        author = checkpoint.note.step.partition("/")[0] or "person"
        for name, before, after in project.history.texts(checkpoint.id, checkpoint.id, names):
            assert before == stored[name] and after.startswith(before)
            writers = set(after.removeprefix(before).split())
            assert writers == {author} or (writers == {author, "person"} and name in checkpoint.note.contested)
            stored[name] = after
    assert stored == {name: project.read(name) for name in names}


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_two_commands_each_undo_their_own_part_of_a_large_file(project, begin, monkeypatch, first_to_end):
    monkeypatch.setattr(size_limits, "MAX_STORED_FILE", 10)
    project.start({"a": "0"})
    steps = [begin("ann"), begin("bob")]
    steps[0].write("large", "ann" * 10)
    steps[1].write("large", "bob" * 20)
    steps.pop(first_to_end).end()
    steps.pop().end()
    assert [conflict.path for conflict in plan_of(project, "ann").conflicts] == ["large"]
    undo(project, "bob")
    assert project.read("large") == "ann" * 10
    undo(project, "ann")
    assert not (project.root / "large").exists()
