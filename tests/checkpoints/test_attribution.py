"""Whose change is whose, when steps and the person share a tree."""

import os
import random
import shutil
import subprocess
import time

import pytest

from sentinel_tui.checkpoints import watcher
from sentinel_tui.checkpoints.attribution import CHECKOUT
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, WriteSet
from sentinel_tui.checkpoints.records import PERSONS_EDITS, CheckpointMetadata, object_id


@pytest.fixture
def begin(project):
    """Begins a step through a history of its own, as another process would, and returns that history."""
    opened = []

    def begin(name, reach, **more):
        opened.append(history := History(project.root, project.store))
        history.begin_step(StepLease(CheckpointMetadata("step", name, session=name, step=f"{name}/1"), reach, **more))
        history.end = lambda: history.end_step(f"{name}/1")
        return history

    yield begin
    for history in opened:
        history.close()


def story(project):
    log = project.history.log()[1:]
    return [(each.note.label, [change.path for change in each.changes]) for each in log]


def named(*paths):
    return WriteSet(named=frozenset(paths))


def test_a_change_waits_for_the_only_step_that_can_have_made_it(project, begin):
    project.start({"a/1": "0", "b/1": "0", "c": "0"})
    one, two = begin("one", named("a")), begin("two", named("b"))
    project.write({"a/1": "1", "a/new/2": "1", "b/1": "1", "c": "1"})
    project.reopen()
    project.history.take(CheckpointMetadata("start", "A third starts"), scan=True)
    two.end()
    one.end()
    assert story(project) == [("A third starts", ["c"]), ("two", ["b/1"]), ("one", ["a/1", "a/new/2"])]


def test_what_two_steps_could_have_made_names_both(project, begin):
    project.start()
    one = begin("one", ANYWHERE)
    project.write({"early": "1"})
    two = begin("two", ANYWHERE)
    project.write({"either": "1"})
    two.end()
    project.write({"late": "1"})
    one.end()
    assert story(project) == [("one", ["early"]), ("two (or one)", ["either"]), ("one", ["late"])]
    shared = project.history.log()[2]
    assert shared.note.beside == ("one/1",)
    assert project.plan(shared).doubts == ("Another session's step could also have changed either.",)


def test_a_file_tool_answers_for_its_own_path_and_draft_alone(project, begin):
    project.start()
    server = begin("server", named("src"))
    tool = begin("tool", WriteSet(named=frozenset({"src/a"}), contents={"src/a": object_id(b"blob", b"1").hex()}))
    project.write({"src/.draft.tmp": "1"})
    project.history.take(PERSONS_EDITS)
    (project.root / "src/.draft.tmp").rename(project.root / "src/a")
    project.write({"mine": "1", "src/ab": "1"})
    tool.end()
    server.end()
    assert story(project) == [("Your edits", ["mine"]), ("tool", ["src/a"]), ("server", ["src/ab"])]


def test_an_agent_that_acts_unasked_holds_up_nobody(project, begin):
    project.start()
    begin("agent", ANYWHERE, is_standing=True)
    project.write({"a": "1"})
    assert project.history.running_steps() == []
    project.history.take(PERSONS_EDITS)
    assert story(project) == [("agent", ["a"])]


def test_a_step_that_was_cut_off_gets_only_what_changed_while_it_lived(project, begin):
    project.start({"old/gone": "0"})
    step = begin("step", ANYWHERE)
    project.write({"half": "1", "both": "1"})
    (project.root / "old/gone").unlink()
    step.close()
    [ended] = project.store.glob("steps/*")
    while (project.root / "both").stat().st_ctime <= ended.stat().st_mtime:
        time.sleep(0.002)
        project.write({"both": "mine"})
    assert project.history.running_steps() == []
    assert story(project) == [("Your edits", ["both"]), ("Cut off: step", ["half", "old/gone"])]
    assert not list(project.store.glob("steps/*"))


def two_branches(project, *init_options):
    try:
        project.git("init", "-q", *init_options)
    except subprocess.CalledProcessError:
        pytest.skip(f"this git has no {init_options}")
    project.commit({"a": "0\n", "b": "0\n"})
    project.git("checkout", "-qb", "other")
    project.git("rm", "-q", "b")
    project.commit({"a": "1\n"})
    project.start()


@pytest.mark.parametrize("init", ["--quiet", "--object-format=sha256", "--ref-format=reftable"])
@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_a_branch_switch_is_the_persons_if_the_step_runs_no_git(project, begin, init, autocrlf):
    two_branches(project, init)
    step = begin("step", WriteSet(is_anywhere=True, git="could"))
    project.git("-c", f"core.autocrlf={autocrlf}", "checkout", "-q", "-")
    project.commit({"work": "1"})
    step.end()
    assert story(project) == [(CHECKOUT, ["a", "b"]), ("step", ["work"])]
    assert project.history.log()[1].note.beside == ("step/1",)


def test_a_branch_switch_is_the_steps_if_it_runs_git(project, begin):
    two_branches(project)
    step = begin("step", ANYWHERE)
    project.git("checkout", "-q", "-")
    step.end()
    assert story(project) == [("step", ["a", "b"])]


def test_a_file_that_a_checkout_wrote_and_that_changed_besides_is_a_conflict(project, begin):
    two_branches(project)
    step = begin("step", WriteSet(is_anywhere=True, git="could"))
    project.git("checkout", "-q", "-")
    project.write({"a": "0\nmore\n"})
    step.end()
    assert [conflict.path for conflict in project.plan(project.history.log()[-1]).conflicts] == ["a"]


def test_what_a_file_tool_was_not_to_write_is_in_doubt(project, begin):
    project.start({"a": "0"})
    tool = begin("tool", WriteSet(named=frozenset({"a"}), contents={"a": object_id(b"blob", b"1").hex()}))
    project.write({"a": "mine"})
    tool.end()
    [doubt] = project.plan(project.history.log()[-1]).doubts
    assert doubt.startswith("In doubt: if you edited a ")


def test_a_removal_during_an_untraced_command_is_in_doubt(project):
    project.start({"a": "0"})
    (project.root / "a").unlink()
    [doubt] = project.plan(project.step(is_wide=True)).doubts
    assert doubt.startswith("In doubt: this brings back a, ")


def test_a_named_path_is_looked_at_though_no_event_came(project, begin):
    project.start({"Notes": "0"})
    project.write({"Notes": "mine"})
    project.history._recorder.scanner.watcher.drain()
    project.history.begin_step(StepLease(CheckpointMetadata("step", "tool", step="s/1"), named("Notes")))
    project.write({"Notes": "the agent's"})
    project.history._recorder.scanner.watcher.drain()
    project.history.end_step("s/1")
    project.undo(project.history.log()[-1])
    assert project.read("Notes") == "mine"


@pytest.mark.parametrize(("kind", "is_seen"), [("virtiofs", True), ("9p", True), ("fuse.sshfs", True), ("ext4", False)])
def test_a_file_system_that_another_machine_can_change_is_scanned(project, monkeypatch, kind, is_seen):
    mounts = project.root.parent / "mounts"
    mounts.write_text(f"a / ext4 rw 0 0\nb {project.root.parent} {kind} rw 0 0\nc /else\\040where nfs4 rw 0 0\n")
    monkeypatch.setattr(watcher, "MOUNTS", mounts)
    project.start({"a": "0"})
    project.write({"a": "mine"})
    project.history._recorder.scanner.watcher.drain()
    assert bool(project.history.take(PERSONS_EDITS)) == is_seen


def test_another_steps_work_elsewhere_does_not_make_an_undo_stale(project, begin):
    project.start()
    plan = project.plan(project.step({"a": "1"}))
    begin("busy", named("b"))
    project.write({"b/1": "1"})
    project.history.apply(plan)
    assert sorted(os.listdir(project.root)) == ["b"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", "4"))))
def test_every_write_is_in_a_checkpoint_of_its_writer(project, begin, seed):
    chance, running, wrote = random.Random(seed), {}, {}
    project.start()
    for number in range(40):
        name = chance.choice([*running, None])
        if name is None:
            folder = chance.choice(["", "a", "a/b", "c"])
            running[f"s{number}"] = begin(f"s{number}", named(folder) if folder else ANYWHERE), folder
        elif chance.random() < 0.3:
            running.pop(name)[0].end()
        elif chance.random() < 0.1 and running[name][1]:
            project.history.take(PERSONS_EDITS, whole=True)
            shutil.rmtree(project.root / running[name][1], ignore_errors=True)
        else:
            path = os.path.join(running[name][1], chance.choice(["", "b", "x/y"]), f"f{number}")
            project.write({path: name})
            wrote[path] = f"{name}/1"
        if chance.random() < 0.2:
            project.history.take(PERSONS_EDITS, scan=chance.random() < 0.5)
    for history, _ in running.values():
        history.end()
    log = project.history.log()[1:]
    added = {change.path: each.note for each in log for change in each.changes if change.status == "added"}
    assert added.keys() == wrote.keys()
    assert all(wrote[path] in (note.step, *note.beside) for path, note in added.items())
    assert project.history.take(PERSONS_EDITS, scan=True) is None
